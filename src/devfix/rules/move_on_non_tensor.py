"""`.to` or `.cuda` is called on something that has no such method."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix.analysis.index.syntax import method_name
from devfix.data.edits import AssignResult, Edit, Replace, Wrap
from devfix.data.facts import MoveOnNonTensor
from devfix.data.findings import Finding, Fix
from devfix.data.known import Known
from devfix.planner.binding import is_assignable
from devfix.planner.syntax import (
    arguments_of,
    arguments_text,
    is_pure,
    is_whole_statement,
    library_name,
    loads_of,
    source_of,
)
from devfix.rules.support.kinds import for_every_kind
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import name_of
from devfix.rules.support.witness import failure

rule = Rule(__name__)

_ITEM_NAMES = ("item", "part")
_TYPES = {"sequence": "(list, tuple)", "mapping": "dict"}
_NEEDS_NO_BRACKETS = (ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.List)
_ADVICE = {
    "optimizer": "move the model instead",
    "loader": "move each batch in the loop",
    "array": "make a tensor of it with `torch.as_tensor` first",
}


def _moved(fact: MoveOnNonTensor, known: Known, text: str, depth: int = 0) -> str | None:
    """An expression for the value that `text` names, with every tensor in it moved."""
    call = fact.site.node
    assert isinstance(call, ast.Call)
    if known.kind in ("tensor", "module"):
        return f"{text}.{method_name(call)}({arguments_text(call)})"
    if known.kind not in ("sequence", "mapping") or depth == len(_ITEM_NAMES):
        return None
    item, held = _ITEM_NAMES[depth], list(known.items.values())
    options = {_moved(fact, each, item, depth + 1) for each in held}
    each = options.pop() if len(options) == 1 else None
    if each is None:
        kinds, is_tensor = {k.kind for k in held}, library_name(fact.site, "torch.is_tensor")
        if not is_tensor or not kinds & {"tensor", "unknown"} or kinds & {"sequence", "mapping"}:
            return None
        each = f"{_moved(fact, Known('tensor'), item)} if {is_tensor}({item}) else {item}"
    if known.kind == "mapping":
        return f"{{key: {each} for key, {item} in {text}.items()}}"
    loop = f"{each} for {item} in {text}"
    return f"tuple({loop})" if known.name == "tuple" else f"[{loop}]"


def _fix(fact: MoveOnNonTensor) -> Fix | None:
    site, call, node = fact.site, fact.site.node, fact.receiver.node
    if node is None or not isinstance(call, ast.Call) or not all(map(is_pure, call.args)):
        return None
    if any(loads_of(it, name) for it in arguments_of(call) for name in (*_ITEM_NAMES, "key")):
        return None  # a comprehension's variable would hide it
    text = (
        source_of(site, node)
        if isinstance(node, _NEEDS_NO_BRACKETS)
        else f"({source_of(site, node)})"
    )
    is_statement = is_whole_statement(site)
    if fact.receiver.known.kind == "optimizer":
        reload = Replace(site.span, f"{text}.load_state_dict({text}.state_dict())")
        title = "Reload the state, which brings it to the parameters"
        return Fix(title, (reload,), failure(fact)) if is_statement and is_pure(node) else None
    if fact.receiver.known.kind == "loader":
        return None
    if fact.receiver.known.kind == "array":
        convert = library_name(site, "torch.as_tensor")
        edit = Wrap(site.code.span(node), f"{convert}(__it__)")
        plain = Fix("Make a tensor of it", (edit,), failure(fact))
        return for_every_kind(site, node, "array", plain, None) if convert else None
    moved = _moved(fact, fact.receiver.known, text)
    if moved is None or (is_statement and not is_assignable(site, node)):
        return None
    edits: list[Edit] = [Replace(site.span, moved), *[AssignResult(site.span, text)] * is_statement]
    return _for_this_kind(fact, node, Fix("Move each item", tuple(edits), failure(fact)), moved)


def _for_this_kind(fact: MoveOnNonTensor, node: ast.expr, plain: Fix, moved: str) -> Fix:
    """The move works today for a tensor or a module, so whatever else can be here keeps it."""
    site, kind = fact.site, fact.receiver.known.kind
    either = None
    if kind in _TYPES and is_pure(node) and len(plain.edits) == 1:
        test = f"isinstance({source_of(site, node)}, {_TYPES[kind]})"
        edit = Replace(site.span, f"{moved} if {test} else {source_of(site, site.node)}")
        either = replace(plain, edits=(edit,))
    return for_every_kind(site, node, kind, plain, either)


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
        site.span,
        f"{name} is {kind}, which has no `.{method_name(site.node)}`",
        kind,
        fix=_fix(fact),
        advice=_ADVICE.get(known.kind, "move each item"),
    )
