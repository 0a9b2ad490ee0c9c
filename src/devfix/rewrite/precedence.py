"""How tightly expressions bind, which decides where a rewrite needs brackets."""

from __future__ import annotations

import ast

from devfix.rewrite.sites import Site, read_expression

_LOOSEST_FIRST: list[tuple[type[ast.AST], ...]] = [
    (ast.Tuple, ast.Yield, ast.YieldFrom, ast.NamedExpr),
    (ast.Lambda,),
    (ast.IfExp,),
    (ast.Or,),
    (ast.And,),
    (ast.Not,),
    (ast.Compare,),
    (ast.BitOr,),
    (ast.BitXor,),
    (ast.BitAnd,),
    (ast.LShift, ast.RShift),
    (ast.Add, ast.Sub),
    (ast.Mult, ast.MatMult, ast.Div, ast.FloorDiv, ast.Mod),
    (ast.UAdd, ast.USub, ast.Invert),
    (ast.Pow,),
    (ast.Await,),
]
_LEVEL = {kind: level for level, kinds in enumerate(_LOOSEST_FIRST) for kind in kinds}
BARE = 0
ATOM = len(_LOOSEST_FIRST)


def binding(source: str) -> int:
    """How tightly the expression `source` binds, as it is written."""
    try:
        node = read_expression(f"_, {source}")
    except SyntaxError:
        read_expression(source)
        return BARE  # a `yield`, or a generator without its brackets
    assert isinstance(node, ast.Tuple)
    if len(node.elts) != 2 or source.rstrip().endswith(","):
        return BARE
    inner = node.elts[1]
    if inner.col_offset > len("(_, ") or inner.lineno > 1:
        return ATOM  # it starts inside brackets of its own
    if isinstance(inner, ast.Tuple):
        return ATOM
    return _level(inner)


def binding_of(site: Site) -> int:
    """How tightly the site's own text binds."""
    if isinstance(site.node, ast.Tuple):
        return binding(site.code.segment(site.node))
    return _level(site.node)


def required(parent: ast.AST, child: ast.AST) -> int:
    """How tightly an expression must bind to take the place of `child` without brackets."""
    match parent:
        case (
            ast.Attribute(value=first)
            | ast.Subscript(value=first)
            | ast.Call(func=first)
            | ast.Await(value=first)
        ) if child is first:
            return ATOM
        case ast.BinOp(op=ast.Pow()):
            return _LEVEL[ast.Await] if child is parent.left else _LEVEL[ast.USub]
        case ast.BinOp():
            return _level(parent) + (child is parent.right)
        case ast.UnaryOp():
            return _level(parent)
        case ast.BoolOp() | ast.Compare():
            return _level(parent) + 1
        case ast.IfExp() if child is not parent.orelse:
            return _LEVEL[ast.Or]
        case ast.comprehension():
            return _LEVEL[ast.Or]
        case ast.Starred():
            return _LEVEL[ast.BitOr]
        case ast.Dict() if None in parent.keys:
            return _LEVEL[ast.BitOr]  # what follows `**` must bind that tightly
        case ast.FormattedValue():
            return _LEVEL[ast.IfExp]
    for loop in getattr(parent, "generators", ()):
        if child is loop.iter or child in loop.ifs:
            return required(loop, child)
    return _LEVEL[ast.Lambda]


def _level(node: ast.AST) -> int:
    if isinstance(node, ast.Constant) and type(node.value) is int:
        return ATOM - 1  # `1.real` does not parse
    return _LEVEL.get(type(getattr(node, "op", node)), ATOM)
