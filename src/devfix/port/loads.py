"""`torch.load` of a file that another kind of machine may have written."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis.index.contents import words_of
from devfix.analysis.index.syntax import callee_name, keyword, last_name
from devfix.data.edits import SetKeyword
from devfix.libraries import portability, pytorch
from devfix.port.draft import Change
from devfix.port.naming import Namer
from devfix.port.outline import Outline
from devfix.port.snapshot import Snapshot

# On the machine that wrote a file.
_MOST_GPUS = 16


def bare_loads(outline: Outline) -> Iterator[ast.Call]:
    for call in outline.calls:
        is_mapped = len(call.args) > 1 or keyword(call, "map_location") or keyword(call, None)
        is_spread = any(isinstance(it, ast.Starred) for it in call.args)
        if outline.callee(call) == "torch.load" and not is_mapped and not is_spread:
            yield call


def only_restores(snapshot: Snapshot, outline: Outline, load: ast.Call) -> bool:
    """Whether all of the value goes to `load_state_dict`, which copies it to where it belongs.

    A method of that name in the project may keep what it is given.
    """
    is_torchs = not any(map(snapshot.classes_with, pytorch.RESTORING_METHODS))
    return is_torchs and _is_only_restored(outline, load, 0)


def _is_only_restored(outline: Outline, node: ast.expr, depth: int) -> bool:
    parent = outline.parents[node]
    if isinstance(parent, ast.Subscript) and parent.value is node:
        is_a_count = last_name(parent).rpartition("_")[2] in portability.COUNTER_KEYS
        return is_a_count or _is_only_restored(outline, parent, depth)
    if isinstance(parent, ast.Assign) and isinstance(target := parent.targets[0], ast.Name):
        scope = outline.scope_of(target, target.id)
        reads = [
            it
            for it in ast.walk(scope)
            if isinstance(it, ast.Name) and it.id == target.id and isinstance(it.ctx, ast.Load)
        ]
        return (
            bool(reads)
            and depth < 2
            and all(_is_only_restored(outline, it, depth + 1) for it in reads)
        )
    is_restoring = isinstance(parent, ast.Call) and callee_name(parent) in pytorch.RESTORING_METHODS
    return is_restoring and "assign" not in words_of(parent)


def gives_a_model(outline: Outline, call: ast.Call) -> bool:
    statement = outline.statement(call)
    if not isinstance(statement, ast.Assign) or statement.value is not call:
        return False
    kept = ast.unparse(statement.targets[0])
    uses = {kept, *(f"{kept}.{it}" for it in ("eval", "train", "parameters"))}
    return any(ast.unparse(it.func) in uses for it in outline.calls)


def mapped_to(outline: Outline, call: ast.Call, location: str) -> Change:
    return (SetKeyword(outline.span(call), "map_location", location),)


def mapped(namer: Namer, outline: Outline, call: ast.Call) -> Change:
    """What a GPU wrote goes to the device, and what the CPU wrote stays there, as it does today."""
    if only_restores(namer.snapshot, outline, call):
        return mapped_to(outline, call, outline.quoted("cpu"))
    text = namer.device(outline, call).text
    is_shadowed = outline.binders(outline.scope_of(call, "str"), "str")
    device = f"f{outline.quoted(f'{{{text}}}')}" if is_shadowed else f"str({text})"
    if not namer.snapshot.names_other_gpus and not namer.snapshot.mentions("set_device"):
        return mapped_to(outline, call, f"{{{outline.quoted('cuda:0')}: {device}}}")
    every = f"{{f{outline.quoted('cuda:{index}')}: {device} for index in range({_MOST_GPUS})}}"
    return mapped_to(outline, call, namer.choice(outline, call).either("None", every))
