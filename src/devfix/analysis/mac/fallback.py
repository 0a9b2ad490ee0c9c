"""Whether a program lets the CPU stand in for the operators that MPS lacks."""

from __future__ import annotations

import ast

from devfix.analysis.index.file import File, once_per_file
from devfix.analysis.index.syntax import IMPORTS, flatten, imported_modules
from devfix.analysis.python.interpreter import Reading
from devfix.cuda.mps.lacks import FALLBACK_VARIABLE


def _imports_torch(statement: ast.stmt) -> bool:
    return any(
        name.partition(".")[0] == "torch"
        for inner in flatten([statement])
        if isinstance(inner, IMPORTS)
        for name in imported_modules(inner)
    )


@once_per_file
def _sets_in_time(file: File) -> bool:
    """torch reads the variable when it is loaded, so a file that imports it first is too late."""
    for statement in file.code.tree.body if file.mentions(FALLBACK_VARIABLE) else ():
        if FALLBACK_VARIABLE in file.contents(statement).words:
            return True
        if _imports_torch(statement):
            break
    return False


def may_fall_back(reading: Reading) -> bool:
    files = reading.program_files()
    return any(_sets_in_time(file) for file in (reading.file, *files))
