"""Whether a tensor may have just one element. Values carry no sizes, so its expression tells."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from devfix.analysis.devices.run import Run
from devfix.analysis.devices.values import Opaque, Tensor, Weight
from devfix.analysis.index.syntax import last_name
from devfix.analysis.python.values import Argument, Const, Ref, Seq, is_number
from devfix.libraries import pytorch
from devfix.libraries import pytorch_operations as tables

# `all`; or `any` beneath an operation that takes the other dimensions away.
Enough = Callable[[Iterable[bool]], bool]

_SHRINKING = tables.REDUCTIONS | tables.EXTREMES
_KEEPING = {
    *tables.GIVEN_DATA,
    *tables.MIXING,
    *tables.SAME_RANK,
    *tables.RESHAPING,
    *tables.ANY_RANK,
    *tables.FILLING,
    *pytorch.CAST_METHODS,
    *pytorch.LEGACY_TYPES,
    *pytorch.MOVE_METHODS,
    *(name.removeprefix("torch.") for name in pytorch.LIKE_FACTORIES),
    "type",
    "type_as",
}


def may_hold_one(run: Run, argument: Argument) -> bool:
    """Whether the code shows a way. A size that depends on data is taken to be more than 1."""
    at = getattr(argument.value, "at", None)
    steps = at.trail.history() if at and at.trail else []
    # What other functions have done to it is known only from its trail.
    elsewhere = [step.site.node for step in steps if step.site.node not in run.frame.seen]
    nodes = filter(None, [argument.node, *elsewhere])
    return any(_SizeReader(run).holds_one(node, all) for node in nodes)


@dataclass
class _SizeReader:
    run: Run
    verdicts: dict[tuple[type, str, Enough], bool] = field(default_factory=dict)

    def holds_one(self, node: ast.expr, enough: Enough) -> bool:
        match node:
            case ast.Attribute(value, "data" | "T" | "values" | "indices"):
                return self.holds_one(value, enough)
            case ast.Name() | ast.Attribute():
                return self._is_assigned_one(node, enough)
            case ast.List([item]) | ast.Tuple([item]) | ast.UnaryOp(operand=item):
                return self._is_small(item, enough)
            case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]):
                return self._is_small(left, enough) and self._is_small(right, enough)
            case ast.IfExp(_, body, orelse):
                return self.holds_one(body, enough) or self.holds_one(orelse, enough)
            case ast.Subscript(value, index):
                parts = index.elts if isinstance(index, ast.Tuple) else [index]
                picks = sum(map(self._picks_one, parts))
                return self._shrinks_to_one(value, picks) or self._is_small(value, enough)
            case ast.Call():
                return self._gives_one(node, enough)
        return False

    def _is_small(self, node: ast.expr, enough: Enough) -> bool:
        """Whether an operand is a number, has no dimension, or holds one element."""
        value = self.run.seen(node)
        if isinstance(value, Opaque):
            is_sized = bool(value.rank and value.tensor_level())
        else:
            is_sized = (
                isinstance(value, Seq)
                or getattr(value, "is_sized", False)
                or bool(getattr(value, "rank", 0))
            )
        is_known = node in self.run.frame.seen or isinstance(node, (ast.Constant, ast.Name))
        return (is_known and not is_sized) or self.holds_one(node, enough)

    def _is_assigned_one(self, node: ast.Name | ast.Attribute, enough: Enough) -> bool:
        key = type(node), last_name(node), enough
        if key not in self.verdicts:
            self.verdicts[key] = False  # a name may be assigned from itself
            self.verdicts[key] = any(self.holds_one(each, enough) for each in self._assigned(node))
        return self.verdicts[key]

    def _assigned(self, node: ast.Name | ast.Attribute) -> Iterator[ast.expr]:
        file, function = self.run.frame.file, self.run.frame.function
        scope = file.whole
        if isinstance(node, ast.Name) and isinstance(function, ast.stmt):
            scope = file.contents(function) if node.id in file.assigned_in(function) else scope
        for statement in scope.assignments:
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            stored = (each for target in targets for each in getattr(target, "elts", [target]))
            is_stored = any(
                type(it) is type(node) and last_name(it) == last_name(node) for it in stored
            )
            if is_stored and statement.value and not isinstance(statement, ast.AugAssign):
                yield statement.value

    def _gives_one(self, call: ast.Call, enough: Enough) -> bool:
        name = last_name(call.func).removesuffix("_")
        keywords = {each.arg: each.value for each in call.keywords}
        receiver = call.func.value if isinstance(call.func, ast.Attribute) else None
        if receiver and self._is_library(receiver):
            receiver = None
        operands = [receiver, *call.args] if receiver else call.args
        lists = [each for each in call.args if isinstance(each, (ast.List, ast.Tuple))]
        if name in tables.GIVEN_SIZES or (name in pytorch.LEGACY_TYPES and self._counts(call.args)):
            size = keywords.get("size") or next(iter(lists), None)
            sizes = getattr(size, "elts", [size]) if size else call.args
            fixed = [each for each in sizes if not _is_constant(each, -1)]
            if len(fixed) < len(sizes) and not (receiver and self._is_small(receiver, enough)):
                return False
            return enough(map(self._is_one, fixed))
        if not operands:
            return False
        if name in tables.GIVEN_COUNT:
            position, keyword = tables.GIVEN_COUNT[name]
            count = operands[position] if position < len(operands) else keywords.get(keyword)
            return count is not None and self._is_one(count) and self._shrinks_to_one(operands[0])
        if name in _SHRINKING:
            dims = keywords.get("dim") or next(iter(operands[1:]), None)
            return not dims or self._shrinks_to_one(operands[0], len(getattr(dims, "elts", [dims])))
        if name in tables.GIVEN_DATA or name in pytorch.LEGACY_TYPES:
            operands = call.args[:1]
        elif name not in tables.MIXING:
            operands = operands[:1]
        is_kept = name in _KEEPING or f"{name}_" in _KEEPING
        return is_kept and all(self._is_small(each, enough) for each in operands)

    def _is_library(self, node: ast.expr) -> bool:
        if node in self.run.frame.seen:
            return isinstance(self.run.seen(node), Ref)
        return self.run.frame.file.qualified(node).partition(".")[0] in ("torch", "numpy")

    def _counts(self, arguments: list[ast.expr]) -> bool:
        return all(isinstance(it, ast.Constant) or is_number(self.run.seen(it)) for it in arguments)

    def _shrinks_to_one(self, source: ast.expr, dimensions: int = 1) -> bool:
        """Whether one element may be left once that many dimensions are cut down to one."""
        value = self.run.seen(source)
        rank = value.rank if isinstance(value, (Tensor, Weight)) else None
        return dimensions > 0 and ((rank or 0) <= dimensions or self.holds_one(source, any))

    def _picks_one(self, index: ast.expr) -> bool:
        match index:
            case ast.Slice(None | ast.Constant(0), ast.expr() as upper):
                return self._is_one(upper)
            case ast.Slice(ast.expr() as lower, None):
                return _is_constant(lower, -1)
            case ast.Slice(ast.Constant(int(lower)), ast.Constant(int(upper))):
                return upper - lower == 1
            case ast.Slice(_, ast.BinOp(left, ast.Add(), right)):
                return self._is_one(left) or self._is_one(right)
            case ast.Slice() | ast.Constant(None):
                return False
        return self._is_small(index, all)

    def _is_one(self, node: ast.expr) -> bool:
        value = self.run.seen(node)
        return _is_constant(node, 1) or (isinstance(value, Const) and value.value == 1)


def _is_constant(node: ast.expr, number: int) -> bool:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return _is_constant(node.operand, -number)
    return isinstance(node, ast.Constant) and node.value == number
