"""Moving a trainable tensor gives a copy, which is neither a parameter nor a leaf."""

from __future__ import annotations

import ast

from devfix.analysis.index.memory import holders
from devfix.analysis.index.syntax import method_name, receiver
from devfix.data.edits import AppendCall, Edit, ReplaceMethod
from devfix.data.facts import NonLeaf
from devfix.data.findings import Finding, Fix, Related
from devfix.data.known import UNKNOWN
from devfix.planner.syntax import arguments_text, assigned_target, is_only_read
from devfix.rules.support.rule import Rule
from devfix.rules.support.witness import stop, witness

rule = Rule(__name__)


def _edits(fact: NonLeaf) -> tuple[Edit, ...]:
    move, call = fact.move, fact.move.node
    leaf = receiver(call)
    if not isinstance(call, ast.Call) or leaf is None:
        return ()
    if not move.view.values().get(leaf, UNKNOWN).parameter:
        return AppendCall(move.span, "detach"), AppendCall(move.span, "requires_grad_")
    if not isinstance(leaf, ast.Call) or not leaf.args or isinstance(leaf.args[0], ast.Starred):
        return ()
    data = move.code.span(leaf.args[0])
    return ReplaceMethod(move.span, None), AppendCall(data, method_name(call), arguments_text(call))


def _risk(fact: NonLeaf) -> str | None:
    if fact.use == "attribute":
        return "the lost parameter starts to train, and to be saved"
    leaf = receiver(fact.move.node)
    if holders(leaf) and not (isinstance(leaf, ast.Name) and is_only_read(fact.move, leaf)):
        return "with no GPU the two are one tensor, and the original would get no more gradients"
    return None


@rule.on(NonLeaf)
def _(fact: NonLeaf) -> Finding:
    move, edits = fact.move, _edits(fact)
    target = assigned_target(move)
    fix = None
    if edits and target is not None:
        proof = witness("trained", fact, [stop("moved", move)], ast.unparse(target))
        title = "Move the data before it is made trainable"
        fix = Fix(title, edits, proof, _risk(fact), retrains=fact.use == "attribute")
    outcome = (
        "its module does not train or save it"
        if fact.use == "attribute"
        else "the optimizer refuses it"
    )
    return rule.finding(
        fact,
        move.span,
        f"on a GPU this is a copy of the trainable tensor, so {outcome}",
        "not a leaf",
        [Related(fact.site.span, "is given the copy")],
        fix,
        "move the data first, then wrap it in `nn.Parameter` or turn on gradients",
    )
