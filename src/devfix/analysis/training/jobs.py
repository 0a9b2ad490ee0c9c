"""What NCCL and DDP ask of a rank: a GPU of its own, and tensors that are on it in one block."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field, replace

from devfix.analysis import guesses
from devfix.analysis.devices.guards import path_mentions, together
from devfix.analysis.devices.library_use import LibraryUse
from devfix.analysis.devices.meetings import operand, whereabouts
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import on_cpu
from devfix.analysis.devices.values import At, Module, Opaque, Tensor
from devfix.analysis.devices.views import leaves
from devfix.analysis.index.syntax import callee_name, last_name, receiver
from devfix.analysis.python.values import (
    UNKNOWN,
    Argument,
    Const,
    Value,
    is_none,
    is_number,
    members,
)
from devfix.analysis.training import ranks
from devfix.data.facts import InCollective, Meeting, MisplacedReplica, Operand, SharedGpu, Strided
from devfix.data.grades import PROVED, Basis
from devfix.data.known import CPU, FIRST_GPU, Known, Place
from devfix.data.sites import Site
from devfix.libraries import distributed, drivers

# The file is read as the second rank of its machine.
_OWN_GPU = Place("gpu", 1)


@dataclass(eq=False)
class Job:
    start: Site
    # The guesses by which NCCL carries GPU tensors, and by which nothing carries the others.
    is_nccl: Basis
    is_only_nccl: Basis
    local_names: frozenset[str]
    # What `get_rank` gives; None in a job of one.
    rank: Value | None
    # The GPUs that were found to be shared, by what names them.
    shared: set[object] = field(default_factory=set)


def started(run: Run, use: LibraryUse) -> Job | None:
    """None unless its backend may be NCCL."""
    call, backend = use.call, use.call.value(0, "backend")
    if is_none(backend):
        nccl, only = guesses.NCCL_IS_USED, guesses.MAYBE_NCCL  # older releases add gloo
    elif isinstance(backend, Const):
        if str(backend.value).lower() != "nccl":
            return None
        nccl = only = PROVED
    else:
        nccl = only = (
            guesses.NCCL_IS_USED if run.frame.file.mentions("nccl") else guesses.MAYBE_NCCL
        )
    given = call.value(4, "rank")
    rank = ranks.GLOBAL if given is None and not call.spread_keywords else given or UNKNOWN
    is_alone = getattr(call.value(3, "world_size"), "value", None) == 1
    return Job(run.site(call.node), nccl, only, ranks.local_names(run), None if is_alone else rank)


def on_some_paths(job: Job) -> Job:
    """For a program that starts another backend on other paths."""
    nccl, only = job.is_nccl | guesses.NCCL_IS_USED, job.is_only_nccl | guesses.NCCL_IS_USED
    return replace(job, is_nccl=nccl, is_only_nccl=only)


def has_tested_the_backend(run: Run) -> bool:
    return path_mentions(run.path, guesses.BACKEND_TESTS)


def project_mentions(run: Run, *words: str) -> bool:
    files = run.reading.program_files()
    return any(file.mentions(*words) for file in files)


def _stays_on_first_gpu(run: Run) -> bool:
    """Whether nothing can have made another GPU the current one."""
    is_first = run.entry.eager and run.world.current_gpu == 0
    return is_first and not project_mentions(run, *distributed.CHOOSING_A_GPU, *drivers())


def shared_gpu(run: Run, job: Job, site: Site, at: At | None) -> SharedGpu | None:
    """`at` is on the first GPU, or None for what torch itself puts on the current one."""
    placed = at.trail.history()[0].site if at and at.trail else None
    has_chosen = run.world.current_gpu == _OWN_GPU.index
    if job.rank is None or (at is not None and (at.literal is None or at.is_conditional)):
        return None
    if has_chosen:
        if at is None or project_mentions(run, distributed.VISIBLE_GPUS):
            return None
    elif not _stays_on_first_gpu(run):
        return None
    cause = at.literal.node if at and at.literal and has_chosen else None
    if cause in job.shared:
        return None
    job.shared.add(cause)
    basis = job.is_nccl | guesses.ALL_GPUS_VISIBLE
    return SharedGpu(site, 2, placed, job.start, job.local_names, has_chosen, basis=basis)


def _check_shared(run: Run, job: Job, node: ast.expr, at: At | None) -> None:
    if fact := shared_gpu(run, job, run.site(node), at):
        run.report(fact)


def check_wrapped(run: Run, job: Job | None, use: LibraryUse) -> None:
    call = use.call
    module, listed = call.value(0, "module"), call.get(1, "device_ids")
    at = whereabouts(module) if isinstance(module, Module) and leaves(module) else None
    if at is None or at.presumed or call.spread_keywords:
        return
    basis = together(run.path, at.guards)
    if basis is None:
        return
    basis |= at.basis | (guesses.SOME_PATHS if at.is_conditional else PROVED)
    site, gpus = run.site(call.node), members(listed.value) if listed else ()
    may_be_gloo = not is_none(call.value(None, "process_group")) or has_tested_the_backend(run)
    if on_cpu(at):
        if gpus and listed and listed.union is None:
            run.report(MisplacedReplica(site, 2, CPU, _OWN_GPU), basis)
        elif job and (listed is None or is_none(listed.whole)) and not may_be_gloo:
            fact = MisplacedReplica(site, 2, CPU, _OWN_GPU, start=job.start)
            run.report(fact, basis | job.is_only_nccl)
    elif at.place == FIRST_GPU and at.trail:
        if listed and gpus and (other := _is_another_gpu(run, listed, gpus[0])) is not None:
            move = at.trail.history()[0].site
            run.report(MisplacedReplica(site, 2, FIRST_GPU, _OWN_GPU, move), basis | other)
        elif job and not may_be_gloo:
            _check_shared(run, job, call.node, at)


def _is_another_gpu(run: Run, listed: Argument, gpu: Value) -> Basis | None:
    """The guesses by which `device_ids` is not the first GPU, for another cause than a rank's."""
    if ranks.is_rank(gpu):
        return None
    if isinstance(gpu, Const):
        return PROVED if type(gpu.value) is int and gpu.value > 0 else None
    written = next(iter(getattr(listed.node, "elts", ())), None)
    is_option = isinstance(gpu, Opaque) and gpu.is_option
    if is_option and guesses.GPU_OPTION.fullmatch(last_name(written)) and _stays_on_first_gpu(run):
        return guesses.ANY_GPU_OPTION
    return None


