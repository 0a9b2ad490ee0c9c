"""float64, which MPS lacks: it stays on the CPU, or with `--unsafe-fixes` is float32 on MPS."""

from __future__ import annotations

import ast

from devfix.analysis.index.contents import words_of
from devfix.analysis.index.syntax import (
    COMPREHENSIONS,
    callee_name,
    keyword,
    last_name,
    parameters,
    receiver,
)
from devfix.data.edits import AppendCall, Replace, ReplaceMethod, SetKeyword
from devfix.libraries import portability, pytorch
from devfix.port.draft import Change
from devfix.port.naming import Namer
from devfix.port.outline import Outline
from devfix.port.uses import final_calls

NO_FLOAT64 = (
    "MPS has no float64, so a Mac uses its CPU; --unsafe-fixes makes this float32 on MPS alone"
)


def on_the_cpu(namer: Namer, outline: Outline, call: ast.Call) -> Change:
    """For a cast such as `hits.double()` that only gives a number, which can be made anywhere."""
    cast = receiver(call)
    if cast is None or namer.snapshot.mentions("distributed"):
        return ()
    is_cast = callee_name(call) in ("to", "type") and len(call.args) == 1 and not call.keywords
    if callee_name(call) != "double" and not (is_cast and _is_wide(outline, call.args[0])):
        return ()
    is_number = isinstance(cast, ast.Call) and _reduces(cast)
    is_number = is_number or all(it.rank == 0 for it in namer.snapshot.known(outline, call, cast))
    is_number = is_number or (
        bool(uses := final_calls(outline, call)) and all(map(_reduces, uses or ()))
    )
    return (AppendCall(outline.span(cast), "cpu"),) if is_number else ()


def cast_before_its_move(outline: Outline, call: ast.Call) -> Change:
    """For a move whose every use begins with one cast: made earlier, that changes no number."""
    moved = receiver(call) if callee_name(call) == "to" and len(call.args) == 1 else None
    if moved is None or keyword(call, "dtype"):
        return ()
    casts = {_cast_made_by(outline, it) for it in final_calls(outline, call) or ()}
    if len(casts) != 1 or (cast := casts.pop()) in (None, "double", callee_name(moved)):
        return ()
    return (AppendCall(outline.span(moved), str(cast)),)


def _cast_made_by(outline: Outline, call: ast.Call) -> str | None:
    """The method that does the same."""
    if not call.args and not call.keywords:
        return callee_name(call) if callee_name(call) in pytorch.CAST_METHODS else None
    is_cast = callee_name(call) in ("to", "type") and len(call.args) == 1
    dtype = outline.qualified(call.args[0]).removeprefix("torch.") if is_cast else None
    return next((it for it, made in pytorch.CAST_METHODS.items() if dtype in (it, made)), None)


def _reduces(call: ast.Call) -> bool:
    is_function = last_name(receiver(call)) == "torch"
    is_whole = not call.keywords and len(call.args) == is_function
    return callee_name(call) in portability.REDUCTIONS and is_whole


def narrowed(namer: Namer, outline: Outline, call: ast.Call) -> Change:
    """For a call that gives a float64 tensor on MPS."""
    if "mps" in words_of(call):
        return ()
    span = outline.span(call)
    torch, moved = namer.module(outline, "torch", call), receiver(call)
    given = [*call.args, *(it.value for it in call.keywords)]
    wide = [it for it in given if _is_wide(outline, it)]
    is_move = callee_name(call) == "to" and len(call.args) < 2
    is_converter = pytorch.FACTORIES.get(outline.callee(call)) == "data"
    is_cast = callee_name(call) == "double" and moved is not None
    if not (wide or is_cast or ((is_move or is_converter) and not keyword(call, "dtype"))):
        return ()
    on_mps = _on_mps(namer, outline, call, torch)
    if wide:
        narrow = f"{torch}.float32 if {on_mps} else"
        return tuple(Replace(outline.span(it), f"{narrow} {outline.text(it)}") for it in wide)
    if is_cast:
        return (ReplaceMethod(span, "to", f"{torch}.float32 if {on_mps} else {torch}.float64"),)
    if is_move and moved is not None and _may_hold_integers(outline, moved):
        on_mps += f" and {outline.text(moved)}.dtype == {torch}.float64"
    return (SetKeyword(span, "dtype", f"{torch}.float32 if {on_mps} else None"),)


def _is_wide(outline: Outline, node: ast.expr) -> bool:
    return outline.qualified(node) in portability.FLOAT64 or getattr(node, "id", "") == "float"


def _on_mps(namer: Namer, outline: Outline, call: ast.Call, torch: str) -> str:
    own = keyword(call, "device") or (
        call.args[0] if callee_name(call) == "to" and call.args else None
    )
    if own is None or _is_wide(outline, own):
        text, is_object, _ = namer.device(outline, call)
    else:
        text, is_object = outline.text(own), namer.own.is_object(outline, own)
    return f"{text if is_object else f'{torch}.device({text})'}.type == {outline.quoted('mps')}"


def _may_hold_integers(outline: Outline, moved: ast.expr) -> bool:
    """Whether one move serves a whole batch, or a helper's every caller."""
    if not isinstance(moved, (ast.Name, ast.Subscript)):
        return False
    function = outline.function(moved)
    if function and ast.unparse(moved) in (it.arg for it, _ in parameters(function)):
        return "parameters" not in words_of(function)
    return isinstance(moved, ast.Subscript) or any(
        isinstance(parent, COMPREHENSIONS) for _, parent in outline.lineage(moved)
    )
