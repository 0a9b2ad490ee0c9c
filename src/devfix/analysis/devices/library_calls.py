"""Calls into libraries: by torch's tables, by a library's effects, or one by one."""

from __future__ import annotations

from devfix.analysis import guesses
from devfix.analysis.devices import optimizers
from devfix.analysis.devices.effects import apply_effect
from devfix.analysis.devices.meetings import meet, require_cpu, used_as_number, used_as_tensor
from devfix.analysis.devices.modules import relocate
from devfix.analysis.devices.operands import tensors_of
from devfix.analysis.devices.operations import operate
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import unknown_call
from devfix.analysis.devices.values import LIKELY, Module, Opaque, Parameters, Tensor
from devfix.analysis.python.builtins import first_item, numbers
from devfix.analysis.python.interpreter import LIBRARY
from devfix.analysis.python.values import ANY_NAME, Argument, Call, Ref, Value, alternatives
from devfix.data.facts import ReplicaParameters
from devfix.libraries import effect_of, pytorch, pytorch_operations, stdlib
from devfix.libraries.pytorch import SOME


@LIBRARY.on(Ref)
def _call(run: Run, name: str, call: Call) -> Value:
    prefix, _, last = name.rpartition(".")
    if "out" in call.keywords and name.startswith("torch.") and call.arguments:
        _fill_out(run, call)
    if prefix in pytorch_operations.PREFIXES and (found := operate(run, last, call)) is not None:
        return found
    if (effect := effect_of(name)) is not None:
        return apply_effect(run, effect, name, call)
    is_class = last[:1].isupper() or last == ANY_NAME
    if is_class and isinstance(call.value(0, "params"), Parameters):
        optimizer: Value = optimizers.build(run, name, call)  # another library's optimizer
        return optimizer
    unknown = unknown_call(run, call, foreign=not name.startswith(pytorch.NN))
    unknown.constructed = is_class and not any(map(guesses.PLACES.is_in, call.keywords))
    return unknown


def _fill_out(run: Run, call: Call) -> None:
    """The tensors of `out=` are written to, and so have to be where the input is."""
    given = call.keywords["out"]
    for out in tensors_of(
        run, [Argument(option, given.node) for option in alternatives(given.whole)]
    ):
        if isinstance(out.value, Tensor):
            used_as_tensor(call.arguments[0].value)
            meet(run, call.node, (out, call.arguments[0]), "update")


@LIBRARY.on("builtins.next")
def _next(run: Run, name: str, call: Call) -> Value:
    source = call.value(0)
    if (
        isinstance(source, Parameters)
        and isinstance(source.owner, Module)
        and len(call.arguments) == 1
    ):
        run.may_differ()
        if (
            run.replica is not None
            and _is_part_of(source.owner, run.replica)
            and not source.buffers
        ):
            run.report(ReplicaParameters(run.site(call.node), run.machine.gpus))
    return first_item(run, name, call)


def _is_part_of(module: Module | None, whole: Module) -> bool:
    for _ in range(32):
        if module is None or module is whole:
            break
        module = module.parent
    return module is whole


@LIBRARY.on(stdlib.PARSER)
def _parser(run: Run, name: str, call: Call) -> Value:
    parser = run.opaque()
    parser.cells.update({method: Ref(dotted) for method, dotted in stdlib.PARSER_EXITS.items()})
    return parser


@LIBRARY.on("torch.nn.utils.vector_to_parameters")
def _replace_parameters(run: Run, name: str, call: Call) -> Value:
    parameters = call.value(1, "parameters")
    if isinstance(parameters, Parameters) and isinstance(parameters.owner, Module):
        relocate(run, parameters.owner, None)
    return unknown_call(run, call)


@LIBRARY.on("builtins.range")
def _range(run: Run, name: str, call: Call) -> Value:
    used_as_number(*(argument.value for argument in call.arguments))
    return numbers(run, name, call)


@LIBRARY.on("torch.utils.checkpoint.checkpoint")
def _checkpointed(run: Run, name: str, call: Call) -> Value:
    if not call.arguments or call.spread:
        return unknown_call(run, call)
    keywords = {k: it for k, it in call.keywords.items() if k not in pytorch.CHECKPOINT_OPTIONS}
    return run.call(call.arguments[0].value, Call(call.node, call.arguments[1:], keywords))


@LIBRARY.on("torch.jit.trace", "torch.onnx.export")
def _traced(run: Run, name: str, call: Call) -> Value:
    model, example = call.value(0, "model"), call.get(1, "args") or call.get(1, "example_inputs")
    if not isinstance(model, Module) or example is None or not isinstance(example.value, Tensor):
        return unknown_call(run, call)
    run.call(model, Call(call.node, [Argument(example.value, example.node)], {}))
    return run.opaque()


@LIBRARY.on("torch.nn.utils.rnn.pad_packed_sequence")
def _unpacked(run: Run, name: str, call: Call) -> Value:
    at = getattr(call.value(0, "sequence"), "at", None)
    return run.sequence("tuple", (Tensor(at, SOME), Tensor(None, 1)))


@LIBRARY.on(*pytorch.CPU_ARGUMENTS)
def _cpu_argument(run: Run, name: str, call: Call) -> Value:
    position, parameter = pytorch.CPU_ARGUMENTS[name]
    if argument := call.get(position, parameter):
        value = argument.value
        if isinstance(value, Opaque) and value.checkpoint and not position:
            value.evidence = value.evidence or LIKELY  # a generator's state is always a tensor
        require_cpu(run, call.node, argument, value, parameter, "argument")
    data = call.value(0, "input") if position else None
    packed = run.opaque(getattr(data, "at", None))
    packed.evidence = LIKELY
    return packed
