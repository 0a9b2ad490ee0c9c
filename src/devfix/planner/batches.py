"""A batch is moved once, where it leaves its loader."""

from __future__ import annotations

import ast

from devfix.edits import Insert
from devfix.facts import PART_OF_BATCH, Clash, Site, Step
from devfix.known import UNKNOWN, Known
from devfix.planner.plans import Candidate
from devfix.planner.syntax import fresh_name, library_name


def move_batch(step: Step, clash: Clash, device: str) -> Candidate | None:
    site, node, statement = step.site, step.site.node, step.site.statement
    if not isinstance(node, ast.Name) or not isinstance(node.ctx, ast.Store):
        return None
    moved: str | None = f"{node.id}.to({device})"
    if step.detail == PART_OF_BATCH:
        # The loop's own site was noted before the variable had its value.
        later = next((it for it in clash.site.stack() if it.activation == site.activation), site)
        moved = _all_moved(later, node.id, later.view.scope().get(node.id, UNKNOWN), device)
    if moved is None:
        return None
    code = f"{node.id} = {moved}"
    if isinstance(statement, ast.For) and node in ast.walk(statement.target):
        return Candidate(f"Add `{code}`", Insert(site.code.span(statement.body[0]), code))
    if isinstance(statement, ast.Assign) and node in ast.walk(statement.targets[0]):
        return Candidate(f"Add `{code}`", Insert(site.code.span(statement), code, after=True))
    return None


def _all_moved(site: Site, name: str, batch: Known, device: str) -> str | None:
    """An expression for a batch of the same type, with each of its tensors moved."""
    if batch.name == "batch":
        return f"{name}.to({device})"
    parts = batch.items.values()
    if batch.others or not parts or any(part.kind == "unknown" or part.others for part in parts):
        return None  # a part that is not known may be a tensor that is needed where it is
    key, item = fresh_name("key", device, name), fresh_name("value", device, name)
    each = f"{item}.to({device})"
    if any(part.kind != "tensor" for part in parts) or "*" in batch.items:
        is_tensor = library_name(site, "torch.is_tensor")
        if is_tensor is None:
            return None
        each += f" if {is_tensor}({item}) else {item}"
    forms = {
        "dict": f"{{{key}: {each} for {key}, {item} in {name}.items()}}",
        "list": f"[{each} for {item} in {name}]",
        "tuple": f"tuple({each} for {item} in {name})",
    }
    return forms.get(batch.name or "")