def _is_whole(index: ast.expr) -> bool:
    is_slice = isinstance(index, ast.Slice) and not (index.lower or index.upper or index.step)
    return is_slice or getattr(index, "value", None) is ...


def _is_strided(run: Run, node: ast.expr | None) -> bool:
    while node is not None and callee_name(node) == "detach":
        node = receiver(node)
    match node:
        case ast.Subscript(_, ast.Tuple([first, *later])) if _is_whole(first):
            # A tensor or a list among the indices gives a copy.
            cuts = [it for it in later if not _is_whole(it)]
            return bool(cuts) and all(
                isinstance(it, ast.Slice) or is_number(run.seen(it)) for it in cuts
            )
        case ast.Attribute(attr=name) | ast.Call(ast.Attribute(attr=name)):
            return name in distributed.TRANSPOSING
    return False


def _in_collective(
    run: Run, job: Job, use: LibraryUse, stray: Operand, meeting: Meeting
) -> InCollective:
    own, has_chosen = Operand(None, Known("tensor", _OWN_GPU), None), run.world.current_gpu == 1
    site, names = run.site(use.call.node), ranks.local_names(run)
    return InCollective(site, 2, meeting, stray, own, use.name, has_chosen, names, job.start)


def check_collective(
    run: Run, job: Job, use: LibraryUse, sources: dict[str, ast.expr | None]
) -> None:
    """`sources` has what each variable of this call was last given."""
    call = use.call
    parameters = distributed.COLLECTIVES.get(use.function, ())
    has_group = not is_none(call.value(None, "group")) or len(call.arguments) > 2
    if has_group or call.spread or call.spread_keywords or has_tested_the_backend(run):
        return  # it may be one of gloo's
    is_on_current = use.function in distributed.OBJECT_COLLECTIVES and "device" not in call.keywords
    if is_on_current and job.is_only_nccl == job.is_nccl:
        _check_shared(run, job, call.node, None)
    site = run.site(call.node)
    for position, (name, is_written, is_contiguous) in enumerate(parameters):
        given = call.get(position, name)
        if given is None:
            continue
        source = sources.get(given.node.id) if isinstance(given.node, ast.Name) else given.node
        if is_contiguous and _is_strided(run, source):
            fact = Strided(site, 2, use.name, given.node, is_written)
            run.report(fact, job.is_nccl | guesses.SEVERAL_ROWS)
        for value in members(given.value) or [given.value]:
            at = value.at if isinstance(value, Tensor) else None
            basis = together(run.path, at.guards) if at else None
            if at is None or at.presumed or at.trail is None or basis is None:
                continue
            if at.place == FIRST_GPU and not use.name.endswith(("send", "recv")):
                _check_shared(run, job, call.node, at)
            elif on_cpu(at):
                stray = operand(run, Argument(value, given.node), at)
                clash = _in_collective(run, job, use, stray, "update" if is_written else "combine")
                run.report(clash, basis | at.basis | job.is_only_nccl)
