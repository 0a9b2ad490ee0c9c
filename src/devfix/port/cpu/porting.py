"""The order in which CPU-only programs are rewritten."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from devfix.analysis.index.contents import words_of
from devfix.analysis.ties import find_ties
from devfix.data.edits import AppendCall
from devfix.port import loads
from devfix.port.cpu import candidates, hazards
from devfix.port.cpu.conversions import back_to_the_cpu
from devfix.port.cpu.placing import Placing, is_optimised
from devfix.port.draft import Change, Draft, Obstacle, State
from devfix.port.gpu.guards import widenings
from devfix.port.gpu.rewriter import Rewriter
from devfix.port.naming import Namer
from devfix.port.programs import Programs
from devfix.port.snapshot import OffMps, Snapshot

_OUT_OF_REACH = "this has to go to the program's own device, which is not at hand here"


class Moved(NamedTuple):
    scripts: list[str]
    # Why the result would not work.
    obstacles: list[Obstacle]
    # Why it may not, unless a run shows that it does.
    doubts: list[Obstacle]
    # Why it may work and give other numbers.
    risks: list[Obstacle]


def _look(draft: Draft, programs: Programs, scripts: Sequence[str], off_mps: OffMps) -> Snapshot:
    paths = dict.fromkeys(path for script in scripts for path in programs.files_of(script))
    return Snapshot(draft, paths, programs.scripts, off_mps)


def is_candidate(draft: Draft, programs: Programs, script: str) -> bool:
    """Whether it is CPU-only, and has a model to move."""
    snapshot = _look(draft, programs, [script], OffMps())
    if not candidates.is_cpu_only(snapshot):
        return False
    ties = find_ties(draft.project, draft.files([script]))
    unread = (it for it in ties.unread_models if it.code.path in snapshot.outlines)
    return bool(ties.seeds) or any(
        is_optimised(snapshot.outlines[it.code.path], it.node) for it in unread
    )


def port_from_cpu(draft: Draft, programs: Programs, scripts: list[str], off_mps: OffMps) -> Moved:
    start, snapshot = draft.state, _look(draft, programs, scripts, off_mps)
    if reasons := list(candidates.reasons_to_stay(snapshot)):
        return Moved(scripts, reasons, [], [])
    namer = Namer(snapshot, lambda *_: ())
    chosen = list(candidates.own_cpu_devices(snapshot, namer))
    refused = draft.apply([*namer.definitions(), *chosen])
    shared = {edit.target.path for change in chosen for edit in change}
    # A choice of CUDA or the CPU that nothing has used so far.
    draft.apply(widenings(Rewriter(_look(draft, programs, scripts, off_mps))))
    snapshot = _look(draft, programs, scripts, off_mps)
    ties = find_ties(draft.project, draft.files(scripts))
    placing = Placing(
        snapshot, ties, [programs.files_of(it) for it in scripts], has_own=bool(chosen)
    )
    changes = [
        *placing.changes(),
        *_foreign_tensors(placing),
        *back_to_the_cpu(placing),
        *_loads(placing, programs),
    ]
    # A file that asks the machine itself would leave its other users' models behind.
    others = set(programs.using(shared | placing.namer.choosing_files)) - set(scripts)
    if others := {it for it in others if _was_candidate(draft, start, programs, it)}:
        draft.restore(start)
        return port_from_cpu(draft, programs, [*scripts, *sorted(others)], off_mps)
    doubts, risks = list(hazards.lent_models(placing)), list(hazards.shared_memory(placing))
    refused += [
        draft.obstacle(outline.span(outline.statement(node)), _OUT_OF_REACH)
        for outline, node in placing.namer.needing_new
        if chosen
    ]
    edits = [edit for it in dict.fromkeys((*placing.namer.definitions(), *changes)) for edit in it]
    refused += [
        draft.obstacle(edit.target, "a comment keeps this line as it is")
        for edit in edits
        if draft.is_silenced(edit.target)
    ]
    paths = dict.fromkeys(edit.target.path for edit in edits)
    refused += draft.apply(tuple(it for it in edits if it.target.path == path) for path in paths)
    return Moved(scripts, refused, doubts, risks)


def _was_candidate(draft: Draft, start: State, programs: Programs, script: str) -> bool:
    now = draft.state
    draft.restore(start)
    try:
        return is_candidate(draft, programs, script)
    finally:
        draft.restore(now)


def _foreign_tensors(placing: Placing) -> Iterator[Change]:
    for site, node, meets in placing.ties.foreign_tensors:
        if site.code.path in placing.snapshot.outlines and not meets.isdisjoint(placing.moving):
            outline = placing.outline(site)
            yield (AppendCall(outline.span(node), "to", placing.namer.device(outline, node).text),)


def _loads(placing: Placing, programs: Programs) -> Iterator[Change]:
    """From now on the program's checkpoints name the device that wrote them."""
    snapshot = placing.snapshot
    saved = [
        call.args[0]
        for outline in snapshot.outlines.values()
        for call in outline.calls
        if outline.callee(call) == "torch.save" and call.args
    ]
    saves_objects = any("state_dict" not in words_of(it) for it in saved)
    for outline in snapshot.changeable:
        for call in loads.bare_loads(outline):
            is_seen = call in placing.ties.seen
            if is_seen and loads.gives_a_model(outline, call):
                yield loads.mapped_to(outline, call, placing.namer.device(outline, call).text)
            elif saves_objects or (is_seen and loads.only_restores(snapshot, outline, call)):
                yield loads.mapped_to(outline, call, outline.quoted("cpu"))
    # The programs that stay on the CPU have to get those objects there, as they do today.
    for script in programs.using(snapshot.outlines) if saves_objects else ():
        others = _look(snapshot.draft, programs, [script], snapshot.off_mps)
        for outline in others.changeable if candidates.is_cpu_only(others) else ():
            for call in () if outline.path in snapshot.outlines else loads.bare_loads(outline):
                yield loads.mapped_to(outline, call, outline.quoted("cpu"))
