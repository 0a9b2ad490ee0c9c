"""Keeping a float64 tensor off MPS: by casting earlier, or else by giving up its precision."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis.index.syntax import COMPREHENSIONS, keyword, method_name, parameters, receiver
from devfix.cuda.mps.lacks import NARROWER
from devfix.data.edits import AppendCall, Edit, Replace, ReplaceMethod, SetKeyword, Wrap
from devfix.data.known import UNKNOWN
from devfix.data.sites import Site
from devfix.libraries import pytorch
from devfix.planner.syntax import arguments_of, arguments_text, is_pure, library_name

# A title, and the edits.
Plan = tuple[str, tuple[Edit, ...]]


def _imported(site: Site, node: ast.expr) -> str:
    known = site.view.values().get(node, UNKNOWN)
    return (known.kind == "import" and known.name) or ""


def _named_dtype(site: Site, node: ast.expr) -> str | None:
    """The dtype that an expression such as `torch.double` or `float` spells."""
    if isinstance(node, ast.Name) and node.id == "float":
        return "float64"
    name = _imported(site, node)
    if name not in pytorch.DTYPES:
        return None
    name = name.removeprefix("torch.")
    return pytorch.CASTS.get(name, name)


def _cast_by(site: Site, call: ast.Call) -> str | None:
    """The dtype that a call casts to, if it does nothing else."""
    method, arguments = method_name(call), arguments_of(call)
    if method in ("to", "type") and len(arguments) == 1:
        return _named_dtype(site, arguments[0])
    return None if arguments else pytorch.CAST_METHODS.get(method)


def _later_cast(site: Site) -> tuple[ast.Call, str] | None:
    """The cast that the result gets next, if no value is changed before it."""
    node: ast.expr = site.node
    for outer in reversed(site.code.enclosing(site.span)):
        if isinstance(outer, ast.Call) and receiver(outer) is node:
            if dtype := _cast_by(site, outer):
                return None if dtype in NARROWER else (outer, dtype)
            if method_name(outer) not in pytorch.REARRANGING_METHODS:
                return None
            node = outer
    return None


def _is_plain_move(site: Site) -> bool:
    """`x.to(device)`, which keeps the dtype."""
    call = site.node
    if not isinstance(call, ast.Call) or method_name(call) not in pytorch.MOVE_METHODS:
        return False
    names = {each.arg for each in call.keywords}
    places = len(call.args) + ("device" in names)
    is_cast = any(_named_dtype(site, it) or getattr(it, "attr", "") == "dtype" for it in call.args)
    return places <= 1 and names <= {"device", "non_blocking"} and not is_cast


def _takes_its_datas_dtype(site: Site) -> bool:
    call = site.node
    if not isinstance(call, ast.Call) or len(call.args) != 1:
        return False
    is_converter = pytorch.FACTORIES.get(_imported(site, call.func)) == "data"
    return is_converter and not keyword(call, "dtype") and not keyword(call, None)


def cast_first(site: Site) -> Plan | None:
    """The program narrows the tensor just after it arrives, so it may as well do so before."""
    if (found := _later_cast(site)) is None:
        return None
    cast, dtype = found
    drop = ReplaceMethod(site.code.span(cast), None)
    if _is_plain_move(site) and (moved := receiver(site.node)):
        early = AppendCall(site.code.span(moved), method_name(cast), arguments_text(cast))
        return "Cast it before it moves", (early, drop)
    spelt = library_name(site, f"torch.{dtype}")
    # Data goes to an integer by another way than a tensor does, and a leaf would be another.
    is_same = dtype == "float32" and not keyword(site.node, "requires_grad")
    if _takes_its_datas_dtype(site) and spelt and is_same:
        return f"Make it with `dtype={spelt}`", (SetKeyword(site.span, "dtype", spelt), drop)
    return None


def _takes_any_tensor(site: Site, moved: ast.expr) -> bool:
    """Whether this one move is likely to get integers too, as in a helper for whole batches."""
    around = site.code.enclosing(site.span)
    targets = [it.target for it in around if isinstance(it, ast.For)]
    targets += [g.target for it in around if isinstance(it, COMPREHENSIONS) for g in it.generators]
    looped = {it.id for target in targets for it in ast.walk(target) if isinstance(it, ast.Name)}
    given = {it.arg for it, _ in parameters(site.function)} if site.function else set()
    if isinstance(moved, ast.Subscript):
        return isinstance(moved.slice, ast.Name) and moved.slice.id in looped
    if not isinstance(moved, ast.Name):
        return False
    own_turn = any(isinstance(it, ast.For) and isinstance(it.target, ast.Tuple) for it in around)
    is_item = any(isinstance(it, COMPREHENSIONS) or _goes_through_items(it) for it in around)
    return moved.id in given or (moved.id in looped and (is_item or not own_turn))


def _goes_through_items(node: ast.AST) -> bool:
    return isinstance(node, ast.For) and method_name(node.iter) == "items"


def narrowings(site: Site, dtype: str) -> Iterator[Plan]:
    """Edits by which the call gives the nearest dtype that MPS has, best first."""
    call, narrow = site.node, NARROWER[dtype]
    casts = {it: name for name, it in pytorch.CASTS.items()}
    method, spelt = casts[narrow], library_name(site, f"torch.{narrow}")
    if method_name(call) == casts[dtype]:
        yield f"Cast it with `.{method}()`", (ReplaceMethod(site.span, method),)
    for argument in arguments_of(call):
        if spelt and _named_dtype(site, argument) == dtype:
            yield f"Use `{spelt}`", (Replace(site.code.span(argument), spelt),)
    if spelt and _takes_its_datas_dtype(site):
        yield f"Make it with `dtype={spelt}`", (SetKeyword(site.span, "dtype", spelt),)
    if not _is_plain_move(site) or (moved := receiver(call)) is None:
        return
    span, title = site.code.span(moved), f"Cast it with `.{method}()` before it moves"
    wide = library_name(site, f"torch.{dtype}")
    if method_name(moved) == casts[dtype]:
        yield title, (ReplaceMethod(span, method),)
    elif site.view.values().get(moved, UNKNOWN).kind == "module":
        yield title, (AppendCall(span, method),)  # which leaves its integers alone
    elif not _takes_any_tensor(site, moved):
        yield title, (AppendCall(span, method),)
    elif wide and is_pure(moved):
        text = ast.unparse(moved)
        yield title, (Wrap(span, f"__it__.{method}() if {text}.dtype == {wide} else {text}"),)
