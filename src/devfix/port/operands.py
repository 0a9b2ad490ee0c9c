"""A CPU operand for which the planner has no device at hand, where a port can name one."""

from __future__ import annotations

import ast

from devfix.analysis.index.syntax import callee_name, keyword
from devfix.data.edits import AppendCall
from devfix.data.findings import Finding
from devfix.libraries import pytorch
from devfix.port.draft import Change
from devfix.port.naming import Namer
from devfix.port.outline import Outline


def moved_at_its_use(namer: Namer, finding: Finding, is_tried: bool) -> Change:
    """Unless a run `is_tried` on the result, only what is plainly a new tensor is moved."""
    span = finding.operand
    outline = namer.snapshot.outlines.get(span.path) if span else None
    nodes = [it for it in outline.nodes if outline.span(it) == span] if outline else []
    operand = next((it for it in nodes if isinstance(it, ast.expr)), None)
    if outline is None or operand is None or _is_placed(operand):
        return ()
    is_new = outline.callee(operand) in pytorch.FACTORIES and not keyword(operand, "requires_grad")
    is_single = not isinstance(operand, (ast.List, ast.Tuple, ast.Starred, ast.ListComp))
    if not is_new and not (is_tried and is_single and not _is_written(outline, operand)):
        return ()
    return (AppendCall(outline.span(operand), "to", namer.device(outline, operand).text),)


def _is_placed(operand: ast.expr) -> bool:
    return callee_name(operand) in ("to", "cpu", "cuda") or bool(keyword(operand, "device"))


def _is_written(outline: Outline, operand: ast.expr) -> bool:
    """The write would go to a copy."""
    parent = outline.parents[operand]
    is_owner = getattr(parent, "value", None) is operand
    is_stored = isinstance(getattr(parent if is_owner else operand, "ctx", None), ast.Store)
    is_in_place = is_owner and getattr(parent, "attr", "").endswith("_")
    return is_stored or is_in_place or getattr(parent, "arg", None) == "out"
