"""What a move could break without an error, or out of the analysis's sight."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis.index.memory import holders
from devfix.analysis.index.syntax import callee_name, receiver
from devfix.data.sites import Site
from devfix.planner.syntax import assigned_target
from devfix.planner.writes import relies_on_sharing
from devfix.port.cpu.conversions import leaving
from devfix.port.cpu.placing import Placing
from devfix.port.draft import Obstacle
from devfix.port.outline import Outline, ends, position

_SHARED = "a tensor and an array share memory that is written to, and on a GPU they would not"
_LENT = "a library gets the model, and may give it tensors that are on the CPU"


def shared_memory(placing: Placing) -> Iterator[Obstacle]:
    draft = placing.snapshot.draft
    for node, (conversion, *_) in leaving(placing).items():
        site = conversion.site
        is_view = receiver(site.node) is node and callee_name(site.node) == "numpy"
        if is_view and relies_on_sharing(site, node):
            yield draft.obstacle(site.span, _SHARED)
    for origin in placing.moving:
        site = origin.step.site
        is_view = origin.step.detail in ("torch.from_numpy", "torch.as_tensor")
        is_moved = site.code.path in placing.snapshot.outlines and not origin.is_data_work
        if is_view and is_moved and _is_written_through(placing.outline(site), site):
            yield draft.obstacle(site.span, _SHARED)


def _is_written_through(outline: Outline, site: Site) -> bool:
    """Whether one of an array and its tensor is written to, and the other is read afterwards."""
    data = next(iter(getattr(site.node, "args", ())), None)
    array, tensor = holders(data), holders(assigned_target(site))
    if not array or not tensor or array == tensor:
        return False
    loops = [it for _, it in outline.lineage(site.node) if isinstance(it, (ast.For, ast.While))]
    is_kept = any("." in name for name in tensor)
    scope = outline.owner(site.node) if is_kept else site.function
    nodes = [it for it in ast.walk(scope or outline.tree) if isinstance(it, ast.expr)]
    later = [it for it in nodes if is_kept or position(it) >= ends(site.statement)]
    for written, other in ((array, tensor), (tensor, array)):
        for write in (it for it in later if _is_written(outline, it) and holders(it) & written):
            inner = [it for _, it in outline.lineage(write) if isinstance(it, (ast.For, ast.While))]
            start = min(map(position, (write, *(it for it in inner if it not in loops))))
            reads = (it for it in later if isinstance(it, (ast.Name, ast.Attribute)))
            if any(
                ast.unparse(it) in other and (is_kept or position(it) > start) and it is not data
                for it in reads
            ):
                return True
    return False


def _is_written(outline: Outline, node: ast.expr) -> bool:
    parent = outline.parents[node]
    if isinstance(parent, ast.AugAssign):
        return parent.target is node
    if isinstance(parent, ast.Attribute) and isinstance(outline.parents[parent], ast.Call):
        is_in_place = parent.attr.endswith("_") and parent.attr != "requires_grad_"
        return is_in_place or parent.attr == "fill"
    return isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)


def lent_models(placing: Placing) -> Iterator[Obstacle]:
    for site in placing.ties.lent_models:
        yield placing.snapshot.draft.obstacle(site.span, _LENT)
