"""Programs that run on old releases ask whether torch has MPS's functions. On a Mac it has."""

from __future__ import annotations

import ast

from devfix.analysis.devices.library_use import LibraryUse
from devfix.analysis.devices.run import Run
from devfix.analysis.python.values import TRUE, Const, Ref, Value, is_none
from devfix.libraries import pytorch


def _is_of_mps(value: Value) -> bool:
    return isinstance(value, Ref) and value.name in pytorch.MPS_NAMES


def looked_up(use: LibraryUse) -> Value | None:
    """What `getattr` or `hasattr` gives for one of them."""
    name = use.call.value(1)
    if use.function not in ("builtins.getattr", "builtins.hasattr") or not isinstance(name, Const):
        return None
    found = Ref(f"{use.subject.name}.{name.value}") if isinstance(use.subject, Ref) else TRUE
    return None if not _is_of_mps(found) else TRUE if use.name == "hasattr" else found


def tested(run: Run, node: ast.expr, value: Value) -> bool | None:
    match node:
        case ast.Compare(left, [ast.Is() | ast.IsNot() as op], [right]):
            is_known = _is_of_mps(run.seen(left)) and is_none(run.seen(right))
            return isinstance(op, ast.IsNot) if is_known else None
    return True if _is_of_mps(value) and not getattr(value, "site", None) else None
