"""`DataParallel` and `DistributedDataParallel`, which wrap a module and move its inputs."""

from __future__ import annotations

import ast

from devfix.analysis import guesses
from devfix.analysis.devices.device_expressions import gpu, request_device
from devfix.analysis.devices.iteration import first_weight
from devfix.analysis.devices.meetings import clash, whereabouts
from devfix.analysis.devices.modules import new_module, relocate
from devfix.analysis.devices.optimizers import note_state_left_behind
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import on_cpu
from devfix.analysis.devices.values import (
    CONDITIONAL,
    EVAL_CALLED,
    FIRST_BOUND,
    GPU_COUNT,
    HOME,
    At,
    Device,
    Module,
    Opaque,
    Tensor,
    Weight,
)
from devfix.analysis.devices.views import children, leaves
from devfix.analysis.python.interpreter import LIBRARY
from devfix.analysis.python.values import (
    UNKNOWN,
    Argument,
    Call,
    Const,
    Map,
    Seq,
    Value,
    is_none,
    members,
)
from devfix.data.facts import PickledWrapper
from devfix.data.grades import PROVED, Basis
from devfix.data.known import FIRST_GPU, Place
from devfix.data.machine import NO_GPU, ONE_GPU, TWO_GPUS
from devfix.data.sites import Site
from devfix.libraries import pytorch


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
        listed = call.get(1, "device_ids")
        if (listed is None or is_none(listed.whole)) and not (call.spread or call.spread_keywords):
            wrapper.settings[GPU_COUNT] = 0  # it leaves the inputs where they are
        return wrapper
    run.may_differ(NO_GPU, TWO_GPUS)
    chosen = call.value(1, "device_ids")
    count: int | None = run.machine.cuda_gpus
    if not is_none(chosen) and count:
        exact = isinstance(chosen, Seq) and chosen.items.exact
        count = len(chosen.items.members) if isinstance(chosen, Seq) and exact else None
        _request_listed(run, call)
    wrapper.settings[GPU_COUNT] = count
    if count == 1:
        # With one GPU it moves the module itself.
        at = gpu(run, 0 if is_none(chosen) else None)
        if not isinstance(inner, Module) or on_cpu(inner.at):
            relocate(run, wrapper, at.then(run.step("moved", call.node)))
            note_state_left_behind(run, wrapper, call.node)
    elif count is None and on_cpu(wrapper.at):
        run.escape(wrapper)
    return wrapper


def _request_listed(run: Run, call: Call) -> None:
    listed = call.get(1, "device_ids")
    if listed is not None and isinstance(listed.node, ast.List):
        indices = [getattr(element, "value", None) for element in listed.node.elts]
        if indices and all(isinstance(index, int) for index in indices):
            request_device(
                run,
                gpu(run, max(map(int, filter(None, indices)), default=0), listed.node),
                listed.node,
            )


def _is_short_of_gpus(run: Run, wrapper: Module) -> bool:
    count = wrapper.settings.get(GPU_COUNT)
    return wrapper in run.world.pickled and isinstance(count, int) and count > run.machine.cuda_gpus


def _report_pickled(run: Run, wrapper: Module, call: Site, moves: bool, basis: Basis) -> None:
    checkpoint = run.world.pickled[wrapper]
    assert checkpoint.saved is not None
    bound = wrapper.assigned.get(FIRST_BOUND, checkpoint.site)
    fact = PickledWrapper(bound, run.machine.gpus, checkpoint.saved, checkpoint.site, call, moves)
    run.report(fact, basis | checkpoint.basis)


def report_unused_wrapper(run: Run, wrapper: Module) -> None:
    """One that is made ready and never unwrapped is called by code that is out of sight."""
    ready = wrapper.assigned.get(EVAL_CALLED)
    is_unused = not wrapper.used and not run.reading.file.mentions("module")
    if ready is not None and is_unused and _is_short_of_gpus(run, wrapper):
        _report_pickled(run, wrapper, ready, False, guesses.WILL_BE_CALLED)


def call_wrapper(run: Run, wrapper: Module, call: Call) -> Value:
    inner, count = wrapper.cells["module"], wrapper.settings.get(GPU_COUNT)
    run.may_differ()
    if _is_short_of_gpus(run, wrapper):
        at = wrapper.at
        inputs = [getattr(a.value, "at", None) for a in call if not isinstance(a.value, Const)]
        moves = not on_cpu(at) and any(there is None or on_cpu(there) for there in inputs)
        _report_pickled(run, wrapper, run.site(call.node), moves, PROVED)
        return run.opaque(at)
    if count == 0:
        return run.call(inner, call)
    weight = first_weight(run, inner) if isinstance(inner, Module) and leaves(inner) else None
    here = whereabouts(weight) if isinstance(weight, Weight) else None
    there = here or (At(FIRST_GPU) if count == 1 else None)
    if here is not None and on_cpu(here) and wrapper.layer == pytorch.DATA_PARALLEL:
        if not wrapper.settings.get(CONDITIONAL) and count:
            first = call.get(0, "") or Argument(UNKNOWN, None)
            there = getattr(first.value, "at", None)
            there = there if there and not on_cpu(there) else At(FIRST_GPU)
            stray, partner = (
                Argument(wrapper, call.callee_node),
                Argument(Tensor(there), first.node),
            )
            clash(run, call.node, "replicate", stray, here, partner, there)
        return run.opaque(there if there is not here else None)
    if wrapper.settings.get(CONDITIONAL) and run.machine == ONE_GPU and here and not here.guards:
        # An option leaves the module bare, and then nothing moves its inputs.
        is_stray = any(on_cpu(getattr(argument.value, "at", None)) for argument in call)
        outer, run.assumed = run.assumed, run.assumed | guesses.SOME_PATHS
        result = run.call(inner, call) if is_stray else None
        run.assumed = outer
        if result is not None:
            return result
    if wrapper.layer == pytorch.DISTRIBUTED or wrapper.settings.get(CONDITIONAL):
        there = None if on_cpu(there) else there
    is_on_first = there is not None and there.place == FIRST_GPU
    if count == run.machine.gpus == 2 and is_on_first and isinstance(inner, Module):
        _call_replica(run, inner, call)
    return _call_with_inputs_at(run, inner, call, there)


def _call_replica(run: Run, module: Module, call: Call) -> None:
    """The copy on the second GPU has the module's weights there, but not its plain attributes."""
    current, run.world.current_gpu = run.world.current_gpu, 1
    run.begin()
    at = At(Place("gpu", 1, run.tick()))
    relocate(run, module, at)
    run.replica, run.replica_is_split = module, _keeps_gpu_tensors(module)
    _call_with_inputs_at(run, module, call, at)
    run.replica, run.replica_is_split = None, False
    run.rollback()
    run.world.current_gpu = current


def _keeps_gpu_tensors(module: Module, depth: int = 0) -> bool:
    for item in children(module.cells):
        if isinstance(item, Module):
            if depth < 8 and _keeps_gpu_tensors(item, depth + 1):
                return True
        elif any(
            isinstance(it, (Tensor, Opaque, Device)) and it.at for it in (item, *members(item))
        ):
            return True
    return False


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
