"""Reads statements in the order in which they run, and follows objects through them."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from devfix.analysis.index.syntax import COMPREHENSIONS, blocks, decorators, parameters
from devfix.data.code import Code
from devfix.libraries import aliasing, pytorch
from devfix.verify.doubts.copies.callees import Callees
from devfix.verify.doubts.copies.calls import Call
from devfix.verify.doubts.copies.memory import (
    ITEMS,
    NOTHING,
    Cell,
    Definition,
    Value,
    fresh,
    union,
)
from devfix.verify.doubts.copies.tracker import CopyTracker
from devfix.verify.source import binding
from devfix.verify.source.statements import DEFINITIONS, header

_DEEPEST = 5
# Past this many statements, only the functions on the bug's trail are entered.
_MOST_STATEMENTS = 1500


@dataclass(frozen=True)
class CallFrame:
    code: Code
    scope: Cell
    # The functions that are running, outermost first.
    stack: tuple[ast.AST, ...] = ()
    returned: list[Value] = field(default_factory=list)


class Interpreter:
    """An abstract one: it takes both sides of each branch, and runs nothing."""

    def __init__(self, tracker: CopyTracker, callees: Callees) -> None:
        self.tracker, self.memory, self.callees = tracker, tracker.memory, callees
        self._globals: dict[str, Cell] = {}
        self._statements = 0

    def top_of(self, code: Code, is_run: bool = False) -> CallFrame:
        scope = self._globals.setdefault(code.path, Cell("scope", is_from_caller=not is_run))
        return CallFrame(code, scope)

    def enter(
        self,
        function: Definition,
        caller: CallFrame,
        given: Sequence[Value] = (),
        named: dict[str | None, Value] | None = None,
        around: Cell | None = None,
    ) -> Value | None:
        """What a function gives; None if it is not read. With no caller's stack, it is an entry."""
        code, node = function
        assert not isinstance(node, ast.ClassDef)
        is_far = len(caller.stack) >= _DEEPEST or self._statements > _MOST_STATEMENTS
        if node in caller.stack or (is_far and node not in self.tracker.functions):
            return None
        outer = around or self.top_of(code).scope
        frame = CallFrame(
            code, Cell("scope", outer, is_from_caller=named is None), (*caller.stack, node)
        )
        positional = len(node.args.posonlyargs) + len(node.args.args)
        for at, (parameter, _) in enumerate(parameters(node)):
            value = given[at] if at < min(len(given), positional) else None
            value = value or (named or {}).get(parameter.arg)
            self.memory.put(frame.scope, parameter.arg, value or self._unknown(frame))
        if node.args.vararg:
            rest = self.memory.container(enumerate(given[positional:]))
            self.memory.put(frame.scope, node.args.vararg.arg, rest)
        if isinstance(node, ast.Lambda):
            return self.value(node.body, frame)
        self.block(node.body, frame)
        return union(frame.returned)

    def _unknown(self, frame: CallFrame) -> Value:
        return frozenset({Cell(is_from_caller=frame.scope.is_from_caller)})

    def block(self, body: list[ast.stmt], frame: CallFrame) -> None:
        for statement in body:
            self._statements += 1
            self._statement(statement, frame)

    def _statement(self, statement: ast.stmt, frame: CallFrame) -> None:
        match statement:
            case ast.Assign(targets, source):
                value = self.value(source, frame)
                for target in targets:
                    self._assign(target, value, frame)
            case ast.AnnAssign(target, value=ast.expr() as source):
                self._assign(target, self.value(source, frame), frame)
            case ast.AugAssign(target, _, source):
                changed, value = self._used(target, frame), self._used(source, frame)
                self.tracker.write(changed, frame.code, target)
                for cell in (it for it in changed if it.kind == "list"):
                    self.memory.add(cell, self.memory.item(value))
            case ast.Return(ast.expr() as source):
                frame.returned.append(self.value(source, frame))
            case ast.Expr(source):
                self.value(source, frame, for_effect=True)
            case ast.For() | ast.AsyncFor() | ast.While():
                self._iteration(statement, frame)
                if self.memory.copies and self._statements < 2 * _MOST_STATEMENTS:
                    self._iteration(statement, frame)  # which sees what the first has written
                self.block(statement.orelse, frame)
            case ast.If(test, body, orelse):
                self._used(test, frame)
                self.memory.take_each_branch(
                    partial(self.block, it, frame) for it in (body, orelse)
                )
            case _ if isinstance(statement, DEFINITIONS):
                self.memory.put(frame.scope, statement.name, self._closure(statement, frame))
            case _:
                for part in header(statement):
                    self._used(part, frame)
                for block in blocks(statement):
                    self.block(block, frame)

    def _iteration(self, loop: ast.For | ast.AsyncFor | ast.While, frame: CallFrame) -> None:
        if isinstance(loop, ast.While):
            self._used(loop.test, frame)
        else:
            self._assign(loop.target, self.memory.item(self.value(loop.iter, frame)), frame)
        self.block(loop.body, frame)

    def _closure(self, node: ast.AST, frame: CallFrame) -> Value:
        assert isinstance(node, (*DEFINITIONS, ast.Lambda))
        return frozenset({Cell("function", frame.scope, definition=Definition(frame.code, node))})

    def scope_of(self, name: str, frame: CallFrame) -> Cell:
        scope = frame.scope
        while scope.parent and not self.memory.has(scope, name):
            scope = scope.parent
        return scope

    def _assign(self, target: ast.expr, value: Value, frame: CallFrame) -> None:
        match target:
            case ast.Name(name):
                is_local = not frame.stack or name in binding.locals_of(frame.stack[-1])
                self.memory.put(
                    frame.scope if is_local else self.scope_of(name, frame), name, value
                )
            case ast.Tuple(parts) | ast.List(parts):
                for at, part in enumerate(parts):
                    self._assign(part, self.memory.item(value, at), frame)
            case ast.Starred(inner):
                self._assign(inner, value, frame)
            case ast.Attribute(owner, name) if name in pytorch.TENSOR_ATTRIBUTES:
                self.tracker.write(self.value(owner, frame), frame.code, target)
            case ast.Attribute(owner, name):
                for cell in self.value(owner, frame):
                    self.memory.put(cell, name, value)
                    cell.has_own_attributes |= name not in pytorch.PLAIN_ATTRIBUTES
            case ast.Subscript(owner, index):
                for cell in self._indexed(owner, index, frame):
                    self._store(cell, target, value, frame)

    def _store(self, cell: Cell, target: ast.Subscript, value: Value, frame: CallFrame) -> None:
        key = _key(target.slice)
        originals = union(self.memory.copies.get(it, NOTHING) for it in value)
        is_put_back = any(map(cell.overlaps, originals))
        if not (cell.kind in ("list", "dict") or isinstance(key, str) or is_put_back):
            self.tracker.read(value, frame.code, target)
            self.tracker.write(frozenset({cell}), frame.code, target)
            if cell.is_from_caller:  # it may as well be a container, which keeps what it is given
                self.memory.add(cell, value)
        elif key is ITEMS:
            self.memory.add(cell, value)
        else:
            self.memory.put(cell, key, value)

    def _indexed(self, owner: ast.expr, index: ast.expr, frame: CallFrame) -> Value:
        whole, key = self.value(owner, frame), self._used(index, frame)
        if any(it.kind == "dict" for it in whole):
            self.tracker.compare_identity(key, frame.code, index)
        return whole

    def _used(self, node: ast.expr, frame: CallFrame) -> Value:
        value = self.value(node, frame)
        self.tracker.read(value, frame.code, node)
        return value

    def value(self, node: ast.expr, frame: CallFrame, for_effect: bool = False) -> Value:
        memory = self.memory
        match node:
            case ast.Name(name):
                return memory.get(self.scope_of(name, frame), name)
            case ast.Attribute(owner, name):
                whole = self.value(owner, frame)
                if name in aliasing.DESCRIBING or name == "device":
                    return fresh()
                if name not in self.tracker.vocabulary.attributes:
                    self.tracker.read_own_attribute(whole, frame.code, node)
                return union([self._attribute(it, name, frame) for it in whole])
            case ast.Subscript(owner, index):
                return memory.item(self._indexed(owner, index, frame), _key(index))
            case ast.Call():
                return Call(self, node, frame, for_effect).result()
            case ast.Tuple(parts) | ast.List(parts):
                return memory.container(enumerate([self.value(it, frame) for it in parts]))
            case ast.Dict(keys, parts):
                for key in filter(None, keys):
                    self.tracker.compare_identity(self.value(key, frame), frame.code, key)
                values = [self.value(it, frame) for it in parts]
                return memory.container(zip(map(_key, keys), values, strict=True), is_dict=True)
            case ast.IfExp(test, one, other):
                self._used(test, frame)
                return self.value(one, frame) | self.value(other, frame)
            case ast.BoolOp(values=parts):
                return union([self.value(it, frame) for it in parts])
            case ast.Starred(inner):
                return memory.item(self.value(inner, frame))
            case ast.NamedExpr(target, source):
                self._assign(target, value := self.value(source, frame), frame)
                return value
            case ast.Yield(ast.expr() as source):
                frame.returned.append(memory.container([(ITEMS, self.value(source, frame))]))
                return fresh()
            case ast.Lambda():
                return self._closure(node, frame)
            case _ if isinstance(node, COMPREHENSIONS):
                return self._comprehension(node, frame)
            case ast.Compare(
                left, [ast.Is() | ast.IsNot() | ast.In() | ast.NotIn() as op], [right]
            ):
                first, second = self.value(left, frame), self.value(right, frame)
                if not isinstance(right, ast.Constant):
                    both = first | second if isinstance(op, ast.Is | ast.IsNot) else first
                    self.tracker.compare_identity(both, frame.code, node)
                return fresh()
        children = [it for it in ast.iter_child_nodes(node) if isinstance(it, ast.expr)]
        return self.tracker.computed(union([self._used(it, frame) for it in children]), node)

    def _attribute(self, cell: Cell, name: str, frame: CallFrame) -> Value:
        own = frozenset({cell})
        if not self.memory.has(cell, name):
            for method in self.callees.method(cell.cls, name) if cell.cls else ():
                if any(it.endswith("property") for it in decorators(method.node)):
                    return self.enter(method, frame, [own], {}) or fresh()
            if name in pytorch.TENSOR_ATTRIBUTES:
                return own
        return self.memory.get(cell, name)

    def _comprehension(
        self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp, frame: CallFrame
    ) -> Value:
        inner = replace(frame, scope=Cell("scope", frame.scope))
        for loop in node.generators:
            item = self.memory.item(self.value(loop.iter, inner))
            self._assign(loop.target, item, replace(inner, stack=()))
            for test in loop.ifs:
                self._used(test, inner)
        each = node.value if isinstance(node, ast.DictComp) else node.elt
        parts = [(ITEMS, self.value(each, inner))]
        return self.memory.container(parts, isinstance(node, ast.DictComp))


def _key(index: ast.expr | None) -> Hashable:
    return index.value if isinstance(index, ast.Constant) else ITEMS
