"""Copies the user's expressions into a snippet, with stand-ins for all that may not run."""

from __future__ import annotations

import ast
import copy
from dataclasses import dataclass, field

from devfix.analysis.index.syntax import COMPREHENSIONS
from devfix.data.code import Span, dotted_names
from devfix.data.known import CPU, UNKNOWN, Known
from devfix.libraries.snippets import TENSOR_FIELDS
from devfix.verify.errors import NoSnippet
from devfix.verify.snippets.calls import copy_call, is_opaque, unwraps, verbatim
from devfix.verify.snippets.variables import Variables
from devfix.verify.source import binding
from devfix.verify.source.visits import Frame, Visit
from devfix.verify.standins import roles

# Syntax that runs nothing but its parts. Any other, such as a lambda, gets a stand-in. A later
# Python may add more: a template string is unparsed from the user's text, not from its parts.
_PLAIN_SYNTAX = (
    *(ast.Constant, ast.JoinedStr, ast.FormattedValue, ast.Slice, ast.Starred),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp),
    *(ast.Tuple, ast.List, ast.Set, ast.Dict),
)
_REDUCIBLE = (
    ast.Call,
    ast.BinOp,
    ast.Subscript,
    ast.Compare,
    ast.IfExp,
    ast.BoolOp,
    *COMPREHENSIONS,
)


@dataclass
class SharedChoices:
    """What the before and after snippets must agree on, to stay comparable."""

    # Whether whole expressions beside the trail become stand-ins, or only their names.
    reduced: bool
    # The variables and attributes that the statements assign to or move.
    followed: set[tuple[Frame, str]] = field(default_factory=set)
    # By their source: the expressions that have stand-ins, and those that are copied.
    stood_in: dict[tuple[Frame, str], Known] = field(default_factory=dict)
    kept: set[tuple[Frame, str]] = field(default_factory=set)
    # The user's calls that are made on a stand-in, and not replaced by their result.
    called: set[tuple[Frame, str]] = field(default_factory=set)
    # For each `a if test else b`, by its test, the one side that is copied.
    branches: dict[tuple[Frame, str], str | None] = field(default_factory=dict)
    uses_checkpoint: bool = False
    # The call in which the bug shows is a stand-in.
    stand_in_fails: bool = False


