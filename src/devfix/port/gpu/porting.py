"""The order in which a GPU-only program is rewritten."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from devfix.port import loads
from devfix.port.draft import Change, Obstacle
from devfix.port.gpu import calls, guards, insisting, moves, numbers, tensor_types
from devfix.port.gpu.obstacles import unportable
from devfix.port.gpu.options import note_options
from devfix.port.gpu.rewriter import Rewriter
from devfix.port.result import NotForMps
from devfix.port.snapshot import Snapshot

Rewrite = Callable[[Rewriter], Iterator[Change]]


def uses_cuda(snapshot: Snapshot) -> bool:
    rewriter = Rewriter(snapshot)
    return any(rewriter.demands.values()) or any(insisting.refusals(rewriter))


def needs_cuda(snapshot: Snapshot) -> bool:
    """Whether some of the code asks for CUDA without looking whether there is any."""
    rewriter = Rewriter(snapshot)
    found = (
        *rewriter.unguarded("move", "use", "name", "default"),
        *insisting.refusals(rewriter),
        *insisting.needed_branches(rewriter),
        *calls.failing(rewriter),
        *tensor_types.types(rewriter),
    )
    return bool(found) or any(
        tensor_types.is_alias_in_use(rewriter, outline, node)
        for outline, node in rewriter.unguarded("type")
    )


def _loads(rewriter: Rewriter) -> Iterator[Change]:
    for outline in rewriter.snapshot.changeable:
        for call in loads.bare_loads(outline):
            if not rewriter.conditions.is_guarded(outline, call):
                yield loads.mapped(rewriter.namer, outline, call)


# A later stage has to see which tests still show CUDA once the earlier ones are done.
_STAGES: tuple[tuple[Rewrite, ...], ...] = (
    (
        tensor_types.aliases,
        tensor_types.idle_tests,
        partial(insisting.needed_branches, with_options=False),
    ),
    (guards.widenings,),
    (
        *(moves.names, moves.moves, moves.numbers_of_tensors),
        *(tensor_types.types, tensor_types.default_types, tensor_types.copied_types),
        *(calls.failing, calls.optional_features, calls.counts),
    ),
    (_loads, numbers.fallbacks, insisting.needed_branches),
    (tensor_types.default_constructors,),
)


def port_from_gpu(look: Callable[[], Snapshot]) -> list[Obstacle]:
    """`look` gives the files as they are in the draft now. Raises `NotForMps`."""
    before = Rewriter(look())
    listed, guarded = set(unportable(before)), _guarded_places(before)
    # A program that cannot do without CUDA is right to say so at once.
    opening = () if listed else ((insisting.refusals, insisting.assertions),)
    obstacles = [it for stage in (*opening, *_STAGES) for it in _settle(look, stage)]
    # A test that has taken in MPS must not lead a Mac to code that only CUDA can run.
    starts = {it.span[:2] for it in listed}
    exposed = [it for it in unportable(Rewriter(look())) if it.span[:2] not in starts]
    exposed += [it for it in obstacles if it.span[:2] in guarded]
    if exposed := [it for it in exposed if it.span.path not in before.snapshot.off_mps]:
        raise NotForMps(
            [it._replace(reason=f"{it.reason}, so a Mac uses its CPU") for it in exposed]
        )
    return obstacles


def _guarded_places(rewriter: Rewriter) -> set[tuple[str, int]]:
    return {
        rewriter.snapshot.draft.obstacle(outline.span(node), "").span[:2]
        for outline, demands in rewriter.demands.items()
        for _, node in demands
        if rewriter.conditions.is_guarded(outline, node)
    }


def _settle(look: Callable[[], Snapshot], stage: tuple[Rewrite, ...]) -> list[Obstacle]:
    given_up: list[Obstacle] = []

    def plan() -> list[Change]:
        rewriter = Rewriter(look())
        note_options(rewriter)
        changes = [change for rewrite in stage for change in rewrite(rewriter)]
        given_up[:] = rewriter.obstacles
        return [*rewriter.namer.definitions(), *changes] if changes else []

    return [*look().draft.settle(plan), *given_up]
