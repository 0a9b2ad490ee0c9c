"""A module's forward hooks, which see its inputs and its output and may replace them."""

from __future__ import annotations

from devfix.analysis.devices.run import Run
from devfix.analysis.devices.values import Module
from devfix.analysis.python.values import (
    UNKNOWN,
    Argument,
    Call,
    Function,
    Seq,
    Value,
    is_none,
    members,
)

_BEFORE, _AFTER = "register_forward_pre_hook", "register_forward_hook"
REGISTERING = (_BEFORE, _AFTER)


def register(run: Run, module: Module, method: str, call: Call) -> Value:
    hook = call.value(0, "hook") or UNKNOWN
    # The module may also be called out of sight, so what the hook sets is no longer known.
    run.escape(hook)
    is_plain = isinstance(hook, Function) and not call.keywords
    held = (*_hooks(module, method), hook if is_plain else UNKNOWN)
    run.store(module.cells, (method,), run.sequence("tuple", held))
    return run.opaque()


def _hooks(module: Module, method: str) -> tuple[Value, ...]:
    held = module.cells.get((method,))
    return () if held is None else tuple(members(held)) if isinstance(held, Seq) else (UNKNOWN,)


def _call(run: Run, hook: Value, module: Module, call: Call, *output: Value) -> Value:
    if not isinstance(hook, Function):
        return run.opaque()
    inputs = run.sequence("tuple", (it.whole for it in call.arguments), not call.spread)
    given = [Argument(value, None) for value in (module, inputs, *output)]
    return run.call(hook, Call(call.node, given, {}))


def keep_inputs(run: Run, module: Module, call: Call) -> bool:
    """Run the hooks before a call. One that returns something has replaced the inputs."""
    return all(is_none(_call(run, hook, module, call)) for hook in _hooks(module, _BEFORE))


def after_forward(run: Run, module: Module, call: Call, output: Value) -> Value:
    for hook in _hooks(module, _AFTER):
        replaced = _call(run, hook, module, call, output)
        output = output if is_none(replaced) else replaced
    return output
