"""Whether a job runs on NCCL, going by the `init_process_group` call that starts it."""

from __future__ import annotations

import ast

from devfix.analysis.index.file import index_of
from devfix.analysis.index.syntax import callee_name, keyword, passed
from devfix.data.sites import Site
from devfix.planner.sources import written_as


def backend_of(start: Site) -> ast.expr | None:
    return passed(start.node, 0, "backend")


def is_always_nccl(start: Site | None) -> bool:
    """Whether no option and no machine gives the job a backend that takes CPU tensors."""
    given = backend_of(start) if start else None
    if start is None or given is None or index_of(start.code).mentions("gloo", "GLOO"):
        return False
    return getattr(written_as(start.at(given)), "value", None) == "nccl"


def is_nccl_on_gpus(start: Site) -> bool:
    given = backend_of(start)
    match given and written_as(start.at(given)):
        case ast.IfExp(test, ast.Constant("nccl")):
            return callee_name(test) == "is_available"
    return (given is None and not keyword(start.node, None)) or is_always_nccl(start)
