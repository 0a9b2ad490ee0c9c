"""`torch.load` of a file that another kind of machine may have written."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis.index.syntax import callee_name, keyword, last_name
from devfix.data.edits import SetKeyword
from devfix.libraries import pytorch
from devfix.port.draft import Change
from devfix.port.naming import Namer
from devfix.port.outline import Outline


def bare_loads(outline: Outline) -> Iterator[ast.Call]:
    for call in outline.calls:
        is_mapped = len(call.args) > 1 or keyword(call, "map_location") or keyword(call, None)
        is_spread = any(isinstance(it, ast.Starred) for it in call.args)
        if outline.callee(call) == "torch.load" and not is_mapped and not is_spread:
            yield call


def only_restores(outline: Outline, node: ast.expr, depth: int = 0) -> bool:
    """Whether all of the value goes to `load_state_dict`, which copies it to where it belongs."""
    parent = outline.parents[node]
    if isinstance(parent, ast.Subscript) and parent.value is node:
        is_a_count = isinstance(parent.slice, ast.Constant) and any(
            word in str(parent.slice.value) for word in ("epoch", "step", "iter")
        )
        return is_a_count or only_restores(outline, parent, depth)
    if isinstance(parent, ast.Assign) and isinstance(target := parent.targets[0], ast.Name):
        scope = outline.scope_of(target, target.id)
        reads = [
            it
            for it in ast.walk(scope)
            if isinstance(it, ast.Name) and it.id == target.id and isinstance(it.ctx, ast.Load)
        ]
        return (
            bool(reads) and depth < 2 and all(only_restores(outline, it, depth + 1) for it in reads)
        )
    return callee_name(parent) in pytorch.RESTORING_METHODS and last_name(node) != "load_state_dict"


def gives_a_model(outline: Outline, call: ast.Call) -> bool:
    statement = outline.statement(call)
    if not isinstance(statement, ast.Assign) or statement.value is not call:
        return False
    kept = ast.unparse(statement.targets[0])
    uses = {kept, *(f"{kept}.{it}" for it in ("eval", "train", "parameters"))}
    return any(ast.unparse(it.func) in uses for it in outline.calls)


def mapped_to(outline: Outline, call: ast.Call, location: str) -> Change:
    return (SetKeyword(outline.span(call), "map_location", location),)


def mapped(namer: Namer, outline: Outline, call: ast.Call, from_any_gpu: bool) -> Change:
    """What a GPU wrote goes to the device, and what the CPU wrote stays there, as it does today."""
    if only_restores(outline, call):
        return mapped_to(outline, call, outline.quoted("cpu"))
    device = namer.device(outline, call).text
    if from_any_gpu:
        return mapped_to(outline, call, namer.choice(outline, call).either("None", device))
    return mapped_to(outline, call, f"{{{outline.quoted('cuda:0')}: str({device})}}")
