"""An optimizer's state is made or restored on the CPU, and its model moves afterwards."""

from __future__ import annotations

import ast

from devfix.analysis.index.file import index_of
from devfix.analysis.index.syntax import is_main_guard, method_name
from devfix.data.edits import Edit, Insert, MoveStatement
from devfix.data.facts import StaleState
from devfix.data.findings import Finding, Fix, Related
from devfix.data.sites import Site
from devfix.planner.devices import device_at, name_in_scope
from devfix.planner.draws import is_initialised_after
from devfix.planner.syntax import statements_around
from devfix.rules.support.reordering import can_go_before
from devfix.rules.support.rule import Rule
from devfix.rules.support.witness import stop, witness

rule = Rule(__name__)

# A title, and the edit.
Plan = tuple[str, Edit]

_NEW_GROUPS = "reloading replaces the parameter groups, and a variable would keep an old one"


def _move_earlier(fact: StaleState) -> Plan | None:
    move = fact.move
    for restore in fact.restore.stack():
        if restore.activation == move.activation and (pair := can_go_before(move, restore)):
            statement, anchor = map(move.code.span, pair)
            return "Move the model before the state is loaded", MoveStatement(statement, anchor)
    return None


def _is_unconditional(move: Site, restore: Site) -> bool:
    shared = {holder for site in restore.stack() for holder in statements_around(site)}
    holders = (holder for site in move.stack() for holder in statements_around(site))
    return all(
        holder in shared or is_main_guard(holder) or not isinstance(holder, (ast.If, ast.Try))
        for holder in holders
    )


def _move_too(fact: StaleState) -> Plan | None:
    if not _is_unconditional(fact.move, fact.restore):
        return None
    for site in fact.restore.stack():
        model, device = name_in_scope(site, fact.module), device_at(site, fact.module.place)
        if model and device:
            code = f"{model}.to({device})"
            edit = Insert(site.code.span(site.statement), code)
            return f"Add `{code}` before the state is loaded", edit
    return None


def _reload(fact: StaleState) -> Plan | None:
    for site in fact.move.stack():
        name = name_in_scope(site, fact.optimizer)
        if name and isinstance(site.statement, (ast.Expr, ast.Assign)):
            reload = f"{name}.load_state_dict({name}.state_dict())"
            code = f"{reload}  # moves the state to the parameters"
            edit = Insert(site.code.span(site.statement), code, after=True)
            return "Reload the state after the move", edit
    return None


def _keeps_a_group(move: Site) -> bool:
    values = (it.value for site in move.stack() for it in index_of(site.code).whole.assignments)
    kept = (it.value if isinstance(it, ast.Subscript) else it for it in values)
    return any(isinstance(it, ast.Attribute) and it.attr == "param_groups" for it in kept)


def _fix(fact: StaleState) -> Fix | None:
    stepped_on_cpu = method_name(fact.restore.node) == "step"
    must_stay = fact.busy or stepped_on_cpu or is_initialised_after(fact.restore)
    early = None if must_stay else _move_earlier(fact) or _move_too(fact)
    plan = early or _reload(fact)
    if plan is None:
        return None
    restore, *callers = fact.restore.stack()
    stops = [*(stop("entered", site) for site in reversed(callers)), stop("restored", restore)]
    stops += [stop("moved", fact.move), *([stop("fails", fact.site)] * fact.stepped)]
    title, edit = plan
    risk = _NEW_GROUPS if not early and _keeps_a_group(fact.move) else None
    return Fix(title, (edit,), witness("resume", fact, stops), risk)


@rule.on(StaleState)
def _(fact: StaleState) -> Finding:
    related = [Related(fact.move.span, "moves the model"), Related(fact.site.span, "fails here")]
    return rule.finding(
        fact,
        fact.restore.span,
        "the optimizer's state is put on the CPU here, and stays there when the model moves",
        "before the model's move",
        related[: 1 + fact.stepped],
        _fix(fact),
        "move the model before this line",
    )
