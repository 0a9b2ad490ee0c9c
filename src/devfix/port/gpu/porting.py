"""The order in which a GPU-only program is rewritten."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from devfix.port import loads
from devfix.port.draft import Change, Obstacle
from devfix.port.gpu import calls, guards, insisting, legacy, moves, numbers
from devfix.port.gpu.obstacles import unportable
from devfix.port.gpu.options import note_options
from devfix.port.gpu.rewriter import Rewriter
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
        *legacy.types(rewriter),
    )
    return bool(found) or any(
        legacy.is_alias_in_use(rewriter, outline, node)
        for outline, node in rewriter.unguarded("type")
    )


def _loads(rewriter: Rewriter) -> Iterator[Change]:
    for outline in rewriter.snapshot.changeable:
        for call in loads.bare_loads(outline):
            if not rewriter.conditions.is_guarded(outline, call):
                yield loads.mapped(rewriter.namer, outline, call, _may_use_other_gpus(rewriter))


def _may_use_other_gpus(rewriter: Rewriter) -> bool:
    """Whether a file that it writes may name a GPU other than `cuda:0`."""
    texts = (text for it in rewriter.snapshot.outlines.values() for text in it.file.whole.strings)
    is_named = any(it.startswith("cuda:") and it != "cuda:0" for it in texts)
    return is_named or rewriter.snapshot.mentions("set_device")


# A later stage has to see which tests still show CUDA once the earlier ones are done.
_STAGES: tuple[tuple[Rewrite, ...], ...] = (
    (legacy.aliases, legacy.idle_tests, partial(insisting.needed_branches, with_options=False)),
    (guards.widenings,),
    (
        *(moves.names, moves.moves, moves.numbers_of_tensors),
        *(legacy.types, legacy.default_types, legacy.copied_types),
        *(calls.failing, calls.others, calls.counts),
    ),
    (_loads, numbers.fallbacks, insisting.needed_branches),
    (legacy.default_constructors,),
)


def port_from_gpu(look: Callable[[], Snapshot]) -> list[Obstacle]:
    """`look` gives the files as they are in the draft now."""
    draft, obstacles = look().draft, list[Obstacle]()
    # A program that cannot do without CUDA is right to say so at once.
    opening = (
        () if any(unportable(Rewriter(look()))) else ((insisting.refusals, insisting.assertions),)
    )
    for stage in (*opening, *_STAGES):
        rewriters: list[Rewriter] = []

        def plan(
            stage: tuple[Rewrite, ...] = stage, seen: list[Rewriter] = rewriters
        ) -> list[Change]:
            seen[:] = [rewriter := Rewriter(look())]
            note_options(rewriter)
            changes = [change for rewrite in stage for change in rewrite(rewriter)]
            return [*rewriter.namer.definitions(), *changes] if changes else []

        obstacles += [*draft.settle(plan), *rewriters[0].obstacles]
    return obstacles
