"""Matches the arguments of calls with the parameters that receive them."""

from __future__ import annotations

import ast

from devfix.data.findings import Stop
from devfix.verify.source.visits import Function, Visit, expressions_at


def receiving_parameter(visit: Visit, following: Visit) -> str | None:
    """The parameter that receives the argument at the visit's last stop."""
    found = argument_at(visit, visit.stops[-1])
    callee = following.definitions[-1] if following.definitions else None
    if not found or not isinstance(callee, Function) or following.frame == visit.frame:
        return None
    positional = [it.arg for it in (*callee.args.posonlyargs, *callee.args.args)]
    if isinstance(found[0], str):
        return (
            found[0]
            if found[0] in (*positional, *(it.arg for it in callee.args.kwonlyargs))
            else None
        )
    positional = positional[1:] if positional[:1] in (["self"], ["cls"]) else positional
    return positional[found[0]] if found[0] < len(positional) else None


def argument_at(visit: Visit, stop: Stop) -> tuple[int | str, ast.expr] | None:
    """The position or keyword of the argument at a stop, and that argument in this version."""
    old = visit.version.old
    calls = [it for it in expressions_at(old, stop.span)[:-1] if isinstance(it, ast.Call)]
    if not calls:
        return None
    key = next(
        (key for key, it in arguments_by_key(calls[-1]).items() if old.span(it) == stop.span), None
    )
    call = expressions_at(visit.code, visit.version.forward(old.span(calls[-1])))[-1]
    slots = arguments_by_key(call) if isinstance(call, ast.Call) else {}
    return (key, slots[key]) if key is not None and key in slots else None


def arguments_by_key(call: ast.Call) -> dict[int | str, ast.expr]:
    slots: dict[int | str, ast.expr] = dict(enumerate(call.args))
    return slots | {it.arg: it.value for it in call.keywords if it.arg}


def argument_for(call: ast.Call, function: Function, name: str) -> ast.expr | None:
    """What a call gives for one of the function's parameters."""
    positional = [it.arg for it in (*function.args.posonlyargs, *function.args.args)]
    positional = positional[1:] if positional[:1] in (["self"], ["cls"]) else positional
    given = dict(zip(positional, call.args, strict=False))
    if any(isinstance(it, ast.Starred) for it in call.args):
        given = {}
    return given.get(name) or next((it.value for it in call.keywords if it.arg == name), None)
