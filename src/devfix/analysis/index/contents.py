"""What a piece of code mentions, gathered in one walk. Comments and docstrings do not count."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

# A longer string, or one with a space in it, is prose.
_LONGEST_WORD = 40
# Fields that hold no node worth a visit. Annotations say what a value is, and do nothing.
_PASSED_OVER = frozenset(
    {"ctx", "op", "ops", "name", "asname", "arg", "module", "level", "is_async", "conversion"}
    | {"annotation", "returns", "type_comment", "type_params", "simple", "kind", "type_ignores"}
    | {"names", "rest", "kwd_attrs", "str"}
)
_FIELDS: dict[type, tuple[str, ...]] = {}


class Contents:
    __slots__ = (
        "assignments",
        "attribute_nodes",
        "attributes",
        "calls",
        "compared",
        "declarations",
        "discarded",
        "keywords",
        "names",
        "string_nodes",
    )

    def __init__(self) -> None:
        self.names: set[str] = set()
        self.attributes: set[str] = set()
        self.keywords: set[str | None] = set()
        self.attribute_nodes: list[ast.Attribute] = []
        self.string_nodes: list[ast.Constant] = []
        self.calls: list[ast.Call] = []
        # The expressions that are statements, and so whose value is thrown away.
        self.discarded: list[ast.expr] = []
        self.assignments: list[ast.Assign | ast.AnnAssign | ast.AugAssign] = []
        # The operands of comparisons.
        self.compared: list[ast.expr] = []
        self.declarations: list[ast.Import | ast.ImportFrom | ast.Global] = []

    @property
    def strings(self) -> set[str]:
        return {str(node.value) for node in self.string_nodes}

    @property
    def words(self) -> set[str]:
        """Its names, attributes, keywords and strings."""
        return self.names | self.attributes | self.strings | set(filter(None, self.keywords))

    def mentions(self, *words: str) -> bool:
        """Whether one of these is a name or an attribute in it."""
        return not (self.names.isdisjoint(words) and self.attributes.isdisjoint(words))

    def include(self, other: Contents) -> None:
        for name in self.__slots__:
            mine = getattr(self, name)
            (mine.update if isinstance(mine, set) else mine.extend)(getattr(other, name))


def gather(nodes: Iterable[ast.AST]) -> Contents:
    """Most of a library is walked only here, so the commonest nodes come first."""
    found = Contents()
    pending: list[Any] = list(nodes)
    push, extend, add_name = pending.append, pending.extend, found.names.add
    attribute_nodes, calls = found.attribute_nodes, found.calls
    name_type, attribute_type, constant_type = ast.Name, ast.Attribute, ast.Constant
    for node in pending:
        kind = type(node)
        if kind is name_type:
            add_name(node.id)
        elif kind is attribute_type:
            attribute_nodes.append(node)
            push(node.value)
        elif kind is constant_type:
            value = node.value
            if type(value) is str and len(value) < _LONGEST_WORD and " " not in value:
                found.string_nodes.append(node)
        elif kind is ast.Call:
            calls.append(node)
            push(node.func)
            extend(node.args)
            for keyword in node.keywords:
                found.keywords.add(keyword.arg)
                push(keyword.value)
        elif kind is ast.Assign:
            found.assignments.append(node)
            extend(node.targets)
            push(node.value)
        elif kind is ast.Tuple or kind is ast.List:
            extend(node.elts)
        elif kind is ast.BinOp:
            push(node.left)
            push(node.right)
        elif kind is ast.Expr:
            if type(node.value) is not constant_type:
                found.discarded.append(node.value)
                push(node.value)
        elif node is not None and kind is not ast.arg:
            if kind is ast.Compare:
                found.compared += (node.left, *node.comparators)
            elif kind is ast.AnnAssign or kind is ast.AugAssign:
                found.assignments.append(node)
            elif kind is ast.Import or kind is ast.ImportFrom or kind is ast.Global:
                found.declarations.append(node)
            for field in _FIELDS.get(kind) or _fields_of(kind):
                child = getattr(node, field)
                (extend if type(child) is list else push)(child)
    found.attributes = {node.attr for node in attribute_nodes}
    return found


def _fields_of(kind: type) -> tuple[str, ...]:
    fields = getattr(kind, "_fields", ())
    _FIELDS[kind] = tuple(field for field in fields if field not in _PASSED_OVER)
    return _FIELDS[kind]


@lru_cache(maxsize=2048)
def words_of(node: ast.AST) -> frozenset[str]:
    """The names, attributes, keywords and strings of a small piece of code."""
    return frozenset(gather([node]).words)
