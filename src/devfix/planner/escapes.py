"""A value escapes into code that may keep it, write into it or know it by its identity."""

from __future__ import annotations

import ast
import builtins
import sys
from collections.abc import Iterator

from devfix import libraries
from devfix.analysis.index.file import File, index_of
from devfix.analysis.index.memory import holders
from devfix.analysis.index.syntax import callee_name, receiver
from devfix.data.known import UNKNOWN
from devfix.data.sites import Site
from devfix.libraries import pytorch, sharing
from devfix.planner.syntax import arguments_of


def _is_familiar(name: str) -> bool:
    package = name.partition(".")[0]
    return package in libraries.NEVER_READ or package in sys.stdlib_module_names


def imports_other_code(file: File) -> bool:
    """Whether it imports anything but torch, NumPy and the standard library."""
    return not all(map(_is_familiar, file.imports.values()))


def may_keep_arguments(site: Site, call: ast.Call) -> bool:
    """Whether a call in the site's function may do more with its arguments than read them."""
    file, name = index_of(site.code), callee_name(call)
    if _is_familiar(dotted := file.qualified(call.func)):
        return dotted.startswith(sharing.HOLDING)
    if isinstance(call.func, ast.Name) and hasattr(builtins, name) and name not in file.binders:
        return False
    if name in sharing.READING or name in sharing.VIEWS or name in sharing.COPYING:
        return False
    values = site.view.values()
    owner = values.get(receiver(call) or call.func, UNKNOWN)
    return values.get(call.func, UNKNOWN).kind != "module" and owner.kind not in ("tensor", "array")


def escaping_calls(site: Site, names: set[str]) -> Iterator[ast.Call]:
    """The calls of the site's function that may keep or change one of these variables."""
    for call in index_of(site.code).contents(site.function or site.code.tree).calls:
        if any(holders(it) & names for it in arguments_of(call)) and may_keep_arguments(site, call):
            yield call


def is_known_by_identity(site: Site, names: set[str]) -> bool:
    """Whether the site's function can tell one of these variables from a copy of it."""
    used = index_of(site.code).once(_identities, site.function or site.code.tree)
    return not names.isdisjoint(used)


def _identities(file: File, body: ast.AST) -> set[str]:
    dicts = {
        ast.unparse(target)
        for it in file.whole.assignments
        if isinstance(it.value, (ast.Dict, ast.DictComp)) or callee_name(it.value) in sharing.DICTS
        for target in getattr(it, "targets", None) or [getattr(it, "target", it)]
    }
    found: list[ast.expr | None] = []
    for node in ast.walk(body):
        match node:
            case ast.Call(ast.Name("id" | "hash"), keys) | ast.Set(keys):
                found += keys
            case ast.Attribute(ast.Name(name) as owner, field, ast.Store()):
                # A copy lacks an attribute that was put on the tensor.
                is_own = field in pytorch.TENSOR_ATTRIBUTES | pytorch.PLAIN_ATTRIBUTES
                found += [] if is_own or name == "self" else [owner]
            case ast.Dict():
                found += node.keys
            case ast.Subscript(owner, key) | ast.Call(ast.Attribute(owner, "get"), [key, *_]):
                found += [key] if ast.unparse(owner) in dicts else []
            case ast.Compare(key, [ast.In() | ast.NotIn()]):
                found.append(key)
            case ast.Compare(one, [ast.Is() | ast.IsNot()], [other]):
                found += [] if isinstance(other, ast.Constant) else [one, other]
    return {ast.unparse(it) for it in found if isinstance(it, (ast.Name, ast.Attribute))}
