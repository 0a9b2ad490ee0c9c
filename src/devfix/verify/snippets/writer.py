"""Writes the body of one snippet: the statements of a route, joined into straight-line code."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

from devfix.analysis.index.syntax import callee_name
from devfix.data.code import dotted_names
from devfix.data.findings import Stop
from devfix.data.known import UNKNOWN, Known
from devfix.libraries import aliasing
from devfix.verify.errors import NoSnippet
from devfix.verify.snippets.calls import is_opaque
from devfix.verify.snippets.expressions import Copier, SharedChoices
from devfix.verify.snippets.namespace import Namespace
from devfix.verify.snippets.variables import Variables
from devfix.verify.source.arguments import argument_at, arguments_by_key, receiving_parameter
from devfix.verify.source.statements import header
from devfix.verify.source.visits import Visit, expressions_at

# "baseline" is what "before" means to do, in a form that runs with everything on the CPU.
Variant = Literal["baseline", "before", "after"]
_SIMPLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return)


class SnippetWriter:
    def __init__(
        self, variant: Variant, namespace: Namespace, choices: SharedChoices, before: list[Visit]
    ) -> None:
        self.variant = variant
        self.namespace = namespace
        self.variables = Variables(namespace, before if variant == "after" else None)
        self.lines = self.variables.lines
        # The first line at which the bug may show.
        self.fails_from = 1
        self.asserts = variant != "baseline"
        self._choices = choices
        self._returned: str | None = None
        self._further_uses = 0
        self._entered: set[ast.AST] = set()

    def copier(self, visit: Visit) -> Copier:
        return Copier(visit, self.variables, self._choices, self.variant != "after")

    def add(self, text: str) -> None:
        self.lines += text.split("\n")

    def assertion(self, condition: str, message: str) -> None:
        if self.asserts:
            self.add(f"assert {condition}, {message!r}")

    def heading(self, visit: Visit) -> None:
        self.add(f"# {visit.where}")

    def write(self, copier: Copier, following: Visit | None = None) -> None:
        """One statement. What it passes on goes to the function that `following` is in."""
        visit = copier.visit
        if self._is_redundant(copier):
            return
        self._begin(copier)
        if not (visit.event == "passed" and following and self._pass_argument(copier, following)):
            for statement in self._statement(copier, visit.statement):
                self._add_statement(statement)

    def operation(self, copier: Copier, stop: Stop) -> None:
        """A statement cut down to the operation at `stop`, and whatever the rewrite changes."""
        visit = copier.visit
        copier.failing = visit.node(stop)
        node = visit.node(stop, *visit.edits)
        self.fails_from = len(self.lines) + 1
        self._begin(copier)
        if node is None or visit.is_whole_change or _needs_statement(visit.statement, node):
            for statement in self._statement(copier, visit.statement):
                self._add_statement(statement)
                if node is None and isinstance(statement, ast.Assign) and self.variant == "after":
                    # The rewrite has given the operation's result a name.
                    self.add(f"{self.own_variable('result')} = {ast.unparse(statement.targets[0])}")
            return
        outers = expressions_at(visit.code, visit.code.span(node))[:-1]
        is_value = not isinstance(node, ast.Call | ast.BinOp | ast.Subscript | ast.Compare)
        if (
            is_value
            and outers
            and isinstance(outers[-1], ast.Call)
            and node in arguments_by_key(outers[-1]).values()
        ):
            node = outers.pop()  # a bad argument fails in the call that takes it
        for outer in outers:
            for loop in getattr(outer, "generators", ()):
                if not visit.code.span(loop.iter).contains(visit.code.span(node)):
                    self._enter_loop(copier, loop)
        source = copier.source(node)
        self.add(f"{self.own_variable('result')} = {source}")

    def further_use(self, copier: Copier) -> None:
        """A further use that the rewrite changes. It may be on another branch: it binds nothing."""
        statement = copier.visit.statement
        if not (isinstance(statement, ast.Assign | ast.Return) and statement.value):
            return self.write(copier)
        if not all(map(copier.visit.code.span(statement.value).contains, copier.visit.edits)):
            return self.write(copier)
        self._begin(copier)
        source = copier.source(statement.value)
        self._further_uses += 1
        return self.add(f"{self.own_variable(f'also_{self._further_uses}')} = {source}")

    def compound(self, copier: Copier) -> None:
        """A statement with its blocks, where `write` would take only its first line."""
        self.heading(copier.visit)
        for statement in self._block(copier, [copier.visit.statement]):
            self._add_statement(statement)

    @contextmanager
    def gradients_as_at(self, visit: Visit) -> Iterator[None]:
        """What is written within has no gradients if the user's statement has none."""
        around_it = [it for outer in visit.nesting[:-1] for it in header(outer)]
        if aliasing.WITHOUT_GRADIENTS.isdisjoint(callee_name(it) for it in around_it):
            yield
            return
        with self.under("with torch.no_grad():"):
            yield

    @contextmanager
    def under(self, line: str) -> Iterator[None]:
        """What is written within is the block of this line."""
        self.add(line)
        start = len(self.lines)
        yield
        if all(it.startswith("#") for it in self.lines[start:]):
            self.add("pass")
        self.lines[start:] = [f"    {it}" for it in self.lines[start:]]

    def own_variable(self, name: str) -> str:
        """A variable of the snippet's own."""
        path = self.namespace.name(("own", name), name)
        self.variables.made[path] = 0
        return path

    def _add_statement(self, statement: ast.stmt) -> None:
        self.add(ast.unparse(ast.fix_missing_locations(statement)))

    def _is_redundant(self, copier: Copier) -> bool:
        """Whether a stand-in for what the statement binds says all that the statement would."""
        visit, statement = copier.visit, copier.visit.statement
        if visit.is_changed:
            return False
        if visit.event in ("received", "batch", "entered"):
            return True
        if not (isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name)):
            return False
        is_origin = bool(visit.stops) and visit.stops[0].event in ("made", "built")
        return is_origin and is_opaque(copier, statement.value)

    def _begin(self, copier: Copier) -> None:
        visit = copier.visit
        self.heading(visit)
        for outer in visit.nesting[:-1]:
            if isinstance(outer, ast.For):
                self._enter_loop(copier, outer)
        for at, stop in enumerate(visit.stops):
            if stop.event == "returned" and (call := visit.node(stop)):
                passed = [it for it in visit.stops[:at] if it.event == "passed"]
                inner = argument_at(visit, passed[-1]) if passed else None
                if swap := inner[1] if inner else self._returned:
                    copier.swaps[call] = swap
                self._returned = None

    def _enter_loop(self, copier: Copier, loop: ast.For | ast.comprehension) -> None:
        """Take the first item of a loop over something that the snippet has made."""
        paths = filter(None, map(dotted_names, ast.walk(loop.iter)))
        made = any(self.variables.is_made(copier.visit, parts) for parts in paths)
        if made and loop not in self._entered:
            self._add_statement(self._first_item(copier, loop))

    def _first_item(self, copier: Copier, loop: ast.For | ast.comprehension) -> ast.stmt:
        self._entered.add(loop)
        item = ast.Name(f"next(iter({copier.source(loop.iter, 'tensors')}))")
        return ast.Assign([copier.assign(loop.target, UNKNOWN)], item)

    def _pass_argument(self, copier: Copier, following: Visit) -> bool:
        found = argument_at(copier.visit, copier.visit.stops[-1])
        name = receiving_parameter(copier.visit, following)
        if not (found and name):
            return False
        source = copier.source(found[1], "tensor")
        path = self.variables.store(following, [name], _known_at(copier.visit.stops[-1]))
        self.variables.made[path] = following.definitions[-1].lineno
        if path != source:
            self.add(f"{path} = {source}")
        return True

    def _statement(self, copier: Copier, node: ast.stmt, nested: bool = False) -> list[ast.stmt]:
        visit = copier.visit
        whole = nested or visit.is_whole_change
        match node:
            case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value):
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                names = dotted_names(targets[0])
                copied = copier.copy(value, "tensor" if names is None else "any")
                known = _known_of_assigned(visit) or copier.known(value)
                return [ast.Assign([copier.assign(it, known) for it in targets], copied)]
            case ast.AugAssign(target, op, value):
                copied = copier.copy(value, "operand")
                copier.copy(target, "tensor")
                return [ast.AugAssign(copier.assign(target, UNKNOWN), op, copied)]  # type: ignore[arg-type]
            case ast.Expr(value):
                return [ast.Expr(copier.copy(value, "any"))]
            case ast.Return(ast.expr() as value):
                copied = copier.copy(value, "any")
                self._returned = self.own_variable("returned")
                return [ast.Assign([ast.Name(self._returned)], copied)]
            case ast.If(test, body, orelse) if whole:
                condition = copier.copy(test, "bool")
                return [
                    ast.If(
                        condition,
                        self._block(copier, body) or [ast.Pass()],
                        self._block(copier, orelse),
                    )
                ]
            case ast.For(target, source, body) if whole:
                source = copier.copy(source, "tensors")
                return [
                    ast.For(
                        copier.assign(target, UNKNOWN),
                        source,
                        self._block(copier, body) or [ast.Pass()],
                        [],
                    )
                ]
            case ast.For():
                return [self._first_item(copier, node)]
            case ast.With(body=body) | ast.Try(body=body) if whole:
                return self._block(copier, body)
        if visit.stops and (part := visit.node(visit.stops[-1], *visit.edits)):
            return [ast.Expr(copier.copy(part, "any"))]
        raise NoSnippet(f"a snippet cannot hold the statement at line {node.lineno}")

    def _block(self, copier: Copier, body: Iterable[ast.stmt]) -> list[ast.stmt]:
        kept = [it for it in body if isinstance(it, (*_SIMPLE, ast.If, ast.For))]
        return [copied for it in kept for copied in self._statement(copier, it, nested=True)]


def _known_at(stop: Stop) -> Known:
    return stop.values.get(stop.span, UNKNOWN)


def _known_of_assigned(visit: Visit) -> Known | None:
    """What the analysis found for the right side of the statement as it was."""
    if not visit.stops:
        return None
    nesting = visit.version.old.enclosing(visit.stops[-1].span)
    value = getattr([it for it in nesting if isinstance(it, ast.stmt)][-1], "value", None)
    return value and visit.stops[-1].values.get(visit.version.old.span(value))


def _needs_statement(statement: ast.stmt, node: ast.expr) -> bool:
    """Whether the operation is the statement's own: `a += b` or `a[i] = b`."""
    if isinstance(statement, ast.AugAssign):
        return node in (statement.target, statement.value)
    if isinstance(statement, ast.Assign):
        written = [it for it in statement.targets if not isinstance(it, ast.Name | ast.Tuple)]
        stored = any(isinstance(it, ast.Subscript) for it in written)
        return node in written or (stored and node is statement.value)
    return False
