"""Copies the user's expressions into a snippet, with stand-ins for all that may not run."""

from __future__ import annotations

import ast
import copy
from dataclasses import dataclass, field
from typing import Literal

from devfix.code import Span
from devfix.known import CPU, UNKNOWN, Known
from devfix.verify import binding, roles
from devfix.verify.route import Frame, Unsliceable, Visit
from devfix.verify.standins import is_torch_layer
from devfix.verify.variables import Variables

CHECKPOINT = "checkpoint.pt"
_Callee = Literal["library", "method", "module", "foreign"]
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp)
_REDUCIBLE = (
    ast.Call,
    ast.BinOp,
    ast.Subscript,
    ast.Compare,
    ast.IfExp,
    ast.BoolOp,
    *_COMPREHENSIONS,
)
# The position of the file in the only calls that may have one.
_FILE_ARGUMENT = {"torch.load": 0, "torch.save": 1}
# The methods that assign to the attribute which their first argument names.
_REGISTERING = ("register_buffer", "register_parameter", "add_module")


@dataclass
class Trail:
    """What the before and after snippets must agree on, to stay comparable."""

    # Whether whole expressions beside the trail become stand-ins, or only their names.
    reduced: bool
    # The variables and attributes that the statements assign to or move.
    followed: set[tuple[Frame, str]] = field(default_factory=set)
    holes: dict[tuple[Frame, str], Known] = field(default_factory=dict)
    uses_checkpoint: bool = False
    stand_in_fails: bool = False


