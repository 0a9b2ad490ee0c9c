"""A value on the wrong device, with every use that it breaks: one bug, and so one finding."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from devfix.analysis.index.syntax import callee_name, last_name, method_name, passed, receiver
from devfix.data.code import Span
from devfix.data.facts import Clash, NeedsCpu, Operand, history
from devfix.data.findings import Related
from devfix.data.grades import doubt, grade
from devfix.data.sites import (
    AFTER_MOVE,
    MIXED_CONTAINER,
    PLAIN_ATTRIBUTE,
    PLAIN_CONTAINER,
    Site,
    Step,
)
from devfix.planner.syntax import assigned_target, is_pure, quoted

_LEFT_BEHIND = (PLAIN_ATTRIBUTE, PLAIN_CONTAINER, MIXED_CONTAINER, AFTER_MOVE)
_MOST_RELATED = 3


def is_dropped_move_away(step: Step) -> bool:
    """Whether the step is a discarded move whose text does not send the tensor to the CPU."""
    if step.event != "dropped":
        return False
    device = passed(step.site.node, 0, "device")
    if callee_name(device) == "device":
        device = device and passed(device, 0, "type")
    named = device.value if isinstance(device, ast.Constant) else last_name(device)
    return method_name(step.site.node) != "cpu" and "cpu" not in str(named).lower()


def dropped_move_home(fact: NeedsCpu) -> Step | None:
    steps = fact.operand.trail.history() if fact.operand.trail else []
    return next((s for s in steps if s.event == "dropped" and not is_dropped_move_away(s)), None)


def _cause(clash: Clash) -> Step | None:
    steps = history(clash)
    for step in reversed(steps):
        if is_dropped_move_away(step) or step.detail in _LEFT_BEHIND:
            return step
    return steps[0] if steps else None


def where(operand: Operand) -> str:
    place = operand.known.place
    if place is None or place.kind == "caller":
        return "may be on a GPU"
    return f"is on GPU {place.index}" if place.index else "is on the GPU"


def name_of(site: Site, operand: Operand, otherwise: str = "") -> str:
    otherwise = otherwise or ("a module" if operand.known.kind == "module" else "a tensor")
    return quoted(site.code, operand.node, otherwise)


def placed_by(operand: Operand) -> Iterator[Related]:
    """The line that put an operand on its device."""
    first = operand.trail.history()[0] if operand.trail else None
    if first is not None and first.event in ("moved", "made"):
        site = first.site
        moved = receiver(site.node) if first.event == "moved" else None
        named = moved if moved is not None and is_pure(moved) else assigned_target(site)
        yield Related(site.span, f"puts {quoted(site.code, named, 'a value')} on the device")


@dataclass
class Stray:
    cause: Step | None
    clashes: list[Clash]

    @property
    def first(self) -> Clash:
        return self.clashes[0]

    @property
    def steps(self) -> list[Step]:
        return history(self.first)

    @property
    def origin(self) -> Step | None:
        return next(iter(self.steps), None)

    @property
    def span(self) -> Span:
        """The cause, if it is one that the user can act on; else the operand that fails."""
        cause, site = self.cause, self.first.site
        whole_loader = (
            cause
            and cause.event == "batch"
            and not isinstance(getattr(cause.site.node, "ctx", None), ast.Store)
        )
        if cause is None or whole_loader or cause.event in ("loaded", "received"):
            return site.code.span(self.first.stray.node or site.node)
        return cause.site.span

    @property
    def name(self) -> str:
        return name_of(self.first.site, self.first.stray)

    @property
    def partner(self) -> str:
        """The other operand and its place: "`x`, which is on the GPU"."""
        clash = self.first
        name = name_of(clash.site, clash.partner)
        return f"{name}{', which' if name.startswith('`') else ' that'} {where(clash.partner)}"

    def related(self) -> Iterator[Related]:
        if self.origin is not None and self.origin.event in ("made", "built"):
            yield Related(self.origin.site.span, "makes it")
        yield from placed_by(self.first.partner)
        for clash in self.clashes[:_MOST_RELATED]:
            yield Related(clash.site.span, "fails here")


def group(clashes: Sequence[Clash]) -> list[Stray]:
    strays: dict[Span, Stray] = {}
    seen = set()

    def is_uncertain(clash: Clash) -> bool:
        return clash.partner.known.place is None or clash.partner.known.place.kind != "gpu"

    for clash in sorted(clashes, key=lambda clash: (doubt(clash.basis), is_uncertain(clash))):
        alone = Stray(_cause(clash), [clash])
        key = (alone.span, clash.site.node, clash.stray.node)
        if key not in seen:
            seen.add(key)
            stray = strays.setdefault(alone.span, alone)
            # A use that only may fail is not for the fix of a surer one to change.
            is_weaker = grade(clash.basis) == "possible" != grade(stray.first.basis)
            if stray is not alone and not is_weaker:
                stray.clashes.append(clash)
    return list(strays.values())
