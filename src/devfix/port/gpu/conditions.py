"""Which tests show that there is CUDA, and which code stands under one."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeGuard

from devfix.analysis import guesses
from devfix.analysis.index.contents import words_of
from devfix.analysis.index.syntax import callee_name, last_name
from devfix.libraries import portability, pytorch
from devfix.port.outline import Outline, gives_up, is_text
from devfix.port.settings import Binding, Settings, is_about_devices

_OPPOSITE: dict[type, type] = {
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
    ast.Lt: ast.GtE,
    ast.LtE: ast.Gt,
    ast.NotIn: ast.In,
}


class Sign(NamedTuple):
    """The part of a test that shows CUDA."""

    # It asks the machine; counts several GPUs; asks a tensor; compares a device; or reads a flag.
    kind: Literal["machine", "several", "tensor", "device", "flag"]
    node: ast.expr
    # What the part is where there is CUDA.
    holds: bool = True


class Branch(NamedTuple):
    """The code that runs if a test `holds`, and the code that runs if not."""

    holder: ast.If | ast.IfExp
    holds: bool
    own: list[ast.stmt] | list[ast.expr]
    other: list[ast.stmt] | list[ast.expr]


def branches(outline: Outline, node: ast.AST) -> Iterator[Branch]:
    if isinstance(node, ast.IfExp):
        yield Branch(node, True, [node.body], [node.orelse])
        yield Branch(node, False, [node.orelse], [node.body])
    elif isinstance(node, ast.If):
        block = outline.block(node)
        rest = block[block.index(node) + 1 :] if exits(node.body) and not node.orelse else []
        yield Branch(node, True, node.body, node.orelse or rest)
        yield Branch(node, False, node.orelse or rest, node.body)


def exits(block: list[ast.stmt]) -> bool:
    return isinstance(block[-1], (ast.Return, ast.Continue, ast.Break)) or gives_up(block)


def is_and(test: ast.expr) -> TypeGuard[ast.BoolOp]:
    return isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And)


def is_elif(outline: Outline, node: ast.stmt) -> bool:
    parent = outline.parents[node]
    is_last = isinstance(parent, ast.If) and parent.orelse == [node]
    return is_last and isinstance(parent, ast.If) and parent.col_offset == node.col_offset


def _is_a_device(node: ast.expr) -> bool:
    return any(map(is_about_devices, words_of(node)))


class Conditions:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._asked: set[str] = set()

    def signs(self, outline: Outline, test: ast.expr, holds: bool) -> list[Sign]:
        """The parts by which this outcome of a test shows CUDA; none if it does not."""
        match test:
            case ast.UnaryOp(ast.Not(), inner):
                return self.signs(outline, inner, not holds)
            case ast.BoolOp(op, values):
                each = [self.signs(outline, value, holds) for value in values]
                one_will_do = isinstance(op, ast.And) == holds
                return [it for some in each for it in some] if one_will_do or all(each) else []
            case ast.Compare(left, [op], [right]):
                return self._compared(outline, test, left, type(op), right, holds)
            case ast.IfExp(inner, ast.Constant(True), ast.Constant(False)):
                return self.signs(outline, inner, holds)
            case ast.Call(ast.Name("bool"), [inner]):
                return self.signs(outline, inner, holds)
        if not holds:
            return []
        if outline.callee(test) in (*pytorch.AVAILABILITY, portability.DEVICE_COUNT):
            return [Sign("machine", test)]
        match test:
            case ast.Call(ast.Attribute(text, "startswith"), [ast.Constant("cuda")]):
                return [Sign("device", test)] if _is_a_device(text) else []
        if isinstance(test, ast.Attribute) and test.attr == "is_cuda":
            owner = last_name(test.value)
            is_the_projects = any(
                it.is_attribute for it in self._settings.by_name.get("is_cuda", ())
            )
            is_setting = is_the_projects or guesses.SETTINGS_NAME.fullmatch(owner)
            if not is_setting and not self._is_type(owner):
                return [Sign("tensor", test)]
        return [Sign("flag", test)] if self._is_flag(outline, test) else []

    def _is_type(self, name: str) -> bool:
        values = (it.value for it in self._settings.by_name.get(name, ()))
        return any(not pytorch.LEGACY_TYPES.keys().isdisjoint(words_of(it)) for it in values)

    def _compared(
        self,
        outline: Outline,
        test: ast.expr,
        left: ast.expr,
        op: type,
        right: ast.expr,
        holds: bool,
    ) -> list[Sign]:
        meant = op if holds else _OPPOSITE.get(op)
        bound = right.value if isinstance(right, ast.Constant) else None
        if isinstance(bound, bool) and op in (ast.Eq, ast.Is):
            return self.signs(outline, left, holds == bound)
        if isinstance(bound, int) and self.counts_gpus(outline, left):
            least: dict[type, int] = {ast.Gt: bound + 1, ast.GtE: bound, ast.Eq: bound}
            least[ast.NotEq] = int(not bound)
            gpus = least.get(meant, 0) if meant else 0
            return [Sign("machine" if gpus == 1 else "several", test, holds)] if gpus > 0 else []
        is_inside = meant is ast.In and is_text(left, "cuda") and _is_a_device(right)
        is_object = outline.callee(right) == "torch.device"
        name = next(iter(getattr(right, "args", ())), None) if is_object else right
        is_equal = meant is ast.Eq and is_text(name, "cuda", "cuda:0") and _is_a_device(left)
        return [Sign("device", test, holds)] if is_inside or is_equal else []

    def counts_gpus(self, outline: Outline, node: ast.expr) -> bool:
        leaves = list(self._settings.leaves(outline, node))
        return all(callee_name(it) == "device_count" for it in leaves)

    def bindings(self, outline: Outline, flag: ast.expr) -> list[Binding]:
        """What decides a flag. An option counts only if nothing assigns to it afterwards."""
        every = self._settings.of(outline, flag)
        with_option = {it.outline for it in every if it.is_option}
        assigning = {it.outline for it in every if not it.is_option}
        # A script that assigns to its own option does nothing for another's.
        replaced = with_option if assigning - with_option else assigning
        return [it for it in every if not (it.is_option and it.outline in replaced)]

    def _is_flag(self, outline: Outline, node: ast.expr) -> bool:
        name = last_name(node)
        if not name or name in self._asked:
            return False
        self._asked.add(name)
        try:
            values = [it for it in self.bindings(outline, node) if last_name(it.value) != name]
            values = [it for it in values if getattr(it.value, "value", True) is not False]
            return bool(values) and all(map(self._needs_cuda_to_hold, values))
        finally:
            self._asked.discard(name)

    def _needs_cuda_to_hold(self, binding: Binding) -> bool:
        if getattr(binding.value, "value", None) is True:
            return self.is_guarded(binding.outline, binding.value)
        return bool(self.signs(binding.outline, binding.value, True))

    def is_pure(self, outline: Outline, test: ast.expr, depth: int = 0) -> bool:
        """Whether a test asks for CUDA and for nothing else."""
        while isinstance(test, ast.UnaryOp):
            test = test.operand
        if isinstance(test, ast.IfExp):
            return self.is_pure(outline, test.test, depth)
        signs = self.signs(outline, test, True) or self.signs(outline, test, False)
        if isinstance(test, ast.BoolOp) or len(signs) != 1 or depth > 3:
            return False
        if signs[0].kind != "flag":
            return signs[0].kind == "machine"
        bindings = self.bindings(outline, signs[0].node)
        return all(self.is_pure(it.outline, it.value, depth + 1) for it in bindings)

    def around(self, outline: Outline, node: ast.AST) -> Iterator[tuple[ast.expr, bool]]:
        """The tests on the way to a node, innermost first, each with its outcome."""
        for child, parent in outline.lineage(node):
            if isinstance(child, ast.stmt):
                block = outline.block(child)
                for earlier in block[: block.index(child)]:
                    if isinstance(earlier, ast.If) and not earlier.orelse:
                        is_exit = exits(earlier.body) and not gives_up(earlier.body)
                        yield from [(earlier.test, False)] if is_exit else []
            if isinstance(parent, (ast.If, ast.IfExp)) and child is not parent.test:
                body = parent.body if isinstance(parent, ast.If) else [parent.body]
                yield parent.test, child in body
            elif isinstance(parent, ast.BoolOp) and isinstance(child, ast.expr):
                for value in parent.values[: parent.values.index(child)]:
                    yield value, isinstance(parent.op, ast.And)

    def is_guarded(self, outline: Outline, node: ast.AST) -> bool:
        return any(self.signs(outline, *test) for test in self.around(outline, node))