class Copier:
    """Copies expressions of one statement."""

    def __init__(self, visit: Visit, variables: Variables, trail: Trail, original: bool) -> None:
        self.visit = visit
        self._variables = variables
        self._trail = trail
        self._original = original
        self._focus = [*visit.edits, *(visit.version.forward(stop.span) for stop in visit.stops)]
        # Nodes to copy as something else: other nodes of the user's, or the snippet's own text.
        self.swaps: dict[ast.expr, ast.expr | str] = {}
        self.failing: ast.expr | None = None

    def source(self, node: ast.expr, role: str = "any") -> str:
        return ast.unparse(self.copy(node, role))

    def known(self, node: ast.expr) -> Known:
        return self.visit.known(self.visit.code.segment(node))

    def target(self, node: ast.expr) -> str | None:
        """The dotted name that an import gives the expression."""
        parts = binding.dotted(node)
        root = parts and binding.import_target(self.visit, parts[0])
        return ".".join([root, *parts[1:]]) if parts and root else None

    def copy(self, node: ast.expr, role: str) -> ast.expr:
        if (swap := self.swaps.pop(node, None)) is not None:
            return _text(swap) if isinstance(swap, str) else self.copy(swap, role)
        if parts := binding.dotted(node):
            return _text(self._variables.load(self.visit, parts, role))
        if self._is_hole(node):
            return self._hole(node, role)
        match node:
            case ast.Call():
                return self._call(node, role)
            case ast.Attribute(value, attr):
                if attr not in self._variables.cast.vocabulary.attributes:
                    return self._hole(node, role)
                return ast.Attribute(
                    self.copy(value, roles.of_receiver(attr) or "tensor"), attr, ast.Load()
                )
            case ast.Subscript(value, index):
                return ast.Subscript(
                    self.copy(value, _container(index)), self.copy(index, "subscript"), ast.Load()
                )
            case ast.NamedExpr(target, value):
                value = self.copy(value, role)
                return ast.NamedExpr(self.assign(target, UNKNOWN), value)  # type: ignore[arg-type]
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(node)
            case ast.Await() | ast.Yield() | ast.YieldFrom() | ast.Lambda():
                return self._hole(node, role)
        return self._with_copied_fields(node, role)

    def assign(self, node: ast.expr, known: Known) -> ast.expr:
        if parts := binding.dotted(node):
            return _text(self._variables.store(self.visit, parts, known))
        match node:
            case ast.Tuple(items) | ast.List(items):
                targets = [
                    self.assign(it, known.items.get(at, UNKNOWN)) for at, it in enumerate(items)
                ]
                return ast.Tuple(targets, ast.Store())
            case ast.Starred(value):
                return ast.Starred(self.assign(value, UNKNOWN), ast.Store())
            case ast.Subscript(value, index):
                return ast.Subscript(
                    self.copy(value, _container(index)), self.copy(index, "subscript"), ast.Store()
                )
        raise Unsliceable(f"a snippet may not assign to `{self.visit.code.segment(node)}`")

    def is_opaque(self, node: ast.expr) -> bool:
        """Whether it is a call that no snippet runs, with nothing of the trail in its arguments."""
        return (
            isinstance(node, ast.Call) and self._callee(node) == "foreign" and not self._leads(node)
        )

    def on_trail(self, node: ast.expr) -> bool:
        return self._has_focus(node) or any(map(self._is_followed, ast.walk(node)))

    def _is_followed(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Attribute):
            return ((), f".{node.attr}") in self._trail.followed
        if isinstance(node, ast.Name):
            return (binding.owner(self.visit, node.id), node.id) in self._trail.followed
        return False

    def _has_focus(self, node: ast.expr) -> bool:
        span: Span = self.visit.code.span(node)
        return any(map(span.contains, self._focus))

    def _is_hole(self, node: ast.expr) -> bool:
        key = self.visit.frame, self.visit.code.segment(node)
        if key in self._trail.holes:
            return True
        if isinstance(node, ast.Subscript) and not self.on_trail(node):
            # One item is easier to stand in for than the container that it comes from.
            of_field = (
                isinstance(node.value, ast.Attribute) and node.value.attr in roles.TENSOR_FIELDS
            )
            of_call = isinstance(node.value, ast.Call) and not self.is_opaque(node.value)
            if not (of_field or of_call or self.known(node.value).kind in ("tensor", "array")):
                return True
        if not (self._trail.reduced and self._original and isinstance(node, _REDUCIBLE)):
            return False
        names = binding.names_in(node)
        variable = any(binding.import_target(self.visit, name) is None for name in names)
        return variable and not self.visit.whole and not self.on_trail(node)

    def _hole(self, node: ast.expr, role: str) -> ast.expr:
        text = self.visit.code.segment(node)
        known = self._trail.holes.setdefault((self.visit.frame, text), self._value(node))
        if isinstance(node, ast.Compare):
            role = "mask"
        return _text(self._variables.hole(self.visit, text, role, known))

    def _value(self, node: ast.expr) -> Known:
        """What flow found, or for an operator, what its operands imply."""
        known = self.known(node)
        if known != UNKNOWN:
            return known
        if isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare | ast.IfExp):
            operands = [
                self._value(it) for it in ast.iter_child_nodes(node) if isinstance(it, ast.expr)
            ]
            tensors = sorted(
                (it for it in operands if it.kind == "tensor"), key=lambda it: it.place == CPU
            )
            return Known("tensor", tensors[0].place) if tensors else UNKNOWN
        if isinstance(node, ast.Subscript):
            whole = self._value(node.value)
            key = node.slice.value if isinstance(node.slice, ast.Constant) else None
            item = whole.items.get(key) if isinstance(key, str | int) else None
            return item or whole.items.get("*", UNKNOWN)
        return UNKNOWN

    def _callee(self, call: ast.Call) -> _Callee:
        function, vocabulary = call.func, self._variables.cast.vocabulary
        parts = binding.dotted(function)
        if parts and self._variables.library(self.visit, parts):
            return "library"
        if self.known(function).kind == "module" or (
            parts and self._variables.is_made(self.visit, parts)
        ):
            return "module"
        if isinstance(function, ast.Attribute):
            receiver = self.known(function.value)
            own = receiver.kind in ("module", "object") or parts == ["self", function.attr]
            if function.attr == "forward" and parts:
                return "module"
            if function.attr not in (vocabulary.module if own else vocabulary.attributes):
                return "foreign"
            of_import = receiver.kind in ("import", "function") or (
                receiver == UNKNOWN and self.target(function.value)
            )
            return "foreign" if of_import or ast.unparse(function.value) == "super()" else "method"
        return "foreign" if parts else "module"

    def _leads(self, call: ast.Call) -> bool:
        return call is self.failing or any(map(self._has_focus, _arguments(call)))

    def _call(self, call: ast.Call, role: str) -> ast.expr:
        if self.target(call.func) in _FILE_ARGUMENT and self._has_focus(call):
            return self._file_call(call)
        callee = self._callee(call)
        if callee in ("module", "foreign"):
            if self._leads(call) or (callee == "module" and self.on_trail(call)):
                return self._module_call(call)
            return self._hole(call, role)
        if parts := binding.dotted(call.func):
            function = _text(self._variables.load(self.visit, parts, "any", called=True))
        else:
            function = self._with_receiver(call.func)
        target = self.target(call.func) if callee == "library" else None
        name = target.rpartition(".")[2] if target else getattr(call.func, "attr", "")
        of_torch = (target or "").startswith(("torch.", "numpy."))
        of_math = (target or "").startswith("math.")
        arguments = [
            self.copy(it, "number" if of_math else roles.of_argument(name, at, of_torch))
            for at, it in enumerate(call.args)
        ]
        key = getattr(call.args[0], "value", None) if call.args else None
        if name in _REGISTERING and parts and isinstance(key, str) and key.isidentifier():
            self._variables.store(self.visit, [*parts[:-1], key], Known("unknown", CPU))
        return ast.Call(function, arguments, self._keywords(call.keywords))

    def _with_receiver(self, method: ast.expr) -> ast.expr:
        assert isinstance(method, ast.Attribute)
        role = roles.of_receiver(method.attr) or "tensor"
        return ast.Attribute(self.copy(method.value, role), method.attr, ast.Load())

    def _keywords(self, keywords: list[ast.keyword]) -> list[ast.keyword]:
        return [
            ast.keyword(it.arg, self.copy(it.value, roles.of_keyword(it.arg))) for it in keywords
        ]

    def _module_call(self, call: ast.Call) -> ast.expr:
        callee = call.func
        if isinstance(callee, ast.Attribute) and callee.attr == "forward":
            callee = callee.value
        known = self.known(callee)
        function = (
            self.copy(callee, "module")
            if known.kind != "function"
            else _text(
                self._variables.hole(self.visit, self.visit.code.segment(callee), "module", UNKNOWN)
            )
        )
        built_here = isinstance(callee, ast.Call) and self._callee(callee) == "library"
        made = (parts := binding.dotted(callee)) and self._variables.is_made(self.visit, parts)
        self._trail.stand_in_fails |= call is self.failing and not (built_here or made)
        if built_here or is_torch_layer(known):
            return ast.Call(
                function,
                [self.copy(it, "tensor") for it in call.args],
                self._keywords(call.keywords),
            )
        # What it does with its other arguments is not known, so it does not get them.
        given = _arguments(call)
        placed = [it for it in given if self._value(it).place not in (None, CPU)]
        strays = [it for it in given if self.on_trail(it) and it not in placed]
        arguments = [self.copy(it, "tensor") for it in strays or placed[:1] or given[:1]]
        return ast.Call(function, arguments, [])

    def _file_call(self, call: ast.Call) -> ast.expr:
        """`torch.load` or `torch.save`, on the snippet's own file in place of the user's."""
        target, parts = self.target(call.func), binding.dotted(call.func)
        assert target and parts
        at = _FILE_ARGUMENT[target]
        if any(isinstance(it, ast.Starred) for it in call.args):
            raise Unsliceable(f"the arguments of `{target}` are not spelt out")
        self._trail.uses_checkpoint |= target == "torch.load"
        arguments = [self.copy(it, "any") for it in call.args[:at]]
        arguments += [
            ast.Constant(CHECKPOINT),
            *(self.copy(it, "device") for it in call.args[at + 1 : 2]),
        ]
        keywords = [
            it for it in call.keywords if it.arg not in (None, "f", "pickle_module", "mmap")
        ]
        root = binding.import_target(self.visit, parts[0]) or ""
        function = ".".join([self._variables.spelling(self.visit, parts[0], root), *parts[1:]])
        return ast.Call(_text(function), arguments, self._keywords(keywords))

    def _comprehension(
        self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
    ) -> ast.expr:
        outside = dict(self._variables.made)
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
        self._variables.made = outside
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


def _arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords if keyword.arg)]


def _text(source: str) -> ast.expr:
    return ast.Name(source, ast.Load())
