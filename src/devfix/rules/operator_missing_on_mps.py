"""An operator has no kernel for MPS, and the program has not allowed the CPU to stand in."""

from __future__ import annotations

import ast
import sys

from devfix.analysis.index.syntax import IMPORTS, flatten
from devfix.cuda.mps.lacks import FALLBACK_VARIABLE
from devfix.data.edits import Insert
from devfix.data.facts import MissingOperator
from devfix.data.findings import Finding, Fix
from devfix.rules.support.rule import Rule
from devfix.rules.support.witness import stop, witness

rule = Rule(__name__)


def _may_load_torch(statement: ast.stmt) -> bool:
    """Whether it imports anything but the standard library."""
    for inner in flatten([statement]):
        if isinstance(inner, IMPORTS):
            is_from = isinstance(inner, ast.ImportFrom)
            names = (
                [getattr(inner, "module", "") or ""] if is_from else [n.name for n in inner.names]
            )
            if any(name.partition(".")[0] not in sys.stdlib_module_names for name in names):
                return True
    return False


def _imports_os(statement: ast.stmt) -> bool:
    names = statement.names if isinstance(statement, ast.Import) else ()
    return any(each.name == "os" and each.asname is None for each in names)


def _fix(fact: MissingOperator) -> Fix | None:
    """torch reads the variable when it is loaded, so the script sets it before any import can."""
    *_, outermost = fact.site.stack()
    body = outermost.code.tree.body
    first = next(filter(_may_load_torch, body), None)
    if outermost.function is not None or first is None:
        return None
    code = f'os.environ.setdefault("{FALLBACK_VARIABLE}", "1")'
    if not any(map(_imports_os, body[: body.index(first)])):
        code = f"import os\n{code}"
    proof = witness("startup", fact, [stop("fails", fact.site)])
    edit = Insert(outermost.code.span(first), code)
    return Fix(f"Set `{FALLBACK_VARIABLE}` before torch is imported", (edit,), proof)


@rule.on(MissingOperator)
def _(fact: MissingOperator) -> Finding:
    return rule.finding(
        fact,
        fact.site.span,
        f"MPS has no kernel for `aten::{fact.operator}`",
        "fails on a Mac",
        fix=_fix(fact),
        advice=f"give it CPU tensors, or set {FALLBACK_VARIABLE}=1 before torch is imported",
    )
