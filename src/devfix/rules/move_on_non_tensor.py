"""`.to` or `.cuda` is called on something that has no such method."""

from __future__ import annotations

import ast

from devfix.edits import AssignResult, Edit, Replace, Wrap
from devfix.facts import MoveOnNonTensor
from devfix.findings import Finding, Fix
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import name_of
from devfix.rules.support.syntax import (
    arguments_text,
    is_pure,
    library_name,
    method_name,
    source_of,
)
from devfix.rules.witness import failure

rule = Rule(__name__)


def _each_item(fact: MoveOnNonTensor, call: ast.Call, text: str) -> str | None:
    known = fact.receiver.known
    kinds = {item.kind for item in known.items.values()}
    moved = f"item.{method_name(call)}({arguments_text(call)})"
    if not kinds <= {"tensor", "module"}:
        is_tensor = library_name(fact.site, "torch.is_tensor")
        if (
            is_tensor is None
            or not kinds & {"tensor", "unknown"}
            or kinds & {"sequence", "mapping"}
        ):
            return None
        moved = f"{moved} if {is_tensor}(item) else item"
    if known.kind == "mapping":
        return f"{{key: {moved} for key, item in {text}.items()}}"
    return (
        f"tuple({moved} for item in {text})"
        if known.name == "tuple"
        else f"[{moved} for item in {text}]"
    )


def _fix(fact: MoveOnNonTensor) -> Fix | None:
    site, call, node = fact.site, fact.site.node, fact.receiver.node
    if node is None or not isinstance(call, ast.Call) or not all(map(is_pure, call.args)):
        return None
    if any(getattr(inner, "id", "") in ("item", "key") for a in call.args for inner in ast.walk(a)):
        return None
    text = source_of(site, node)
    text = (
        text
        if isinstance(node, (ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.List))
        else f"({text})"
    )
    is_statement = isinstance(site.statement, ast.Expr) and site.statement.value is call
    if fact.receiver.known.kind == "optimizer":
        reload = Replace(site.span, f"{text}.load_state_dict({text}.state_dict())")
        title = "Reload the state, which brings it to the parameters"
        return (
            Fix(title, "safe", (reload,), failure(fact)) if is_statement and is_pure(node) else None
        )
    if fact.receiver.known.kind == "loader":
        return None
    if fact.receiver.known.kind == "array":
        convert = library_name(site, "torch.as_tensor")
        edit = Wrap(site.code.span(node), f"{convert}(__it__)")
        return Fix("Make a tensor of it", "safe", (edit,), failure(fact)) if convert else None
    moved = _each_item(fact, call, text)
    if moved is None or (is_statement and not isinstance(node, ast.Name)):
        return None
    edits: list[Edit] = [
        Replace(site.span, moved),
        *([AssignResult(site.span, text)] * is_statement),
    ]
    return Fix("Move each item", "safe", tuple(edits), failure(fact))


@rule.on(MoveOnNonTensor)
def _(fact: MoveOnNonTensor) -> Finding:
    known, site = fact.receiver.known, fact.site
    kind = (
        f"an {known.kind}"
        if known.kind in ("optimizer", "array")
        else f"a {known.name or known.kind}"
    )
    name = name_of(site, fact.receiver, "this")
    return rule.finding(
        fact,
        "error",
        site.span,
        f"{name} is {kind}, which has no `.{method_name(site.node)}`",
        kind,
        fix=_fix(fact),
        advice="move the model instead" if known.kind == "optimizer" else "move each item",
    )
