"""What one call does with the objects that it is given."""

from __future__ import annotations

import ast
import builtins
from typing import TYPE_CHECKING

from devfix.analysis.index.syntax import callee_name, decorators, keyword, receiver
from devfix.data.code import dotted_names, dotted_text
from devfix.libraries import aliasing, sharing
from devfix.verify.doubts.copies.callees import is_known_library
from devfix.verify.doubts.copies.memory import (
    ITEMS,
    NOTHING,
    Cell,
    Definition,
    Value,
    fresh,
    union,
)
from devfix.verify.source.statements import is_in_place_name

if TYPE_CHECKING:
    from devfix.verify.doubts.copies.interpreter import CallFrame, Interpreter

_CALL_METHODS = ("forward", "__call__")


class Call:
    """Evaluates its receiver and arguments when it is made. `result` then does the call."""

    def __init__(
        self, interpreter: Interpreter, node: ast.Call, frame: CallFrame, for_effect: bool
    ) -> None:
        self._interpreter, self._node, self._frame = interpreter, node, frame
        self._memory, self._tracker, self._callees = (
            interpreter.memory,
            interpreter.tracker,
            interpreter.callees,
        )
        self._for_effect = for_effect
        self._name = callee_name(node)
        self._imported = self._import_target()
        owner = receiver(node)
        self._is_super = callee_name(owner) == "super"
        owner = ast.Name("self") if self._is_super else owner
        self._owner = interpreter.value(owner, frame) if owner and not self._imported else NOTHING
        self._given = [interpreter.value(it, frame) for it in node.args]
        self._named = {it.arg: interpreter.value(it.value, frame) for it in node.keywords}
        self._arguments = union([*self._given, *self._named.values()])

    def _import_target(self) -> str:
        root = (dotted_names(self._node.func) or [""])[0]
        file = self._callees.index(self._frame.code)
        if root in file.imports:
            return file.qualified(self._node.func)
        return f"builtins.{root}" if hasattr(builtins, root) and root not in file.binders else ""

    def result(self) -> Value:
        node = self._node
        if node in self._tracker.moves:
            return self._tracker.move(node, self._subject(), self._given)
        if is_known_library(self._imported):
            return self._of_library()
        if self._owner:
            return self._of_method()
        callee = NOTHING if self._imported else self._interpreter.value(node.func, self._frame)
        if not any(it.definition or it.call for it in callee):
            name = self._imported.rpartition(".")[2] or self._name
            if found := self._callees.named(self._frame.code, name):
                return union([self._run(it) for it in found])
        return self._of_object(callee) if callee else self._of_library()

    def _subject(self) -> Value:
        return self._owner or next(iter(self._given), NOTHING)

    def _run(self, what: Definition, own: Value = NOTHING, around: Cell | None = None) -> Value:
        if isinstance(what.node, ast.ClassDef):
            built = Cell(definition=what)
            constructors = self._callees.method(what, "__init__")
            for constructor in constructors:
                self._run(constructor, frozenset({built}))
            if not constructors:  # a dataclass, or the heir of a library's class
                fields = [it.target for it in what.node.body if isinstance(it, ast.AnnAssign)]
                given = zip(map(dotted_text, fields), self._given, strict=False)
                for name, value in (*given, *self._named.items()):
                    self._memory.put(built, name, value)
            return frozenset({built})
        first = [own] if own and "staticmethod" not in decorators(what.node) else []
        found = self._interpreter.enter(what, self._frame, first + self._given, self._named, around)
        if found is None:
            self._read(own)
        return found or fresh()

    def _of_method(self) -> Value:
        memory, name, results = self._memory, self._name, []
        for cell in self._owner:
            own = frozenset({cell})
            if methods := self._methods(cell):
                results += [self._run(it, own) for it in methods]
            elif memory.has(cell, name):
                results.append(self._of_object(memory.get(cell, name)))
            else:
                results.append(self._of_library(own))
        return union(results)

    def _methods(self, cell: Cell) -> list[Definition]:
        if cell.cls:
            return self._callees.method(cell.cls, self._name, self._is_super)
        if cell.kind != "any" or cell.call or self._name in self._tracker.vocabulary.attributes:
            return []
        return self._callees.methods_named(self._frame.code, self._name)

    def _of_object(self, callee: Value) -> Value:
        """A call of a variable or an attribute: a function, a module or a callback."""
        results = []
        for cell in callee:
            own, what = frozenset({cell}), cell.definition
            if what and cell.kind == "function":
                results.append(self._run(what, around=cell.parent))
            elif what and (
                found := [it for n in _CALL_METHODS for it in self._callees.method(what, n)]
            ):
                results.append(self._run(found[-1], own))
            else:
                self._read(own)
                self._call_unread(cell)
                results.append(fresh())
        return union(results)

    def _call_unread(self, cell: Cell) -> None:
        if cell.kind == "holder":
            self._write(cell.given)
        elif cell.call is None and self._for_effect and self._node not in self._tracker.trail:
            self._write(self._arguments)  # a callback that is called for its effect
        elif cell.call and _works_in_place(cell.call):
            self._write(self._arguments)
        if any(callee_name(it.call) in sharing.DRAWING_LAYERS for it in (cell, *cell.given)):
            self._tracker.draw(self._arguments, self._frame.code, self._node)

    def _of_library(self, owner: Value = NOTHING) -> Value:
        """A call whose code is not the project's. The tables say what it does."""
        name, node = self._name, self._node
        subject = owner or next(iter(self._given), NOTHING)
        if self._imported in aliasing.ASKING_FOR_ATTRIBUTES:
            self._tracker.read_own_attribute(subject, self._frame.code, node)
        if name in aliasing.DESCRIBING or self._imported in aliasing.IGNORING_VALUES:
            return fresh()
        if self._imported in aliasing.IDENTIFYING:
            self._tracker.compare_identity(self._arguments, self._frame.code, node)
        if any(it.kind == "dict" for it in owner) and name in aliasing.LOOKING_UP:
            self._tracker.compare_identity(union(self._given[:1]), self._frame.code, node)
        if (passed_on := self._passed_on(owner, subject)) is not None:
            return passed_on
        self._read(owner)
        self._call_back(owner)
        if name in aliasing.DRAWING_DIRECTLY:
            self._tracker.draw(owner | self._arguments, self._frame.code, node)
        for holder in (it for it in owner if it.kind == "holder"):
            self._write(holder.given)
        self._write(self._named.get("out", NOTHING))
        if name in sharing.KEEPING_STATISTICS:
            self._write(
                union([*self._given[1:3], *filter(None, map(self._named.get, sharing.STATISTICS))])
            )
        if name[:1].isupper() or name in aliasing.BUILDING:
            return self._built()
        is_in_place = is_in_place_name(name) and name not in sharing.NOT_WRITING
        if is_in_place or name in sharing.WRITING or _works_in_place(node):
            is_argument = name in aliasing.WRITING_THE_ARGUMENT
            self._write(union(self._given[:1]) if is_argument else subject)
            return subject
        if self._for_effect and self._imported.startswith("numpy.") and name not in sharing.READING:
            self._write(subject)  # it has no other use
        return self._tracker.computed(owner | self._arguments, node)

    def _passed_on(self, owner: Value, subject: Value) -> Value | None:
        """What a call gives that only takes a view, or puts things in or out of a container."""
        memory, name, given = self._memory, self._name, self._given
        key = getattr(next(iter(self._node.args), None), "value", None)
        if name in aliasing.REGISTERING and isinstance(key, str) and given[1:]:
            for cell in owner:
                memory.put(cell, key, given[1])
        elif name in sharing.KEEPING and owner and name not in self._tracker.vocabulary.tensor:
            kept = (
                memory.item(self._arguments) if name in aliasing.KEEPING_ITEMS else self._arguments
            )
            for cell in owner:
                memory.add(cell, kept)
        elif name in aliasing.ZIPPING | aliasing.PAIRING_WITH_A_KEY:
            sources = given if name in aliasing.ZIPPING else [fresh(), subject]
            return memory.container(
                [(ITEMS, memory.container(enumerate(map(memory.item, sources))))]
            )
        elif name in aliasing.TAKING_AN_ITEM:
            return memory.item(subject, key if isinstance(key, str) else ITEMS)
        elif name in sharing.DICTS or (name == "list" and not given):
            return memory.container(self._named.items(), is_dict=name != "list")
        elif (
            self._imported not in aliasing.GIVING_PLAIN_VALUES
            and name in sharing.VIEWS | aliasing.GIVING_MODULE_OR_PARTS
        ):
            return subject or fresh()
        else:
            return None
        return fresh()

    def _built(self) -> Value:
        given = self._memory.contents(self._arguments)
        if self._imported.startswith("torch.nn."):  # its other arguments are sizes and settings
            tensors = [it for key, it in self._named.items() if key in aliasing.KEPT_BY_LAYERS]
            tensors += self._given[:1] * self._name.endswith(aliasing.KEEPING_THE_FIRST)
            given = union(tensors) | {it for it in given if it.call or it.definition}
        keeps = self._imported.startswith(sharing.HOLDING) or not is_known_library(self._imported)
        cell = Cell("holder" if keeps else "layer", call=self._node, given=given)
        return frozenset({cell})

    def _call_back(self, owner: Value) -> None:
        """A function that is handed to a library may be called with the other arguments' items."""
        functions = frozenset(it for it in self._arguments if it.kind == "function")
        items = self._memory.item(self._arguments - functions) | owner
        for cell in functions:
            if cell.definition and not isinstance(cell.definition.node, ast.ClassDef):
                self._interpreter.enter(cell.definition, self._frame, [items], {}, cell.parent)

    def _read(self, owner: Value) -> None:
        self._tracker.read(owner | self._arguments, self._frame.code, self._node)

    def _write(self, value: Value) -> None:
        if value:
            self._tracker.write(value, self._frame.code, self._node)


def _works_in_place(call: ast.Call) -> bool:
    """Whether it, or the first layer of the `Sequential` that it builds, is told to."""
    first = next(iter(call.args), None)
    if callee_name(call) == "Sequential":
        return isinstance(first, ast.Call) and _works_in_place(first)
    flag = keyword(call, "inplace") or (first if callee_name(call)[:1].isupper() else None)
    return getattr(flag, "value", None) is True
