"""The abstract values. Whatever can change lives in `Cells`, so that a branch can be undone."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from devfix.analysis.index.file import File
from devfix.analysis.index.syntax import FunctionNode
from devfix.analysis.python.store import Cells
from devfix.data.sites import Site

if TYPE_CHECKING:
    from devfix.analysis.python.interpreter import Frame

# Keys of cells that no attribute name can collide with: a sequence's `Items`, and what a mapping
# holds under keys that are not known.
ITEMS, REST = ("items",), ("rest",)
# Stands in a dotted name for an attribute whose name is computed.
ANY_NAME = "__any__"


class Value:
    __slots__ = ()


UNKNOWN = Value()
NUMBER = Value()  # a Python number


class Claim(NamedTuple):
    """What a test has shown of a value: that `subject == other`, say, or that it does not hold."""

    subject: object
    relation: str
    other: Hashable
    holds: bool


class Guard(NamedTuple):
    """A condition that could not be decided, and the side of it that is meant.

    With no test it stands for the first turn of a loop, entered under `outcome` conditions.
    """

    test: ast.expr | None
    outcome: int
    claims: tuple[Claim, ...] = ()


@dataclass(slots=True, eq=False)
class Const(Value):
    value: object
    # For a string that may name something: where it is written, and that thing once it is used.
    site: Site | None = None
    meaning: Value | None = None


NONE, TRUE, FALSE = Const(None), Const(True), Const(False)


@dataclass(slots=True, eq=False)
class Text(Value):
    """A string or a path of which only the ends are known; `*` stands for the rest."""

    pattern: str
    site: Site | None = None
    meaning: Value | None = None


@dataclass(slots=True, eq=False)
class Unknown(Value):
    """Something of unknown type that has an identity, unlike `UNKNOWN`."""

    born: int
    _cells: Cells | None = field(default=None, kw_only=True)

    @property
    def cells(self) -> Cells:
        if self._cells is None:
            self._cells = Cells(self.born)
        return self._cells


class Option(NamedTuple):
    """One of the values of a union, and the conditions under which it is the one."""

    value: Value
    guards: tuple[Guard, ...]
    # What a test that rules it out makes its claim about.
    identity: object


@dataclass(slots=True, eq=False)
class Union(Value):
    """One of several values of different kinds, by the path that was taken."""

    options: tuple[Option, ...]
    principal: Value | None = None


@dataclass(slots=True, eq=False)
class Items(Value):
    """A sequence's members: in order if `exact`, else one or more of each in any order."""

    members: tuple[Value, ...]
    exact: bool


@dataclass(slots=True, eq=False)
class Seq(Value):
    kind: str  # "list", "tuple" or "iterator"
    cells: Cells

    @property
    def items(self) -> Items:
        items = self.cells[ITEMS]
        return items if isinstance(items, Items) else Items((UNKNOWN,), False)


@dataclass(slots=True, eq=False)
class Map(Value):
    """Items by constant key; `REST` stands for those under keys that are not known."""

    cells: Cells


@dataclass(slots=True, eq=False)
class Ref(Value):
    """Something imported from outside the project, by its dotted name."""

    name: str
    # Where a function that is easy to forget to call is named.
    site: Site | None = None


@dataclass(slots=True, eq=False)
class Import(Value):
    """An import that has not been followed yet."""

    importer: File
    module: str
    level: int = 0
    name: str | None = None


@dataclass(slots=True, eq=False)
class Package(Value):
    """A module or a package of the project."""

    path: str


@dataclass(slots=True, eq=False)
class Function(Value):
    node: FunctionNode
    file: File
    closure: Frame
    owner: Class | None = None
    receiver: Value | None = None


@dataclass(slots=True, eq=False)
class Method(Value):
    """A method of a value whose behaviour is built in."""

    receiver: Value
    name: str
    node: ast.expr | None


@dataclass(slots=True, eq=False)
class Partial(Value):
    callee: Value
    arguments: list[Argument]
    keywords: dict[str, Argument]


@dataclass(slots=True, eq=False)
class Class(Value):
    node: ast.ClassDef
    file: File
    closure: Frame
    lineage: Lineage | None = None
    members: dict[str, ast.stmt] | None = None


@dataclass(slots=True, eq=False)
class Lineage:
    classes: list[Class]
    # Bases outside the project; "" for one that could not be resolved.
    foreign: list[str]


@dataclass(slots=True, eq=False)
class Super(Value):
    instance: Instance
    after: Class


@dataclass(slots=True, eq=False)
class Instance(Value):
    cls: Class | None
    cells: Cells
    # Made to read a class's methods, with arguments that stand for any.
    symbolic: bool = False
    # Where each attribute that holds a container was assigned.
    assigned: dict[str, Site] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Argument:
    value: Value
    node: ast.expr | None
    # The union of which `value` is the principal option, if it came from one.
    union: Union | None = None

    @property
    def whole(self) -> Value:
        return self.union or self.value


@dataclass(slots=True, eq=False)
class Call:
    node: ast.expr
    arguments: list[Argument]
    keywords: dict[str, Argument]
    # A `*` or `**` of unknown content: any argument that is not listed may still be there.
    spread: bool = False
    spread_keywords: bool = False
    # What a `*` or `**` holds at positions that are not known.
    extra: list[Value] = field(default_factory=list)

    @property
    def callee_node(self) -> ast.expr | None:
        """None for a call that is not written as one, such as that of a property."""
        return self.node.func if isinstance(self.node, ast.Call) else None

    def get(self, position: int | None, name: str) -> Argument | None:
        if position is not None and position < len(self.arguments):
            return self.arguments[position]
        return self.keywords.get(name)

    def value(self, position: int | None, name: str = "") -> Value | None:
        argument = self.get(position, name)
        return argument.value if argument else None

    def __iter__(self) -> Iterator[Argument]:
        yield from self.arguments
        yield from self.keywords.values()


def is_none(value: Value | None) -> bool:
    return value is None or (isinstance(value, Const) and value.value is None)


def members(value: Value) -> tuple[Value, ...]:
    """Whatever a list, a tuple or a dict may hold."""
    if isinstance(value, Seq):
        held = value.items.members
    else:
        held = tuple(value.cells.values()) if isinstance(value, Map) else ()
    return tuple(each for member in held for each in alternatives(member))


def alternatives(value: Value) -> tuple[Value, ...]:
    """Each value that this one may be."""
    return tuple(option.value for option in value.options) if type(value) is Union else (value,)


def is_number(value: Value) -> bool:
    return value is NUMBER or (isinstance(value, Const) and type(value.value) in (int, float))


def is_number_or_constant(value: Value | None) -> bool:
    return value is NUMBER or isinstance(value, Const)


def held_by(value: Value) -> tuple[Value, ...]:
    """A container's members, or a union's options."""
    return alternatives(value) if type(value) is Union else members(value)
