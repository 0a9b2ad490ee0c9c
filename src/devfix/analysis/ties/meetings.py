"""The interpreter, with an eye on every meeting of values that are on the CPU."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence

from devfix.analysis.devices.meetings import is_tensor
from devfix.analysis.devices.run import Observations
from devfix.analysis.devices.values import (
    ARRAY,
    CERTAIN,
    Module,
    Opaque,
    Parameters,
    Tensor,
    Weight,
)
from devfix.analysis.devices.views import describe
from devfix.analysis.python.interpreter import Fresh, Sides
from devfix.analysis.python.values import (
    UNKNOWN,
    Argument,
    Instance,
    Union,
    Value,
    alternatives,
)
from devfix.analysis.sightings import ThoroughRun
from devfix.analysis.ties.device_sources import device_sources
from devfix.analysis.ties.graph import Conversion, ForeignTensor, Origin, Ties
from devfix.analysis.ties.origins import (
    Origins,
    held_in,
    is_in_constructor,
)
from devfix.analysis.ties.provenance import Provenance
from devfix.data.machine import Machine
from devfix.data.sites import Site
from devfix.libraries import portability


def is_surely_a_tensor(value: Value) -> bool:
    if isinstance(value, Opaque):
        return value.evidence > 0 and not value.not_tensor and not value.moved
    return isinstance(value, (Tensor, Weight))


class MeetingRun(ThoroughRun):
    def __init__(
        self,
        observed: Observations,
        machine: Machine,
        ties: Ties,
        known_tensors: frozenset[ast.AST],
    ) -> None:
        super().__init__(observed, machine)
        self._ties, self._known_tensors = ties, known_tensors
        self._origins, self._provenance = Origins(ties), Provenance()
        # What is decided once every use has been seen.
        self.later: list[Callable[[], None]] = []
        self.foreign_variables: list[tuple[ast.Name, Value]] = []
        # Above zero in a call that keeps nothing of what it is given.
        self._only_read = 0
        self._trained: set[Module] = set()
        self._called: set[Module] = set()

    def note_meeting(self, node: ast.expr, operands: Sequence[Argument], exact: bool) -> None:
        site = self.site(node)
        held = [(it, value) for it in operands for value in held_in(it.whole)]
        if is_in_constructor(site):  # its weights have not moved yet
            held = [(it, value) for it, value in held if not isinstance(value, (Module, Weight))]
        placed = [(value, origin) for _, value in held if (origin := self._origins.of(value))]
        sized = {origin for value, origin in placed if exact or getattr(value, "rank", 1) != 0}
        self._ties.join(sized or (origin for _, origin in placed))
        for value, origin in placed:
            self._ties.followers[origin] |= sized
            if isinstance(value, Tensor) and value.at and value.at.trail:
                made = value.at.trail.history()[0].site
                origin.is_early |= is_in_constructor(made) and not is_in_constructor(site)
        for argument, value in held:
            if self._provenance.is_foreign(value) and not site.in_module:
                self._note_foreign(site, argument, {origin for _, origin in placed})
            elif not isinstance(value, Module) and self._origins.of(value) is None:
                self._if_tensor(value, lambda: self._ties.lost.update(sized), site)
        if isinstance(node, (ast.BinOp, ast.Compare)) and any(it.value is ARRAY for it in operands):
            for argument in operands:
                self.note_conversion(node, argument)

    def _if_tensor(self, value: Value, then: Callable[[], None], site: Site) -> None:
        if not is_in_constructor(site):
            self.later.append(lambda: then() if is_tensor(value) else None)

    def _note_foreign(self, site: Site, argument: Argument, meets: set[Origin]) -> None:
        def settle() -> None:
            if argument.node is not None and is_surely_a_tensor(argument.whole):
                self._ties.foreign_tensors.append(
                    ForeignTensor(site, argument.node, frozenset(meets))
                )

        self.later.append(settle)
        self._ties.sources_in_scope[argument.node or site.node].append(
            device_sources(self, self._origins, site.node)
        )

    def note_lookup(self, table: Value, indices: Sequence[Argument]) -> None:
        tables = self._origins.within(table)
        for index in (it for argument in indices for it in held_in(argument.whole)):
            if getattr(index, "rank", 1) == 0:
                continue
            if origin := self._origins.of(index):
                self._ties.followers[origin] |= tables
            elif isinstance(index, Tensor):
                self._ties.lost |= tables

    def note_item(self, node: ast.expr, holder: Value, item: Argument) -> None:
        if self._provenance.package(holder) in portability.ARRAY_PACKAGES:
            self.note_conversion(node, item)

    def note_conversion(self, node: ast.expr, argument: Argument) -> None:
        written, whole = argument.node, argument.whole
        if isinstance(written, (ast.List, ast.Tuple, ast.Dict)):
            for item in written.values if isinstance(written, ast.Dict) else written.elts:
                self.note_conversion(node, Argument(self.frame.seen.get(item, UNKNOWN), item))
            return
        held = [it for it in held_in(whole) if not isinstance(it, Module)]
        if written is None or isinstance(written, ast.Starred) or not held:
            return
        site, clock = self.site(node), self.clock
        origins = [(it, self._origins.of(it)) for it in held]

        def settle() -> None:
            found = frozenset(
                origin
                for value, origin in origins
                if not self._provenance.is_foreign(value) and (origin or is_tensor(value))
            )
            self._ties.conversions.append(Conversion(site, written, describe(whole, clock), found))

        self.later.append(settle)

    def blend(self, a: Value, b: Value, sides: Sides, fresh: Fresh) -> Value | None:
        if isinstance(a, (Tensor, Opaque)) and isinstance(b, (Tensor, Opaque)):
            self._ties.join(self._origins.within(a) | self._origins.within(b))
            blended = super().blend(a, b, sides, fresh)
            # All is on one device for now, so the place that one side knows holds for both.
            if isinstance(blended, (Tensor, Opaque)) and blended.at is None:
                blended.at = a.at or b.at
                self._provenance.inherit(blended, (a, b))
            return blended
        return super().blend(a, b, sides, fresh)

    def principal(self, union: Union) -> Value:
        chosen = super().principal(union)
        if chosen is union:
            self._lose(it for it in alternatives(union) if isinstance(it, Tensor))
        return chosen

    def escape(self, value: Value, depth: int = 0) -> None:
        """No code of a CPU-only program moves a model, so what is known of one stays true."""
        if isinstance(value, (Tensor, Opaque)):
            self._lose([value])
        if not isinstance(value, (Instance, Weight, Parameters)) and not self._only_read:
            super().escape(value, depth)

    def _lose(self, values: Iterable[Tensor | Opaque]) -> None:
        if self._only_read or self.frame.statement is None:
            return
        for value in values:
            origin = self._origins.of(value)
            is_sure = isinstance(value, Tensor) or value.evidence == CERTAIN
            if origin and is_sure and not is_in_constructor(origin.step.site):
                self._ties.lost.add(origin)
