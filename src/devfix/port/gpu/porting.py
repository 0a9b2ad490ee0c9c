"""The order in which a GPU-only program is rewritten."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from devfix.port import loads
from devfix.port.draft import Change, Obstacle
from devfix.port.gpu import calls, guards, legacy, moves
from devfix.port.gpu.obstacles import unportable
from devfix.port.gpu.options import note_options
from devfix.port.gpu.survey import Survey
from devfix.port.scene import Scene

Rewrite = Callable[[Survey], Iterator[Change]]


def uses_cuda(scene: Scene) -> bool:
    survey = Survey(scene)
    return any(survey.demands.values()) or any(guards.refusals(survey))


def needs_cuda(scene: Scene) -> bool:
    """Whether some of the code asks for CUDA without looking whether there is any."""
    survey = Survey(scene)
    found = (
        *survey.unguarded("move", "use", "name", "default"),
        *guards.refusals(survey),
        *calls.failing(survey),
        *legacy.types(survey),
    )
    return bool(found) or any(
        legacy.is_alias_in_use(survey, outline, node) for outline, node in survey.unguarded("type")
    )


def _loads(survey: Survey) -> Iterator[Change]:
    for outline in survey.scene.changeable:
        for call in loads.bare_loads(outline):
            if not survey.conditions.is_guarded(outline, call):
                yield loads.mapped(survey.namer, outline, call)


def _on_a_mac(rewrite: Rewrite) -> Rewrite:
    return lambda survey: rewrite(survey) if survey.scene.mps else iter(())


# A later stage has to see which tests still show CUDA once the earlier ones are done.
_STAGES: tuple[tuple[Rewrite, ...], ...] = (
    (legacy.aliases, legacy.idle_tests),
    (_on_a_mac(guards.widenings),),
    (
        *(moves.names, moves.moves, moves.numbers_of_tensors),
        *(legacy.types, legacy.default_types, legacy.copied_types),
        *(calls.failing, calls.others),
    ),
    (_loads,),
)


def port_from_gpu(look: Callable[[], Scene]) -> list[Obstacle]:
    """`look` gives the files as they are in the draft now."""
    draft, obstacles = look().draft, list[Obstacle]()
    # A program that cannot do without CUDA is right to say so at once.
    opening = () if any(unportable(Survey(look()))) else ((guards.refusals,),)
    for stage in (*opening, *_STAGES):
        surveys: list[Survey] = []

        def plan(stage: tuple[Rewrite, ...] = stage, seen: list[Survey] = surveys) -> list[Change]:
            seen[:] = [survey := Survey(look())]
            note_options(survey)
            changes = [change for rewrite in stage for change in rewrite(survey)]
            return [*survey.namer.definitions(), *changes] if changes else []

        obstacles += [*draft.settle(plan), *surveys[0].obstacles]
    return obstacles
