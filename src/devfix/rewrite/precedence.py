"""How tightly expressions bind, which decides where a rewrite needs brackets. libcst adds none."""

from __future__ import annotations

import libcst as cst

_LOOSEST_FIRST: list[tuple[type[cst.CSTNode], ...]] = [
    (cst.Tuple, cst.GeneratorExp, cst.Yield, cst.NamedExpr),
    (cst.Lambda,),
    (cst.IfExp,),
    (cst.Or,),
    (cst.And,),
    (cst.Not,),
    (cst.Comparison,),
    (cst.BitOr,),
    (cst.BitXor,),
    (cst.BitAnd,),
    (cst.LeftShift, cst.RightShift),
    (cst.Add, cst.Subtract),
    (cst.Multiply, cst.MatrixMultiply, cst.Divide, cst.FloorDivide, cst.Modulo),
    (cst.Plus, cst.Minus, cst.BitInvert),
    (cst.Power,),
    (cst.Await, cst.Integer),  # `1.real` does not parse
]
_LEVEL = {kind: level for level, kinds in enumerate(_LOOSEST_FIRST) for kind in kinds}
ARGUMENT = _LEVEL[cst.Lambda]
ATOM = len(_LOOSEST_FIRST)


def precedence_of(node: cst.CSTNode) -> int:
    """How tightly the expression binds without its brackets."""
    return _LEVEL.get(type(getattr(node, "operator", node)), ATOM)


def required_precedence(parent: cst.CSTNode, child: cst.CSTNode) -> int:
    """How tightly an expression must bind to take the place of `child` without brackets."""
    match parent:
        case cst.Attribute() | cst.Subscript() | cst.Call() | cst.Await():
            return ATOM
        case cst.BinaryOperation(operator=cst.Power()):
            return _LEVEL[cst.Await] if child is parent.left else _LEVEL[cst.Minus]
        case cst.BinaryOperation():
            return precedence_of(parent) + (child is parent.right)
        case cst.UnaryOperation():
            return precedence_of(parent)
        case cst.BooleanOperation():
            return precedence_of(parent) + 1
        case cst.IfExp() if child is not parent.orelse:
            return _LEVEL[cst.Or]
        case cst.CompFor() | cst.CompIf():
            return _LEVEL[cst.Or]
        case cst.Comparison() | cst.ComparisonTarget():
            return _LEVEL[cst.BitOr]
        case cst.StarredElement() | cst.StarredDictElement():
            return _LEVEL[cst.BitOr]
        case cst.FormattedStringExpression():
            return _LEVEL[cst.IfExp]
    return ARGUMENT


def bracketed_if_needed(node: cst.BaseExpression, needed: int) -> cst.BaseExpression:
    return node if node.lpar or precedence_of(node) >= needed else bracketed(node)


def bracketed(node: cst.BaseExpression) -> cst.BaseExpression:
    return node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


def in_brackets_of(old: cst.BaseExpression, new: cst.BaseExpression) -> cst.BaseExpression:
    """`new`, inside the brackets that only group `old`."""
    own = isinstance(old, (cst.Tuple, cst.GeneratorExp))
    lpar, rpar = (old.lpar[:-1], old.rpar[1:]) if own else (old.lpar, old.rpar)
    return new.with_changes(lpar=[*lpar, *new.lpar], rpar=[*new.rpar, *rpar]) if lpar else new
