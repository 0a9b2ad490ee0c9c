"""Whether the code around a statement cannot run without a GPU."""

from __future__ import annotations

import ast

from devfix.analysis.index.syntax import blocks, callee_name
from devfix.verify.source.flow import enclosing_blocks
from devfix.verify.source.visits import Visit

_CHOICES = (ast.IfExp, ast.BoolOp, ast.Lambda)


def needs_gpu(visit: Visit) -> bool:
    """Whether every run of the statement also runs one that was there and names the GPU."""
    version = visit.version
    for _, block, at in enclosing_blocks(visit):
        for position, statement in enumerate(block):
            span = visit.code.span(statement)
            is_old = statement not in version.whole_statements and not any(
                map(span.contains, version.edited)
            )
            is_simple = not hasattr(statement, "body") and not any(blocks(statement))
            if is_old and is_simple and _names_gpu(statement):
                return True
            if position >= at and any(map(_may_leave, ast.walk(statement))):
                break
    return False


def _may_leave(node: ast.AST) -> bool:
    is_jump = isinstance(node, ast.Return | ast.Raise | ast.Break | ast.Continue)
    return is_jump or callee_name(node) == "exit"


def _names_gpu(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        given = [it.value for it in node.keywords if it.arg == "device"]
        given += node.args[:1] if callee_name(node) == "to" else []
        spelt = [it.value for it in given if isinstance(it, ast.Constant)]
        given_backend = [*node.args[:1], *(it.value for it in node.keywords if it.arg == "backend")]
        if any(getattr(it, "value", None) == "nccl" for it in given_backend):
            return True
        if callee_name(node) == "cuda" or any(str(it).startswith("cuda") for it in spelt):
            return True
    return not isinstance(node, _CHOICES) and any(map(_names_gpu, ast.iter_child_nodes(node)))
