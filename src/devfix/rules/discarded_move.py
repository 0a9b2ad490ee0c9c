"""A tensor's `.to()` or `.cuda()` returns a copy, and the copy is thrown away."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis.index.syntax import keyword, method_name, receiver
from devfix.data.edits import AssignResult
from devfix.data.facts import Clash, DroppedMove, NeedsCpu, history, moved_variable
from devfix.data.findings import Finding, Fix, Related, Witness
from devfix.data.grades import grade
from devfix.data.known import CPU, UNKNOWN
from devfix.data.sites import Site, Step
from devfix.libraries.pytorch import MOVE_METHODS
from devfix.planner.binding import is_assignable
from devfix.planner.control_flow import is_avoidable
from devfix.planner.draws import changes_draws
from devfix.planner.operands import at_use
from devfix.planner.plans import Candidate
from devfix.planner.sharing import breaks_sharing
from devfix.planner.syntax import quoted, source_of
from devfix.rules.support.placing import planned
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import Stray, dropped_move_home, is_dropped_move_away
from devfix.rules.support.witness import failure, stop, witness

rule = Rule(__name__)

_ADVICE = "keep the result: `.to` and `.cuda` change a module in place, but copy a tensor"
_CASTS = "the cast takes effect too, on every machine"
_WORKS_WITHOUT = "a run that works with the tensor on the CPU would find it on the GPU"
_WORKS_ON_GPU = "a run that works with the tensor on the GPU would find it on the CPU"


def _assign(site: Site, risk: str | None) -> Candidate | None:
    # `x.to(d), y.to(d)` is one statement, and is assigned as a whole.
    whole = getattr(site.statement, "value", site.node)
    moves = whole.elts if isinstance(whole, ast.Tuple) else [whole]
    targets = [moved_variable(move) for move in moves if method_name(move) in MOVE_METHODS]
    if len(targets) < len(moves) or not all(is_assignable(site, node) for node in targets):
        return None
    name = ", ".join(source_of(site, node) for node in targets)
    edit = AssignResult(site.code.span(site.statement), name)
    return Candidate(f"Assign the result to `{name}`", edit, risk)


def _assigning(site: Site, risk: str | None, proof: Witness) -> Fix | None:
    candidate = _assign(site, risk)
    return Fix(candidate.title, (candidate.edit,), proof, risk) if candidate else None


def _risk(step: Step, clash: Clash) -> str | None:
    site, wanted = step.site, clash.partner.known.place
    sent_to = site.view.values().get(site.node, UNKNOWN).place
    if wanted and wanted.kind == "caller" and not (sent_to and sent_to.source == wanted.source):
        return _WORKS_WITHOUT
    if breaks_sharing(step, clash, site.node):
        return "other code may hold the tensor or its memory, and would not get the copy"
    if changes_draws(step, clash) or (step.pinned and is_avoidable(step, clash)):
        return _WORKS_WITHOUT
    return None


def _plan(clash: Clash) -> Iterator[Candidate]:
    step = next(filter(is_dropped_move_away, reversed(history(clash))))
    if _casts(step):
        yield from filter(None, [_assign(step.site, _CASTS)])
    elif candidate := _assign(step.site, _risk(step, clash)):
        yield candidate
        yield from at_use(clash) if candidate.risk != _WORKS_WITHOUT else ()


def _name(site: Site) -> str:
    return quoted(site.code, moved_variable(site.node), "the tensor")


def _casts(step: Step) -> bool:
    call = step.site.node
    cast_first = moved_variable(call) is not receiver(call)
    return cast_first or keyword(call, "dtype") is not None or len(getattr(call, "args", ())) > 1


@rule.on_stray(order=10)
def _(stray: Stray) -> Finding | None:
    step = stray.cause
    if step is None or not is_dropped_move_away(step):
        return None
    fix = planned(stray, _plan, casts=_casts(step))
    message = f"{_name(step.site)} is still on the CPU when it meets {stray.partner}"
    return rule.stray_finding(stray, message, "the result is discarded", fix, _ADVICE)


@rule.on(NeedsCpu)
def _(fact: NeedsCpu) -> Finding | None:
    step = dropped_move_home(fact)
    if step is None:
        return None
    risk = _WORKS_ON_GPU if is_avoidable(step, fact) else None
    return rule.finding(
        fact,
        step.site.span,
        f"{_name(step.site)} is still on the GPU when `{fact.name}` needs it on the CPU",
        "the result is discarded",
        [Related(fact.site.span, "fails here")],
        _assigning(step.site, risk, failure(fact, stop("dropped", step.site))),
        _ADVICE,
    )


@rule.on(DroppedMove)
def _(fact: DroppedMove) -> Finding | None:
    site = fact.site
    # A bare `.cpu()` is a way to wait for the GPU.
    if fact.target == CPU or not is_dropped_move_away(fact.step):
        return None
    subject = source_of(site, moved_variable(site.node))
    stops = [stop("dropped", site)]
    proof = witness("placed", fact, stops, subject, changes=["dtype"] if fact.changes_dtype else [])
    is_possible = grade(fact.basis) == "possible"
    risk = _CASTS if fact.changes_dtype else _WORKS_WITHOUT
    return rule.finding(
        fact,
        site.span,
        f"this statement has no effect: {_name(site)} is a tensor, which is not changed in place",
        "the result is discarded",
        fix=_assigning(site, risk, proof) if fact.read or is_possible else None,
        advice=_ADVICE,
    )