class Copier:
    """Copies expressions of one statement."""

    def __init__(
        self, visit: Visit, variables: Variables, choices: SharedChoices, original: bool
    ) -> None:
        self.visit = visit
        self.variables = variables
        self.choices = choices
        self._original = original
        self._stops_and_edits = [
            *visit.edits,
            *(visit.version.forward(stop.span) for stop in visit.stops),
        ]
        # Nodes to copy as something else: other nodes of the user's, or the snippet's own text.
        self.swaps: dict[ast.expr, ast.expr | str] = {}
        self.failing: ast.expr | None = None

    def source(self, node: ast.expr, role: str = "any") -> str:
        return ast.unparse(self.copy(node, role))

    def known(self, node: ast.expr) -> Known:
        return self.visit.known(self.visit.code.segment(node))

    def qualified(self, node: ast.expr) -> str:
        return binding.qualified(self.visit, node)

    def copy(self, node: ast.expr, role: str) -> ast.expr:
        if (swap := self.swaps.pop(node, None)) is not None:
            self.note_copied(node)
            return verbatim(swap) if isinstance(swap, str) else self.copy(swap, role)
        if (parts := dotted_names(node)) and not self.has_swap(node):
            self.note_copied(node)
            return verbatim(self.variables.load(self.visit, parts, role))
        if self._needs_stand_in(node):
            return self.stand_in(node, role)
        self.choices.kept.add((self.visit.frame, self.visit.code.segment(node)))
        match node:
            case ast.Call():
                return copy_call(self, node, role)
            case ast.Attribute(value, attr):
                allowed = attr in self.variables.namespace.vocabulary.attributes
                if not (allowed or (unwraps(self, value) and self.variables.may_have(attr))):
                    return self.stand_in(node, role)
                return self.attribute(node)
            case ast.Subscript(value, index):
                return ast.Subscript(
                    self.copy(value, _container(index)), self.copy(index, "subscript"), ast.Load()
                )
            case ast.IfExp() if branch := self._branch(node):
                return self.copy(branch, role)
            case ast.NamedExpr(target, value):
                value = self.copy(value, role)
                return ast.NamedExpr(self.assign(target, UNKNOWN), value)  # type: ignore[arg-type]
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(node)
        if not isinstance(node, _PLAIN_SYNTAX):
            return self.stand_in(node, role)
        self.variables.copied.add(node)
        return self._with_copied_fields(node, role)

    def attribute(self, node: ast.Attribute) -> ast.expr:
        """For one whose name is known to be allowed."""
        self.variables.copied.add(node)
        value = self.copy(node.value, roles.of_receiver(node.attr) or "tensor")
        return ast.Attribute(value, node.attr, ast.Load())

    def has_swap(self, node: ast.expr) -> bool:
        return any(it in self.swaps for it in ast.walk(node))

    def note_copied(self, node: ast.expr) -> None:
        """The snippet has all of it, though its parts were not copied one by one."""
        self.variables.copied.update(ast.walk(node))

    def assign(self, node: ast.expr, known: Known) -> ast.expr:
        if parts := dotted_names(node):
            self.note_copied(node)
            return verbatim(self.variables.store(self.visit, parts, known))
        match node:
            case ast.Tuple(items) | ast.List(items):
                targets = [
                    self.assign(it, known.items.get(at, UNKNOWN)) for at, it in enumerate(items)
                ]
                return ast.Tuple(targets, ast.Store())
            case ast.Starred(value):
                return ast.Starred(self.assign(value, UNKNOWN), ast.Store())
            case ast.Subscript(value, index):
                role = "layers" if self.known(value).kind == "module" else _container(index)
                return ast.Subscript(
                    self.copy(value, role), self.copy(index, "subscript"), ast.Store()
                )
        raise NoSnippet(f"a snippet may not assign to `{self.visit.code.segment(node)}`")

    def on_trail(self, node: ast.expr) -> bool:
        return self.holds_stop_or_edit(node) or any(map(self.is_followed, ast.walk(node)))

    def _branch(self, node: ast.IfExp) -> ast.expr | None:
        """The one side of a choice that the trail takes, as it takes one side of an `if`."""
        sides = [
            name for name in ("body", "orelse") if self.holds_stop_or_edit(getattr(node, name))
        ]
        side = sides[0] if len(sides) == 1 and not self.holds_stop_or_edit(node.test) else None
        key = self.visit.frame, self.visit.code.segment(node.test)
        side = self.choices.branches.setdefault(key, side if self._original else None)
        return getattr(node, side) if side else None

    def is_followed(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Attribute):
            return ((), f".{node.attr}") in self.choices.followed
        if isinstance(node, ast.Name):
            return (binding.owner(self.visit, node.id), node.id) in self.choices.followed
        return False

    def holds_stop_or_edit(self, node: ast.expr) -> bool:
        span: Span = self.visit.code.span(node)
        return any(map(span.contains, self._stops_and_edits))

    def _needs_stand_in(self, node: ast.expr) -> bool:
        key = self.visit.frame, self.visit.code.segment(node)
        if key in self.choices.stood_in or key in self.choices.kept:
            return key not in self.choices.kept
        if isinstance(node, ast.Subscript) and not self.on_trail(node):
            # One item is easier to stand in for than the container that it comes from.
            of_field = isinstance(node.value, ast.Attribute) and node.value.attr in TENSOR_FIELDS
            of_call = isinstance(node.value, ast.Call) and not is_opaque(self, node.value)
            if not (of_field or of_call or self.known(node.value).kind in ("tensor", "array")):
                return True
        if not (self.choices.reduced and self._original and isinstance(node, _REDUCIBLE)):
            return False
        names = binding.names_in(node)
        variable = any(binding.import_target(self.visit, name) is None for name in names)
        return variable and not self.visit.is_whole_change and not self.on_trail(node)

    def stand_in(self, node: ast.expr, role: str) -> ast.expr:
        text = self.visit.code.segment(node)
        known = self.choices.stood_in.setdefault((self.visit.frame, text), self.value(node))
        if isinstance(node, ast.Compare):
            role = "mask"
        return verbatim(self.variables.stand_in(self.visit, text, role, known))

    def value(self, node: ast.expr) -> Known:
        """What the analysis found, or for an operator, what its operands imply."""
        known = self.known(node)
        if known != UNKNOWN:
            return known
        if isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare | ast.IfExp):
            operands = [
                self.value(it) for it in ast.iter_child_nodes(node) if isinstance(it, ast.expr)
            ]
            tensors = sorted(
                (it for it in operands if it.kind == "tensor"), key=lambda it: it.place == CPU
            )
            return Known("tensor", tensors[0].place) if tensors else UNKNOWN
        if isinstance(node, ast.Subscript):
            whole = self.value(node.value)
            key = node.slice.value if isinstance(node.slice, ast.Constant) else None
            item = whole.items.get(key) if isinstance(key, str | int) else None
            return item or whole.items.get("*", UNKNOWN)
        return UNKNOWN

    def _comprehension(
        self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
    ) -> ast.expr:
        outside = dict(self.variables.made)
        generators = []
        for loop in node.generators:
            source = self.copy(loop.iter, "tensors")
            target = self.assign(loop.target, UNKNOWN)
            generators.append(
                ast.comprehension(target, source, [self.copy(it, "bool") for it in loop.ifs], 0)
            )
        bare = copy.copy(node)
        bare.generators = []
        copied = self._with_copied_fields(bare, "any")
        copied.generators = generators  # type: ignore[attr-defined]
        self.variables.made = outside
        return copied

    def _with_copied_fields(self, node: ast.expr, role: str) -> ast.expr:
        copied = copy.copy(node)
        for name, value in ast.iter_fields(node):
            inner = _field_role(node, name, role)
            if isinstance(value, ast.expr):
                setattr(copied, name, self.copy(value, inner))
            elif isinstance(value, list):
                setattr(
                    copied,
                    name,
                    [self.copy(it, inner) if isinstance(it, ast.expr) else it for it in value],
                )
        return copied


def _field_role(node: ast.expr, name: str, role: str) -> str:
    match node:
        case ast.IfExp():
            return "bool" if name == "test" else role
        case ast.Slice() | ast.FormattedValue():
            return "int"
        case ast.Starred():
            return "tensors" if role == "tensor" else "shape"
        case ast.Tuple() | ast.List():
            return roles.of_item(role)
        case ast.BinOp(op=ast.MatMult()):
            return "tensor"
        case ast.BinOp(op=ast.BitAnd() | ast.BitOr()) | ast.UnaryOp(op=ast.Invert()):
            return "mask"
        case ast.BinOp() | ast.UnaryOp() | ast.Compare():
            return role if role in roles.NUMERIC or role == "shape" else "operand"
    return role


def _container(index: ast.expr) -> str:
    is_key = isinstance(index, ast.Constant) and isinstance(index.value, str)
    return "mapping" if is_key else "tensor"
