"""A dataset returns GPU tensors to a loader that has workers or pins memory."""

from __future__ import annotations

import ast

from devfix.edits import Edit, Insert, ReplaceMethod
from devfix.facts import LoaderGpu, Site
from devfix.findings import Finding, Fix, Related
from devfix.known import UNKNOWN
from devfix.rules.support.devices import device_at
from devfix.rules.support.rule import Rule, severity_for
from devfix.rules.support.syntax import arguments_text, method_name
from devfix.rules.witness import stop, witness

rule = Rule(__name__)


def _move_in_loop(target: Site, moves: tuple[Site, ...]) -> Edit | None:
    name, loop = target.node, target.statement
    place = moves[0].view.values().get(moves[0].node, UNKNOWN).place
    if not isinstance(name, ast.Name) or not isinstance(loop, ast.For):
        return None
    device = device_at(target, place, follow=False, stale=loop.target)
    if device is None or name not in ast.walk(loop.target):
        return None
    return Insert(target.code.span(loop.body[0]), f"{name.id} = {name.id}.to({device})")


def _is_plain_move_in_loader(move: Site, loader: Site) -> bool:
    call = move.node
    is_move = isinstance(call, ast.Call) and method_name(call) in ("to", "cuda")
    in_loader = any(site.node is loader.node for site in move.stack())
    return isinstance(call, ast.Call) and is_move and in_loader and "," not in arguments_text(call)


def _fix(fact: LoaderGpu) -> Fix | None:
    moves = tuple({move.node: move for move in fact.moves}.values())
    if not fact.targets or not all(_is_plain_move_in_loader(move, fact.site) for move in moves):
        return None
    targets = list({target.node: target for target in fact.targets}.values())
    inserts = [_move_in_loop(target, moves) for target in targets]
    if None in inserts:
        return None
    edits = (*(ReplaceMethod(move.span, None) for move in moves), *filter(None, inserts))
    stops = [*(stop("moved", move) for move in moves), *(stop("batch", t) for t in targets)]
    return Fix(
        "Return CPU samples, and move each batch in the loop",
        "safe",
        edits,
        witness("loader", fact, stops),
    )


@rule.on(LoaderGpu)
def _(fact: LoaderGpu) -> Finding:
    move = fact.moves[0]
    problem = (
        "forked workers cannot use CUDA"
        if fact.reason == "workers"
        else "only CPU tensors can be pinned"
    )
    return rule.finding(
        fact,
        severity_for(move.view.values().get(move.node, UNKNOWN).place),
        move.span,
        f"a loader's samples are put on the GPU, but {problem}",
        "on the GPU",
        [Related(fact.site.span, "makes the loader")],
        _fix(fact),
        "keep the samples on the CPU, and move each batch in the loop",
    )
