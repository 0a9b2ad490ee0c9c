"""Whether a decorator may register what it is given, so that it is called without being named."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from devfix.analysis.index.file import File, once_per_file
from devfix.analysis.index.syntax import DEFINITIONS, Definition
from devfix.libraries import pytorch

_ONLY_LOOK = frozenset({"wraps", "update_wrapper", "print"})


def may_be_registered(file: File, node: ast.AST, files: Sequence[File]) -> bool:
    """`files` are those in which a decorator of the project's may be defined."""
    for decorator in getattr(node, "decorator_list", ()):
        is_factory = isinstance(decorator, ast.Call)
        callee = decorator.func if is_factory else decorator
        name = file.original_name(callee)
        if name in pytorch.PLAIN_DECORATORS:
            continue
        homes = [each for each in files if name in each.functions]
        is_method = isinstance(callee, ast.Attribute) and not file.qualified(callee)
        if is_method or not homes:
            return True
        if not all(_only_wraps(home, home.functions[name], is_factory) for home in homes):
            return True
    return False


@once_per_file
def _only_wraps(file: File, outer: Definition, is_factory: bool) -> bool:
    """Whether the function, and each wrapper for it, is only called, looked at and returned."""
    inner = [it for it in ast.walk(outer) if isinstance(it, DEFINITIONS) and it is not outer]
    takers = [it for it in inner if it in outer.body] if is_factory else [outer]
    given = [each.arg for it in takers for each in (*it.args.posonlyargs, *it.args.args)[:1]]
    if not given or any(may_be_registered(file, it, ()) for it in inner):
        return False
    harmless: set[ast.expr | None] = set()
    for node in ast.walk(outer):
        if isinstance(node, ast.Call):
            harmless.add(node.func)
            harmless.update(node.args if file.original_name(node.func) in _ONLY_LOOK else ())
        elif isinstance(node, (ast.Attribute, ast.Return)):
            harmless.add(node.value)
    held = {*given, *(it.name for it in inner)}
    return all(it in harmless for it in ast.walk(outer) if getattr(it, "id", None) in held)
