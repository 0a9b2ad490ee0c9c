"""The interpreter, with an eye on every meeting of values that are on the CPU."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from devfix.analysis.devices.meetings import is_tensor
from devfix.analysis.devices.run import Survey
from devfix.analysis.devices.trails import on_cpu
from devfix.analysis.devices.values import (
    ARRAY,
    CERTAIN,
    At,
    Module,
    Opaque,
    Parameters,
    Tensor,
    Weight,
)
from devfix.analysis.devices.views import describe, leaves
from devfix.analysis.index.file import File
from devfix.analysis.index.project import Project
from devfix.analysis.index.syntax import callee_name, parameters, receiver
from devfix.analysis.python.interpreter import Fresh, Reading, Sides
from devfix.analysis.python.values import (
    UNKNOWN,
    Argument,
    Call,
    Class,
    Function,
    Instance,
    Items,
    Method,
    Ref,
    Seq,
    Union,
    Unknown,
    Value,
    alternatives,
)
from devfix.analysis.sightings import ThoroughRun
from devfix.analysis.survey import Reader
from devfix.analysis.ties.graph import Conversion, Origin, Stranger, Ties
from devfix.analysis.ties.hands import at_hand
from devfix.analysis.ties.origins import (
    CAST,
    RETURNED,
    Origins,
    Placed,
    held_in,
    is_data_set,
    is_in_constructor,
)
from devfix.analysis.ties.provenance import Provenance, parts_of
from devfix.facts import Site
from devfix.findings import Event
from devfix.known import CPU
from devfix.libraries import effect_of, portability, pytorch
from devfix.machine import ONE_GPU, Machine

_CALLS_NOTHING_BACK = ("torchvision.", "torch.utils.data.", "builtins.", "functools.")


def find_ties(project: Project, programs: Iterable[File]) -> Ties:
    """A variable shows itself to be a library's tensor only by its uses, so it takes two reads."""
    files = list(programs)
    adopted = _read(project, files, frozenset())[1]
    return _read(project, files, adopted)[0]


def _read(
    project: Project, files: list[File], adopted: frozenset[ast.AST]
) -> tuple[Ties, frozenset[ast.AST]]:
    ties, runs = Ties(), list[TieRun]()

    def make_run(survey: Survey, machine: Machine) -> TieRun:
        runs.append(TieRun(survey, machine, ties, adopted))
        return runs[-1]

    for file in files:
        Reader(Survey(Reading(project, file)), make_run, only=lambda _: False).read(ONE_GPU)
        for settle in runs[-1].later:
            settle()
    variables = (pair for run in runs for pair in run.given_strangers)
    return ties, frozenset(name for name, value in variables if _is_surely_a_tensor(value))


def _is_surely_a_tensor(value: Value) -> bool:
    if isinstance(value, Opaque):
        return value.evidence > 0 and not value.not_tensor and not value.moved
    return isinstance(value, (Tensor, Weight))


