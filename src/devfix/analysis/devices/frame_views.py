"""What one call of a function held at one time, for the rules and the verifier to read."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from dataclasses import replace

from devfix.analysis.devices.run import Run
from devfix.analysis.devices.values import (
    PART,
    Array,
    At,
    Device,
    Module,
    Opaque,
    Optimizer,
    Tensor,
    Weight,
)
from devfix.analysis.devices.views import describe
from devfix.analysis.index.file import File, once_per_file
from devfix.analysis.index.syntax import FunctionNode, annotated_types, callee_name, parameters
from devfix.analysis.python.interpreter import Frame
from devfix.analysis.python.store import Cells
from devfix.analysis.python.unions import Shown, narrowed
from devfix.analysis.python.values import (
    NUMBER,
    Class,
    Const,
    Import,
    Instance,
    Map,
    Package,
    Seq,
    Union,
    Value,
)
from devfix.data.known import UNKNOWN, Known

_DEEPEST = 3
_TENSORS_AT_EACH_END = 16


class _Values(Mapping[ast.expr, Known]):
    """Each is described only when it is asked for."""

    def __init__(self, seen: dict[ast.expr, Value], varying: dict[str, Value], clock: int) -> None:
        self._seen, self._varying, self._clock = seen, varying, clock

    def __getitem__(self, node: ast.expr) -> Known:
        value = self._seen[node]
        if isinstance(node, (ast.Constant, ast.Slice)):
            raise KeyError(node)
        varies = isinstance(node, ast.Name) and self._varying.get(node.id) is value
        return UNKNOWN if varies else describe(value, self._clock)

    def __contains__(self, node: object) -> bool:
        return node in self._seen and not isinstance(node, (ast.Constant, ast.Slice))

    def __iter__(self) -> Iterator[ast.expr]:
        return (node for node in self._seen if not isinstance(node, (ast.Constant, ast.Slice)))

    def __len__(self) -> int:
        return sum(1 for _ in self)


class FrameView:
    """What a function call held at one time."""

    __slots__ = ("_scope", "_values", "clock", "frame", "observed", "path", "statement")

    def __init__(self, run: Run) -> None:
        self.observed, self.frame, self.clock = run.observed, run.frame, run.clock
        self.path, self.statement = tuple(run.path), run.frame.statement
        self._scope: dict[str, Known] | None = None
        self._values: _Values | None = None

    def values(self) -> Mapping[ast.expr, Known]:
        if self._values is None:
            self._values = _Values(self.frame.seen, self._varying(optional=False), self.clock)
        return self._values

    def scope(self) -> Mapping[str, Known]:
        if self._scope is None:
            self._scope = {}
            hidden: set[str] = set()
            varying = self._varying(optional=True)
            frame: Frame | None = self.frame
            while frame is not None:
                for name, value in self._worth_describing(self._variables(frame)).items():
                    if name not in hidden and self._always_visible(frame, name, value):
                        self._add(name, Value() if varying.get(name) is value else value, 0)
                        if frame.closure is None and self.frame.function is not None:
                            self._scope[name] = replace(self._scope[name], is_global=True)
                    hidden.add(name)
                if frame.function and not isinstance(frame.function, ast.Lambda):
                    hidden.update(frame.file.assigned_in(frame.function))
                frame = frame.closure
            self._add_settings(self.frame)
        return self._scope

    def _worth_describing(self, variables: dict[str, Value]) -> dict[str, Value]:
        """Of very many tensors only the first, the latest and those in use say anything new."""
        tensors = [name for name, value in variables.items() if type(value) is Tensor]
        if len(tensors) <= 2 * _TENSORS_AT_EACH_END or self.statement is None:
            return variables
        middle = set(tensors[_TENSORS_AT_EACH_END:-_TENSORS_AT_EACH_END])
        middle -= self.frame.file.contents(self.statement).names
        return {name: value for name, value in variables.items() if name not in middle}

    def _add_settings(self, frame: Frame) -> None:
        """Devices that are kept on a class or in another file, as the code spells them."""
        assert self._scope is not None
        for owner, node in _settings_read(frame):
            if owner in self._scope:
                self._add(ast.unparse(node), frame.seen[node], _DEEPEST)

    def _variables(self, frame: Frame) -> dict[str, Value]:
        bound = self._bound(frame.cells)
        for name, value in frame.imported.items():
            if name not in frame.cells or isinstance(bound.get(name), Import):
                bound[name] = value
        return bound

    def _bound(self, cells: Cells) -> dict[str, Value]:
        bound = {}
        for name, value in cells.as_of(self.clock).items():
            doubted, since = self.observed.reading.unsure.get((id(cells), name), (None, 0))
            if isinstance(name, str) and (doubted is not value or since > self.clock):
                bound[name] = value
        return bound

    def _add(self, name: str, value: Value, depth: int) -> None:
        assert self._scope is not None
        value = narrowed(value, Shown(self.path)) if type(value) is Union else value
        known = describe(value, self.clock)
        at = getattr(_meant(value), "at", None)
        if isinstance(at, At) and not self._dependable(at, known):
            known = Known(known.kind, name=known.name, identity=known.identity)
        self._scope[name] = known
        if isinstance(value, (Instance, Opaque)) and depth < 2 and len(self._scope) < 2000:
            for attribute, item in self._bound(value.cells).items():
                if attribute.isidentifier() and getattr(item, "layer", "") != PART:
                    self._add(f"{name}.{attribute}", item, depth + 1)

    def _dependable(self, at: At, known: Known) -> bool:
        """A device that is named even where there is no GPU cannot be used just anywhere."""
        if at.is_conditional and known.kind != "device":
            return False
        if known.kind != "device" or at.literal is None:
            return True
        return (
            at.literal.node not in self.observed.demands.unguarded
            or at.literal.node in self.observed.demands.required
        )

    def _always_visible(self, frame: Frame, name: str, value: Value) -> bool:
        """Whether a global is there for every caller of this function, importers included."""
        function = self.frame.function
        if frame.closure is not None or function is None:
            return True
        if name in self.frame.file.contents(function).names:
            return True
        if isinstance(value, (Tensor, Weight, Module, Optimizer)):
            return False  # the script's own data is no business of a function that ignores it
        return any(
            (inner is outer or isinstance(outer, ast.If)) and outer.lineno < function.lineno
            for inner, outer in frame.file.binders.get(name, [])
        )

    def _varying(self, optional: bool) -> dict[str, Value]:
        """The parameters that other calls give another kind of value."""
        function = self.frame.function
        if function is None:
            return {}
        varying = {}
        uncertain = _optional_parameters(self.frame.file, function) if optional else set()
        for name, value in self.frame.arguments.items():
            others = [
                call.arguments.get(name) for call in self.observed.reading.calls.get(function, [])
            ]
            if isinstance(value, (Tensor, Opaque)):
                varies = any(_is_other(other, optional) for other in others)
            else:
                varies = _is_collection(value) and any(_is_unlike(value, it) for it in others)
            if varies or name in uncertain:
                varying[name] = value
        return varying


def _settings_read(frame: Frame) -> list[tuple[str, ast.Attribute]]:
    """Every view of a call asks this, so it is worked out again only if the call has seen more."""
    size, found = frame.answers.get(_settings_read, (0, []))
    if size != len(frame.seen):
        found = [
            (node.value.id, node)
            for node, value in frame.seen.items()
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)
            if isinstance(frame.seen.get(node.value), (Class, Package))
            if isinstance(_meant(value), Device)
        ]
        frame.answers[_settings_read] = len(frame.seen), found
    return list(found)


def _meant(value: Value) -> Value:
    """The device that a string or an option has been used as; else the value itself."""
    meant: Value | None = getattr(value, "meaning", None) or getattr(value, "device", None)
    return meant or value


def _is_other(value: Value | None, none_counts: bool) -> bool:
    if isinstance(value, Const):
        return none_counts or value.value is not None
    return value is NUMBER or isinstance(value, (Array, Seq))


def _is_collection(value: Value | None) -> bool:
    return isinstance(value, (Array, Seq, Map))


def _is_unlike(collection: Value, other: Value | None) -> bool:
    if _is_collection(other):
        return type(other) is not type(collection)
    return isinstance(other, (Tensor, Module)) or _is_other(other, none_counts=False)


@once_per_file
def _optional_parameters(file: File, function: FunctionNode) -> set[str]:
    optional = {
        parameter.arg
        for parameter, default in parameters(function)
        if isinstance(default, ast.Constant) or len(annotated_types(parameter.annotation)) > 1
    }
    for call in file.contents(function).calls:
        if callee_name(call) in ("isinstance", "is_tensor") and call.args:
            optional.add(getattr(call.args[0], "id", ""))
    # `device=None` is a valid device for a factory and for `.to`.
    return optional - {"device"}
