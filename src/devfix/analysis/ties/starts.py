"""The places at which a port lets a value start: where it is made, cast, or handed over."""

from __future__ import annotations

import ast
from dataclasses import replace
from functools import partial

from devfix.analysis.devices.trails import on_cpu
from devfix.analysis.devices.values import (
    CERTAIN,
    At,
    Module,
    Opaque,
    Tensor,
    Weight,
)
from devfix.analysis.devices.views import describe, leaves
from devfix.analysis.index.syntax import callee_name, receiver
from devfix.analysis.python.values import (
    UNKNOWN,
    Function,
    Items,
    Ref,
    Seq,
    Unknown,
    Value,
    alternatives,
)
from devfix.analysis.ties.calls import CallRun
from devfix.analysis.ties.device_sources import device_sources
from devfix.analysis.ties.graph import Origin
from devfix.analysis.ties.origins import (
    CAST,
    RETURNED,
    held_in,
    is_in_constructor,
)
from devfix.analysis.ties.provenance import parts_of
from devfix.data.findings import Event
from devfix.data.known import CPU
from devfix.data.sites import Site
from devfix.libraries import portability, pytorch


class TieRun(CallRun):
    def eval_whole(self, node: ast.expr) -> Value:
        started = self.clock
        value = super().eval_whole(node)
        seen = self.frame.seen
        if isinstance(node, ast.Call) and self.frame.statement is not None:
            self._ties.seen.add(node)
            value = seen[node] = self._after_call(node, value, started)
            first = (it.at.trail.history()[0] for it in held_in(value) if it.at and it.at.trail)
            if any(step.site.node is node for step in first) or callee_name(node) == "load":
                self._ties.sources_in_scope[node].append(device_sources(self, self._origins, node))
        self._provenance.inherit(value, (seen.get(it, UNKNOWN) for it in parts_of(node)))
        return value

    def _after_call(self, node: ast.Call, value: Value, started: int) -> Value:
        callee = self.frame.seen.get(node.func)
        if modules := [it for it in alternatives(value) if isinstance(it, Module)]:
            for module in modules:
                step = module.at.trail if module.at else None
                if step and step.site.node is node and step.event == "built":
                    self._note_built(module, self.site(node))
        elif isinstance(callee, Ref) and callee.name in portability.SPARSE_FACTORIES:
            value = Tensor(At(CPU, self.step("made", node, None, callee.name)), 2)
            parts = (self.frame.seen.get(it, UNKNOWN) for it in node.args)
            if origin := self._origins.of(value):
                self._derive(origin, {it for part in parts for it in self._origins.within(part)})
        elif isinstance(callee, Function) and callee.file is not self.frame.file:
            return self._from_helper(node, callee, value, started)
        elif isinstance(value, (Tensor, Opaque)) and (source := receiver(node)):
            value = self._after_cast(node, self.frame.seen.get(source, UNKNOWN), value)
        is_leaf = isinstance(value, Weight) or (isinstance(value, Tensor) and value.trainable)
        if (
            is_leaf
            and isinstance(value, (Tensor, Weight))
            and not is_in_constructor(self.site(node))
        ):
            self._ties.seeds.update(filter(None, [self._origins.of(value)]))
        return value

    def _note_built(self, module: Module, site: Site) -> None:
        origin = self._origins.at(module.at, is_tensor=False)
        had_weights, born = bool(leaves(module)), module.cells.born

        def settle() -> None:
            is_added_later = module.parent is not None and module.parent.cells.born < born
            is_root = module.parent is None or is_added_later
            has_weights = had_weights or leaves(module) or module in self._trained
            if origin and is_root and has_weights and module.layer not in pytorch.LOSS_LAYERS:
                self._note_returns(module)
                self._ties.seeds.add(origin)
                if module.at and module.at.place.kind != "cpu":
                    origin.kind = "placed"

        if not is_in_constructor(site):
            self.later.append(settle)

    def _after_cast(self, node: ast.Call, source: Value, value: Tensor | Opaque) -> Value:
        """Data may be float64 until it is cast, and MPS would not take it any earlier."""
        sources = self._origins.within(source)
        kind = self.frame.seen.get(node.args[0]) if node.args else None
        is_legacy = callee_name(node) == "type" and getattr(kind, "name", "") == "torch.Tensor"
        if is_legacy:
            value = Tensor(At(CPU, self.step("made", node, None, "torch.FloatTensor")), value.rank)
        elif _casts_to_float(node, kind) and sources and all(map(_may_be_wide, sources)):
            is_typed = getattr(source, "dtype", None) not in (None, "float64")
            if not is_typed and on_cpu(value.at):
                value = Tensor(At(CPU, self.step("made", node, None, CAST)), value.rank, "float32")
        origin = self._origins.of(value)
        if origin is not None and origin.step.site.node is node and callee_name(node) != "cpu":
            self._derive(origin, sources)
        return value

    def _derive(self, origin: Origin, sources: set[Origin]) -> None:
        origin.sources |= sources
        for source in sources:
            self._ties.followers[source].add(origin)

    def _from_helper(self, node: ast.Call, callee: Function, value: Value, started: int) -> Value:
        """A helper that only prepares data is left alone, and its results are moved."""
        given = [
            self.frame.seen.get(it, UNKNOWN)
            for it in (*node.args, *(k.value for k in node.keywords))
        ]
        if isinstance(callee.receiver, Module) or any(map(self._origins.within, given)):
            return value
        statement = self.frame.statement
        names = statement.targets[0] if isinstance(statement, ast.Assign) else None
        if isinstance(value, Tensor):
            return self._afresh(value, started, "made", node)
        is_unpacked = isinstance(names, ast.Tuple) and getattr(statement, "value", None) is node
        if not (isinstance(value, Seq) and isinstance(names, ast.Tuple) and is_unpacked):
            return value
        if not value.items.exact or len(names.elts) != len(value.items.members):
            return value
        pairs = zip(value.items.members, names.elts, strict=True)
        return self.sequence(
            value.kind,
            (
                self._afresh(it, started, "batch", name) if isinstance(name, ast.Name) else it
                for it, name in pairs
            ),
        )

    def _afresh(self, value: Value, started: int, event: Event, node: ast.expr) -> Value:
        if not isinstance(value, Tensor) or value.trainable or not (value.at and value.at.trail):
            return value
        steps = value.at.trail.history()
        is_own = steps[0].site.activation > started and all(it.event != "stored" for it in steps)
        if not is_own or not on_cpu(value.at):
            return value
        fresh = replace(value, at=At(CPU, self.step(event, node, None, RETURNED)))
        if origin := self._origins.of(fresh):
            self._derive(origin, self._origins.within(value))
        return fresh

    def named(self, value: Value, target: ast.Name, source: ast.expr | None, looped: bool) -> Value:
        if self._provenance.is_foreign(value) and isinstance(value, (Opaque, Tensor)):
            self.foreign_variables.append((target, value))
            if target in self._known_tensors:
                value = Tensor(At(CPU, self.step("batch", target)), value.rank)
        before = self._origins.within(value)
        value = super().named(value, target, source, looped)
        for origin in self._origins.within(value):
            if origin.step.site.node is target:
                self._derive(origin, {it for it in before - {origin} if it.kind == "variable"})
                origin.held.append(describe(value, self.clock))
                self._ties.sources_in_scope[target].append(
                    device_sources(self, self._origins, target)
                )
                self.later.append(partial(self._note_evidence, origin, value))
        return value

    def _note_evidence(self, origin: Origin, value: Value) -> None:
        if isinstance(value, Opaque) and value.evidence == CERTAIN and not value.not_tensor:
            origin.held = [replace(it, doubtful=False) for it in origin.held]

    def unpacked(self, whole: Unknown, looped: bool) -> Value:
        item = super().unpacked(whole, looped)
        self._provenance.inherit(item, [whole])
        return item

    def iterate(self, value: Value, node: ast.expr | None) -> Items:
        items = super().iterate(value, node)
        for item in items.members:
            self._provenance.inherit(item, [value])
        return items


def _casts_to_float(node: ast.Call, kind: Value | None) -> bool:
    if callee_name(node) in ("to", "type"):
        return getattr(kind, "name", "") in ("torch.float", "torch.float32") and len(node.args) == 1
    return callee_name(node) == "float"


def _may_be_wide(origin: Origin) -> bool:
    """Whether its values take their dtype from an array."""
    detail, node = origin.step.detail, origin.step.site.node
    is_converted = detail == "torch.from_numpy" or pytorch.FACTORIES.get(detail) == "data"
    is_typed = any(it.arg == "dtype" for it in getattr(node, "keywords", ()))
    return origin.kind in ("variable", "returned") or (is_converted and not is_typed)
