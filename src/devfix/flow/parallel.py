"""`DataParallel` and `DistributedDataParallel`, which wrap a module and move its inputs."""

from __future__ import annotations

import ast

from devfix import pytorch
from devfix.facts import PickledWrapper
from devfix.flow.devices import gpu, request
from devfix.flow.iteration import first_weight
from devfix.flow.meetings import clash, whereabouts
from devfix.flow.modules import new_module, relocate
from devfix.flow.optimizers import strand_state
from devfix.flow.run import LIBRARY, Run
from devfix.flow.trails import escape, on_cpu
from devfix.flow.values import (
    HOME,
    UNKNOWN,
    Argument,
    At,
    Call,
    Const,
    Map,
    Module,
    Opaque,
    Seq,
    Tensor,
    Value,
    Weight,
    is_none,
)
from devfix.flow.views import leaves
from devfix.known import Place


@LIBRARY.on(pytorch.DATA_PARALLEL, pytorch.DISTRIBUTED)
def _wrap(run: Run, name: str, call: Call) -> Value:
    inner = call.value(0, "module") or UNKNOWN
    wrapper = new_module(run, call.node, name)
    wrapper.cells["module"] = inner = run.opaque() if inner is UNKNOWN else inner
    wrapper.assigned["module"] = run.site(call.node)
    if isinstance(inner, Module):
        inner.parent = wrapper
    if not isinstance(inner, Module) or not on_cpu(inner.at):
        wrapper.cells[HOME] = (inner.at if isinstance(inner, Module) else None) or UNKNOWN
    if name == pytorch.DISTRIBUTED:
        return wrapper
    run.sensitive.update((0, 2))
    chosen = call.value(1, "device_ids")
    count: int | None = run.machine
    if not is_none(chosen) and run.machine:
        exact = isinstance(chosen, Seq) and chosen.items.exact
        count = len(chosen.items.members) if isinstance(chosen, Seq) and exact else None
        _request_listed(run, call)
    wrapper.settings["gpus"] = count
    if count == 1:
        # With one GPU it moves the module itself.
        at = gpu(run, 0 if is_none(chosen) else None)
        if not isinstance(inner, Module) or on_cpu(inner.at):
            relocate(run, wrapper, at.then(run.step("moved", call.node)))
            strand_state(run, wrapper, call.node)
    elif count is None and on_cpu(wrapper.at):
        escape(run, wrapper)
    return wrapper


def _request_listed(run: Run, call: Call) -> None:
    listed = call.get(1, "device_ids")
    if listed is not None and isinstance(listed.node, ast.List):
        indices = [getattr(element, "value", None) for element in listed.node.elts]
        if indices and all(isinstance(index, int) for index in indices):
            request(
                run,
                gpu(run, max(map(int, filter(None, indices)), default=0), listed.node),
                listed.node,
            )


def call_wrapper(run: Run, wrapper: Module, call: Call) -> Value:
    inner, count = wrapper.cells["module"], wrapper.settings.get("gpus")
    if wrapper in run.pickled and isinstance(count, int) and count > run.machine:
        saved, load = run.pickled[wrapper]
        at = wrapper.at
        bound = wrapper.assigned.get("bound", load)
        inputs = [
            getattr(each.value, "at", None) for each in call if not isinstance(each.value, Const)
        ]
        moves = not on_cpu(at) and any(there is None or on_cpu(there) for there in inputs)
        run.report(PickledWrapper(bound, run.machine, saved, load, run.site(call.node), moves))
        return run.opaque(at)
    if count == 0:
        return run.call(inner, call)
    weight = first_weight(run, inner) if isinstance(inner, Module) and leaves(inner) else None
    here = whereabouts(weight) if isinstance(weight, Weight) else None
    there = here or (At(Place("gpu", 0)) if count == 1 else None)
    if here is not None and on_cpu(here) and wrapper.layer == pytorch.DATA_PARALLEL:
        if not wrapper.settings.get("conditional") and count:
            callee = call.node.func if isinstance(call.node, ast.Call) else None
            first = call.get(0, "") or Argument(UNKNOWN, None)
            there = getattr(first.value, "at", None)
            there = there if there and not on_cpu(there) else At(Place("gpu", 0))
            partner = Argument(Tensor(there), first.node)
            clash(run, call.node, "replicate", Argument(wrapper, callee), here, partner, there)
        return run.opaque(there if there is not here else None)
    if wrapper.layer == pytorch.DISTRIBUTED or wrapper.settings.get("conditional"):
        there = None if on_cpu(there) else there
    is_on_first = there is not None and there.place == Place("gpu", 0)
    if count == run.machine == 2 and is_on_first and isinstance(inner, Module):
        _call_replica(run, inner, call)
    return _call_with_inputs_at(run, inner, call, there)


def _call_replica(run: Run, module: Module, call: Call) -> None:
    """The copy on the second GPU has the module's weights there, but not its plain attributes."""
    current, run.current_gpu = run.current_gpu, 1
    run.begin()
    at = At(Place("gpu", 1, run.tick()))
    relocate(run, module, at)
    _call_with_inputs_at(run, module, call, at)
    run.rollback()
    run.current_gpu = current


def _call_with_inputs_at(run: Run, module: Value, call: Call, at: At | None) -> Value:
    arguments = [Argument(_scatter(run, a.value, at), a.node) for a in call.arguments]
    keywords = {k: Argument(_scatter(run, a.value, at), a.node) for k, a in call.keywords.items()}
    return run.call(module, Call(call.node, arguments, keywords, call.spread, call.spread_keywords))


def _scatter(run: Run, value: Value, at: At | None) -> Value:
    if isinstance(value, (Tensor, Weight)):
        return Tensor(at, value.rank)
    if isinstance(value, Opaque):
        return run.opaque(at, value)
    if isinstance(value, (Seq, Map)):
        return run.opaque(at)
    return value if isinstance(value, Const) else UNKNOWN
