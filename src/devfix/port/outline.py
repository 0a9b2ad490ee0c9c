"""One file's syntax tree, read upward: what holds a node, and when it runs."""

from __future__ import annotations

import ast
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from devfix.analysis.index.file import File
from devfix.analysis.index.syntax import (
    COMPREHENSIONS,
    DEFINITIONS,
    Definition,
    blocks,
    bound_names,
    callee_name,
    flatten,
    is_main_guard,
    keyword,
    last_name,
    parameters,
    passed,
)
from devfix.analysis.index.users import Reach
from devfix.data.code import Span

_NAMED = (*DEFINITIONS, ast.ClassDef)
_EXITS = ("exit", "_exit", "quit", "error")


class Outline:
    def __init__(self, file: File) -> None:
        self.file, self.path, self.tree = file, file.code.path, file.code.tree
        self.parents = {
            child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)
        }
        self._binders: dict[ast.AST, dict[str, list[ast.stmt]]] = {}

    @cached_property
    def nodes(self) -> list[ast.expr | ast.stmt]:
        """Its expressions and statements, in the order of the text."""
        found = [it for it in self.parents if isinstance(it, (ast.expr, ast.stmt))]
        return sorted(found, key=position)

    @cached_property
    def calls(self) -> list[ast.Call]:
        return [it for it in self.nodes if isinstance(it, ast.Call)]

    @cached_property
    def destinations(self) -> list[ast.expr]:
        """What is given to `.to`, or to a function of torch's as its `device`."""
        found = []
        for call in self.calls:
            if callee_name(call) == "to":
                found.append(passed(call, 0, "device"))
            elif self.callee(call).startswith("torch."):
                found.append(keyword(call, "device"))
        return [it for it in found if it is not None]

    def span(self, node: ast.expr | ast.stmt) -> Span:
        return self.file.code.span(node)

    def text(self, node: ast.expr) -> str:
        """An expression, fit to stand on one line of new code."""
        text = self.file.code.segment(node)
        return ast.unparse(node) if "\n" in text or "\r" in text else text

    def operand(self, node: ast.expr) -> str:
        """The same, fit to have an attribute or a condition put after it."""
        is_tight = isinstance(node, (ast.Name, ast.Attribute, ast.Call, ast.Subscript))
        return self.text(node) if is_tight else f"({self.text(node)})"

    def callee(self, node: ast.AST | None) -> str:
        """The dotted name of the imported function that a node calls, if it does."""
        return self.qualified(node.func) if isinstance(node, ast.Call) else ""

    def qualified(self, node: ast.expr) -> str:
        return self.file.qualified(node)

    def quoted(self, text: str) -> str:
        return f"{self._quote}{text}{self._quote}"

    @cached_property
    def _quote(self) -> str:
        ends = Counter(self.file.code.segment(it)[-1:] for it in self.file.whole.string_nodes)
        return "'" if ends["'"] > ends['"'] else '"'

    def lineage(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        """Each step from the node up to the module, as the child and its parent."""
        while parent := self.parents.get(node):
            yield node, parent
            node = parent

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(it for it, _ in self.lineage(node) if isinstance(it, ast.stmt))

    def block(self, statement: ast.stmt) -> list[ast.stmt]:
        holder = self.parents[statement]
        own = [getattr(holder, name, None) for name in ("body", "orelse", "finalbody")]
        return next(it for it in own if isinstance(it, list) and statement in it)

    def function(self, node: ast.AST) -> Definition | None:
        """The innermost function in whose body it is."""
        for child, parent in self.lineage(node):
            if isinstance(parent, DEFINITIONS) and child in parent.body:
                return parent
        return None

    def scopes(self, node: ast.AST) -> Iterator[Definition | ast.Module]:
        """Those in which a name is looked up from here, innermost first."""
        function = self.function(node)
        while function is not None:
            yield function
            function = self.function(function)
        yield self.tree

    def owner(self, node: ast.AST) -> ast.ClassDef | None:
        """The class of the method that it is in, if that has a `self`."""
        for scope in self.scopes(node):
            cls = self.parents.get(scope)
            if isinstance(cls, ast.ClassDef) and isinstance(scope, DEFINITIONS):
                return cls if [it.arg for it in scope.args.args[:1]] == ["self"] else None
            if isinstance(scope, DEFINITIONS) and "self" in (it.arg for it in scope.args.args):
                break
        return None

    def is_reached(self, node: ast.AST, reach: Reach, as_script: bool) -> bool:
        """Whether a program may come to the node, going by the names of functions."""
        functions = [it for it in self.scopes(node) if isinstance(it, DEFINITIONS)]
        if not functions:
            return as_script or not is_main_guard(self.outermost(node, self.tree))
        outer = functions[-1]
        cls = self.parents[outer]
        if not isinstance(cls, (ast.ClassDef, ast.Module)):
            return True  # it is defined under a condition
        return reach.reaches(self.path, getattr(cls, "name", None), outer.name)

    def is_caught(self, node: ast.AST) -> bool:
        """Whether the program may go on if the node raises."""
        return any(
            isinstance(parent, ast.Try)
            and child in parent.body
            and not all(isinstance(it.body[-1], ast.Raise) for it in parent.handlers)
            for child, parent in self.lineage(node)
        )

    def outermost(self, node: ast.AST, scope: ast.AST) -> ast.stmt:
        """The statement of the scope's own body that holds the node."""
        found = next(child for child, parent in self.lineage(node) if parent is scope)
        assert isinstance(found, ast.stmt)
        return found

    def binders(self, scope: Definition | ast.Module, name: str) -> list[ast.stmt]:
        if scope not in self._binders:
            self._binders[scope] = defaultdict(list)
            for statement in flatten(scope.body):
                for bound in set(bound_names(statement)):
                    self._binders[scope][bound].append(statement)
        return [*self._binders[scope][name]]

    def scope_of(self, node: ast.AST, name: str) -> Definition | ast.Module:
        """The scope that has the variable which this name means here."""
        for scope in self.scopes(node):
            if isinstance(scope, DEFINITIONS):
                declared = self.file.contents(scope).declarations
                if any(isinstance(it, ast.Global) and name in it.names for it in declared):
                    break
                if self.binders(scope, name) or name in (it.arg for it, _ in parameters(scope)):
                    return scope
        return self.tree

    def is_shadowed(self, node: ast.AST, name: str) -> bool:
        """Whether a lambda, a comprehension or a class body gives the name another meaning here."""
        function = self.function(node)
        for _, parent in self.lineage(node):
            own: Iterable[str] = ()
            if isinstance(parent, ast.Lambda):
                own = (it.arg for it in ast.walk(parent.args) if isinstance(it, ast.arg))
            elif isinstance(parent, COMPREHENSIONS):
                own = map(last_name, within([it.target for it in parent.generators]))
            elif isinstance(parent, ast.ClassDef) and self.function(parent) is function:
                own = (bound for it in flatten(parent.body) for bound in bound_names(it))
            if name in own:
                return True
        return False

    def is_set_before(self, setters: list[ast.stmt], node: ast.AST) -> bool:
        """Whether one of these statements of the node's scope is on every way to it."""
        holders = [it for it, _ in self.lineage(node) if isinstance(it, ast.stmt)]
        start = position(holders[0])
        earlier = [it for holder in holders for it in self.block(holder) if ends(it) <= start]
        return always_runs(setters, earlier)

    def is_set_on_import(self, setters: list[ast.stmt], node: ast.AST) -> bool:
        """The same for statements outside all functions, and for any node."""
        first = self.first_run(node)
        if first is None:
            return always_runs(setters, self.tree.body)
        return self.is_set_before(setters, first)

    def first_run(self, node: ast.AST) -> ast.stmt | None:
        """The first statement outside all functions that may lead to the node."""
        if self.function(node) is None:
            return self.statement(node)
        top = list(flatten(self.tree.body))
        named = [it for it in top if isinstance(it, _NAMED)]
        around = {parent for _, parent in self.lineage(node)}
        leading = new = {it.name for it in named if it in around}
        while new:
            new = {it.name for it in named if self.file.contents(it).names & new} - leading
            leading = leading | new
        for statement in top:
            if not isinstance(statement, _NAMED):
                inner = {it for block in blocks(statement) for it in block}
                head = (it for it in ast.iter_child_nodes(statement) if it not in inner)
                if any(self.file.contents(part).names & leading for part in head):
                    return statement
        return None

    def runs_before(self, statement: ast.stmt, node: ast.AST) -> bool:
        """Whether a statement outside all functions is over before the node can run."""
        first = self.first_run(node)
        return first is None or ends(statement) <= position(first)


def always_runs(setters: list[ast.stmt], block: list[ast.stmt]) -> bool:
    """Whether no way through the block misses them all."""
    for statement in block:
        ways: list[list[ast.stmt]] = []
        if isinstance(statement, ast.If):
            ways = [it for it in (statement.body, statement.orelse) if not gives_up(it)]
        elif isinstance(statement, (ast.Try, ast.With)):
            ways = [statement.body]
        if statement in setters or (ways and all(always_runs(setters, it) for it in ways)):
            return True
    return False


def gives_up(block: list[ast.stmt]) -> bool:
    match block[-1:]:
        case [ast.Raise()] | [ast.Assert(ast.Constant(False | 0))]:
            return True
        case [ast.Expr(value)]:
            is_logged = callee_name(value) == "error" and "parser" not in ast.unparse(value)
            return callee_name(value) in _EXITS and not is_logged
    return False


def position(node: ast.expr | ast.stmt) -> tuple[int, int]:
    return node.lineno, node.col_offset


def ends(node: ast.expr | ast.stmt) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0


def within(nodes: list[ast.stmt] | list[ast.expr]) -> Iterator[ast.AST]:
    return (inner for node in nodes for inner in ast.walk(node))


def is_text(node: ast.AST | None, *texts: str) -> bool:
    return isinstance(node, ast.Constant) and node.value in texts
