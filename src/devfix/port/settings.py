"""The values that a project gives to a name, wherever it does: variables, options and keywords."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from devfix.analysis import guesses
from devfix.analysis.index.options import option_name
from devfix.analysis.index.syntax import (
    DEFINITIONS,
    callee_name,
    keyword,
    last_name,
    parameters,
)
from devfix.port.outline import Outline, is_text

# By its `action`, what an option holds if it has no `default`.
_UNLESS_GIVEN = {None: None, "store": None, "store_true": False, "store_false": True}


class Binding(NamedTuple):
    outline: Outline
    value: ast.expr
    # The assignment, the function, the dict or the call that gives it.
    holder: ast.AST

    @property
    def is_option(self) -> bool:
        return callee_name(self.holder) == "add_argument"

    @property
    def is_variable(self) -> bool:
        return isinstance(self.holder, ast.Assign) and isinstance(self.holder.targets[0], ast.Name)

    @property
    def is_attribute(self) -> bool:
        holder = self.holder
        return isinstance(holder, ast.Assign) and isinstance(holder.targets[0], ast.Attribute)

    @property
    def is_integer_option(self) -> bool:
        kind = keyword(self.holder, "type") if isinstance(self.holder, ast.Call) else None
        return self.is_option and last_name(kind) == "int"


class Settings:
    def __init__(self, outlines: Iterable[Outline]) -> None:
        self.by_name: dict[str, list[Binding]] = defaultdict(list)
        # The name that each of those values is given to.
        self.names: dict[ast.AST, str] = {}
        for outline in outlines:
            for node in outline.nodes:
                for name, value in _bound_by(outline, node):
                    self.by_name[name].append(Binding(outline, value, node))
                    self.names.setdefault(value, name)

    def of(self, outline: Outline, read: ast.expr, at: ast.AST | None = None) -> list[Binding]:
        """What an expression may hold: a variable's own assignments, else all under its name."""
        every = self.by_name.get(last_name(read), [])
        if not isinstance(read, ast.Name):
            with_option = {it.outline for it in every if it.is_option}
            owner = last_name(getattr(read, "value", None))
            if with_option and owner != "self" and guesses.SETTINGS_NAME.fullmatch(owner):
                every = [it for it in every if not it.is_variable]
            # Each script has options of its own.
            others = with_option - {outline} if outline in with_option else set()
            return [it for it in every if it.outline not in others]
        scope = outline.scope_of(at or read, read.id)
        if isinstance(scope, DEFINITIONS) and read.id in (it.arg for it, _ in parameters(scope)):
            return every
        own = outline.binders(scope, read.id)
        return [it for it in every if it.holder in own] or every

    def leaves(
        self, outline: Outline, node: ast.expr, at: ast.AST | None = None, unwraps: bool = False
    ) -> list[ast.expr]:
        """The expressions that its value may come from, through conditions and other names.

        With `unwraps`, through `torch.device(...)` too.
        """
        found: list[ast.expr] = []
        pending, seen = [(outline, node)], {node}
        for owner, each in pending:
            sources: list[tuple[Outline, ast.expr]] = []
            if isinstance(each, ast.IfExp):
                sources = [(owner, each.body), (owner, each.orelse)]
            elif unwraps and isinstance(each, ast.Call) and callee_name(each) == "device":
                sources = [(owner, it) for it in each.args[:1]]
            elif last_name(each):
                bindings = self.of(owner, each, at if each is node else None)
                sources = [(it.outline, it.value) for it in bindings]
                found += [ast.Constant(0) for it in bindings if it.is_integer_option]
            found += [] if sources else [each]
            pending += [it for it in sources if it[1] not in seen]
            seen.update(value for _, value in sources)
        return found or [node]

    def is_numbered(self, outline: Outline, node: ast.expr, at: ast.AST | None = None) -> bool:
        """Whether it may hold the number of a GPU, and not a device."""
        constants = (getattr(it, "value", None) for it in self.leaves(outline, node, at))
        return any(type(it) is int or (type(it) is str and it[:1].isdigit()) for it in constants)

    def may_be_none(self, outline: Outline, node: ast.expr, at: ast.AST | None = None) -> bool:
        leaves = self.leaves(outline, node, at)
        return any(isinstance(it, ast.Constant) and it.value is None for it in leaves)

    def is_always_cpu(self, outline: Outline, node: ast.expr, at: ast.AST | None = None) -> bool:
        names = [it for it in self.leaves(outline, node, at, unwraps=True) if not last_name(it)]
        return bool(names) and all(is_text(it, "cpu") for it in names)

    def cpu_names(self, outline: Outline, node: ast.expr) -> list[ast.expr]:
        return [it for it in self.leaves(outline, node, unwraps=True) if is_text(it, "cpu")]

    def is_own_device(self, outline: Outline, node: ast.expr, at: ast.AST | None = None) -> bool:
        """Whether it is a device that the program keeps for its work."""
        return (
            guesses.DEVICE_NAME.fullmatch(last_name(node)) is not None
            and not self.is_numbered(outline, node, at)
            and not self.may_be_none(outline, node, at)
            and not self.is_always_cpu(outline, node, at)
        )


def is_about_devices(name: str) -> bool:
    return guesses.PLACES.is_in(name) or guesses.DEVICE_NAME.fullmatch(name) is not None


def _bound_by(outline: Outline, node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    match node:
        case ast.Assign(targets, value):
            for target in targets:
                if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
                    yield from zip(map(last_name, target.elts), value.elts, strict=False)
                elif last_name(target):
                    yield last_name(target), value
        case ast.AnnAssign(target, value=ast.expr() as value):
            yield last_name(target), value
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            yield from ((it.arg, default) for it, default in parameters(node) if default)
        case ast.Dict(keys, values):
            pairs = zip(keys, values, strict=True)
            yield from ((str(k.value), v) for k, v in pairs if isinstance(k, ast.Constant))
        case ast.Call() if callee_name(node) == "add_argument":
            action = getattr(keyword(node, "action"), "value", None)
            implied = ast.Constant(_UNLESS_GIVEN[action]) if action in _UNLESS_GIVEN else None
            default = keyword(node, "default") or (None if keyword(node, "required") else implied)
            if default is not None and (name := option_name(node)):
                yield name, default
        case ast.Call() if not outline.callee(node).startswith("torch."):
            if callee_name(node) not in ("to", "cuda"):
                yield from ((it.arg, it.value) for it in node.keywords if it.arg)