class TieRun(ThoroughRun):
    def __init__(
        self, survey: Survey, machine: Machine, ties: Ties, adopted: frozenset[ast.AST]
    ) -> None:
        super().__init__(survey, machine)
        self._ties, self._adopted = ties, adopted
        self._origins, self._provenance = Origins(ties), Provenance()
        # What is decided once every use has been seen.
        self.later: list[Callable[[], None]] = []
        self.given_strangers: list[tuple[ast.Name, Value]] = []
        # Above zero in a call that keeps nothing of what it is given.
        self._only_read = 0
        self._trained: set[Module] = set()
        self._called: set[Module] = set()

    # ---- Meetings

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
            if self._provenance.is_stranger(value) and not site.in_module:
                self._note_stranger(site, argument, {origin for _, origin in placed})
            elif not isinstance(value, Module) and self._origins.of(value) is None:
                self._if_tensor(value, lambda: self._ties.lost.update(sized), site)
        if isinstance(node, (ast.BinOp, ast.Compare)) and any(it.value is ARRAY for it in operands):
            for argument in operands:
                self.note_conversion(node, argument)

    def _if_tensor(self, value: Value, then: Callable[[], None], site: Site) -> None:
        if not is_in_constructor(site):
            self.later.append(lambda: then() if is_tensor(value) else None)

    def _note_stranger(self, site: Site, argument: Argument, meets: set[Origin]) -> None:
        def settle() -> None:
            if argument.node is not None and _is_surely_a_tensor(argument.whole):
                self._ties.strangers.append(Stranger(site, argument.node, frozenset(meets)))

        self.later.append(settle)
        self._ties.hands[argument.node or site.node].append(at_hand(self, self._origins, site.node))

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
                if not self._provenance.is_stranger(value) and (origin or is_tensor(value))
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

    # ---- Calls

    def call(self, callee: Value, call: Call) -> Value:
        if isinstance(callee, Module):
            self._note_use(callee, call)
        if isinstance(callee, Method) and callee.name == "parameters":
            self._note_training(callee, call)
        name = callee.name if isinstance(callee, Ref) else ""
        is_own_set = isinstance(callee, Class) and is_data_set(callee.node)
        for argument in call if is_own_set or name.startswith(portability.DATA_SETS) else ():
            for origin in self._origins.within(argument.whole):
                origin.is_data_work |= origin.kind in ("made", "cast", "returned")
        if isinstance(callee, (Function, Class, Module, Union)):
            return super().call(callee, call)
        reads_arrays = self._provenance.reads_arrays(callee)
        owner = callee.receiver if isinstance(callee, Method) else None
        given = [*held_in(owner or UNKNOWN), *(it for each in call for it in held_in(each.whole))]
        is_torch = name.startswith("torch.") or isinstance(owner, (Tensor, Weight))
        if isinstance(callee, Method) and callee.name in portability.ELEMENT_MAPS:
            self.note_conversion(call.node, Argument(callee.receiver, callee.node))
        for argument in call if reads_arrays else ():
            self.note_conversion(call.node, argument)
        is_read = reads_arrays or is_torch or name.startswith(portability.READING_PACKAGES)
        self._only_read += is_read
        result = super().call(callee, call)
        self._only_read -= is_read
        if not reads_arrays:
            self._note_loan(callee, call, given)
            self._note_company(name, call, given)
            self._carry_place(result, given, joins=is_torch)
        if not name.startswith(_CALLS_NOTHING_BACK):
            self._call_back(call)
        return result

    def _carry_place(self, result: Value, given: list[Placed], joins: bool) -> None:
        """What cannot be read gives its tensors where it got them."""
        placed = [
            it for it in given if isinstance(it, (Tensor, Opaque)) and it.at and is_tensor(it)
        ]
        if isinstance(result, (Opaque, Tensor)) and result.at is None and placed:
            result.at = placed[0].at
            self._ties.join(filter(None, map(self._origins.of, placed if joins else ())))

    def _note_company(self, name: str, call: Call, given: list[Placed]) -> None:
        """Tensors that torch is given together, or a library with a model, are on one device."""
        is_torch = name.startswith("torch.")
        if any(it in name for it in portability.MIXES_DEVICES) or name.startswith("builtins."):
            return
        models = [it for it in given if isinstance(it, Module) and leaves(it)]
        tensors: list[Placed] = [it for it in given if isinstance(it, Tensor) and it.rank != 0]
        if (is_torch or (name and models)) and not is_in_constructor(self.site(call.node)):
            self._ties.join(filter(None, map(self._origins.of, [*tensors, *models])))

    def _note_loan(self, callee: Value, call: Call, given: list[Placed]) -> None:
        is_known = isinstance(callee, Ref) and effect_of(callee.name) is not None
        package = self._provenance.package(callee)
        if package and not is_known and "." not in package:
            models = [it for it in given if isinstance(it, Module) and leaves(it)]
            if models and not any(isinstance(it, Tensor) for it in given):
                self._ties.lent_models.append(self.site(call.node))

    def _call_back(self, call: Call) -> None:
        """A library will call the functions that it is given."""
        for function in (it.value for it in call if isinstance(it.value, Function)):
            if function.node not in self.reading.calls:
                count = len(parameters(function.node)) - (function.receiver is not None)
                arguments = [Argument(self.opaque(), None) for _ in range(count)]
                self.call(function, Call(call.node, arguments, {}))

    def _note_use(self, module: Module, call: Call) -> None:
        origin = self._origins.of(module)
        if origin is None or self.frame.in_module:
            return
        self._note_returns(module)
        for argument in call if leaves(module) else ():
            if self._provenance.is_stranger(argument.value):
                self._note_stranger(self.site(call.node), argument, {origin})

    def _note_returns(self, module: Module) -> None:
        if module not in self._called and module.at and module.at.trail:
            self._called.add(module)
            if origin := self._origins.at(module.at, is_tensor=False):
                origin.returns = [it for it in module.at.trail.history() if it.event == "returned"]

    def _note_training(self, method: Method, call: Call) -> None:
        if isinstance(method.receiver, Module):
            self._trained.add(method.receiver)
        elif isinstance(method.receiver, Opaque) and not self.frame.in_module:
            self._ties.unread_models.append(self.site(call.node))
            self._ties.hands[call.node].append([])

    # ---- Where values start

    def eval_whole(self, node: ast.expr) -> Value:
        started = self.clock
        value = super().eval_whole(node)
        seen = self.frame.seen
        if isinstance(node, ast.Call) and self.frame.statement is not None:
            self._ties.seen.add(node)
            value = seen[node] = self._after_call(node, value, started)
            first = (it.at.trail.history()[0] for it in held_in(value) if it.at and it.at.trail)
            if any(step.site.node is node for step in first) or callee_name(node) == "load":
                self._ties.hands[node].append(at_hand(self, self._origins, node))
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
        if self._provenance.is_stranger(value) and isinstance(value, (Opaque, Tensor)):
            self.given_strangers.append((target, value))
            if target in self._adopted:
                value = Tensor(At(CPU, self.step("batch", target)), value.rank)
        before = self._origins.within(value)
        value = super().named(value, target, source, looped)
        for origin in self._origins.within(value):
            if origin.step.site.node is target:
                self._derive(origin, {it for it in before - {origin} if it.kind == "variable"})
                origin.held.append(describe(value, self.clock))
                self._ties.hands[target].append(at_hand(self, self._origins, target))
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
