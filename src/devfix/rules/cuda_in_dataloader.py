"""A dataset returns GPU tensors to a loader that has workers or pins memory."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix.analysis.index.syntax import callee_name, keyword, method_name, passed
from devfix.data.edits import Edit, Insert, ReplaceMethod, SetKeyword
from devfix.data.facts import LoaderGpu
from devfix.data.findings import Finding, Fix, Related
from devfix.data.known import UNKNOWN
from devfix.data.sites import Site
from devfix.planner.callers import seen_callers_only
from devfix.planner.devices import device_at
from devfix.planner.syntax import arguments_text, loads_of
from devfix.rules.support.rule import Rule
from devfix.rules.support.witness import stop, witness

rule = Rule(__name__)


def _move_in_loop(target: Site, moves: tuple[Site, ...]) -> Edit | None:
    name, loop = target.node, target.statement
    place = moves[0].view.values().get(moves[0].node, UNKNOWN).place
    if not isinstance(name, ast.Name) or not isinstance(loop, ast.For):
        return None
    device = device_at(target, place, follow=False, stale=loop.target)
    if device is None or name not in ast.walk(loop.target):
        return None
    known = target.view.values().get(name, UNKNOWN)
    if known.kind == "mapping":
        keys = [key for key, item in known.items.items() if item.place and item.place.kind != "cpu"]
        moved = [f'{name.id}["{key}"]' for key in keys if str(key).isidentifier()]
        if len(moved) < len(keys):
            return None
    else:
        moved = [name.id]
    return Insert(
        target.code.span(loop.body[0]), "\n".join(f"{x} = {x}.to({device})" for x in moved)
    )


def _keep_on_cpu(move: Site, loader: Site) -> Edit | None:
    """Undo a move that serves only the loader's samples."""
    call = move.node
    holders = [node for node in move.code.enclosing(move.span) if isinstance(node, ast.Call)]
    in_dataset = any(
        ast.unparse(n.func).endswith("TensorDataset") and call in n.args for n in holders
    )
    if not isinstance(call, ast.Call) or not (
        in_dataset or any(s.node is loader.node for s in move.stack())
    ):
        return None
    if method_name(call) in ("to", "cuda"):
        return None if "," in arguments_text(call) else ReplaceMethod(move.span, None)
    return SetKeyword(move.span, "device", '"cpu"') if keyword(call, "device") else None


def _fix(fact: LoaderGpu) -> Fix | None:
    moves = tuple({move.node: move for move in fact.moves}.values())
    undone = [_keep_on_cpu(move, fact.site) for move in moves]
    if not fact.targets or None in undone:
        return None
    targets = list({target.node: target for target in fact.targets}.values())
    inserts = [_move_in_loop(target, moves) for target in targets]
    if None in inserts:
        return None
    edits = tuple(filter(None, (*undone, *inserts)))
    stops = [*(stop("moved", move) for move in moves), *(stop("batch", t) for t in targets)]
    title = "Return CPU samples, and move each batch in the loop"
    fix = Fix(title, edits, witness("loader", fact, stops))
    risky = replace(fix, risk="other code reads the dataset, and gets its samples on the GPU today")
    if _has_other_readers(fact.site):
        return risky
    provisos = tuple(proviso for move in moves for proviso in seen_callers_only(move))
    return replace(fix, provisos=provisos, otherwise=risky)


def _has_other_readers(loader: Site) -> bool:
    """Whether the dataset's variable goes anywhere that the analysis may not follow."""
    dataset = passed(loader.node, 0, "dataset")
    body = loader.function or loader.code.tree
    nodes = list(ast.walk(body))
    harmless = {
        given
        for call in nodes
        if isinstance(call, ast.Call) and callee_name(call) in ("DataLoader", "len")
        for given in (*call.args, keyword(call, "dataset"))
    }
    # The analysis follows an item, so a later pass moves it or this fix is withdrawn.
    harmless |= {node.value for node in nodes if isinstance(node, ast.Subscript)}
    return not harmless.issuperset(loads_of(body, getattr(dataset, "id", None)))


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
        move.span,
        f"a loader's samples are put on the GPU, but {problem}",
        "on the GPU",
        [Related(fact.site.span, "makes the loader")],
        _fix(fact),
        "keep the samples on the CPU, and move each batch in the loop",
    )
