"""Whether the rest of a project bears out what a fix takes for granted."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import cache

from devfix.analysis import guesses
from devfix.analysis.index.contents import gather
from devfix.analysis.index.file import File
from devfix.analysis.index.memory import memory_of
from devfix.analysis.index.project import Project, is_published
from devfix.analysis.index.syntax import callee_name, last_name, parameters
from devfix.data.findings import NoModuleCast, NoOtherStore, NoWriter, Proviso
from devfix.libraries import pytorch, sharing


class Provisos:
    def __init__(self, project: Project, root: str, list_files: Callable[[], Sequence[str]]):
        self._project, self._root, self._list_files = project, root, cache(list_files)
        self.holds = cache(self._holds)

    def _holds(self, proviso: Proviso) -> bool:
        asks, files = self._project.asks, self._list_files()
        if isinstance(proviso, NoWriter):
            name = proviso.name
            return not any(asks(it, _writes_to_an_argument, name, word=name) for it in files)
        if isinstance(proviso, NoOtherStore):
            name, unseen = proviso.name, (it for it in files if it not in proviso.seen)
            return not any(asks(it, _may_store_no_tensor, name, word=name) for it in unseen)
        has_outside_users = is_published(self._root, proviso.path)
        if isinstance(proviso, NoModuleCast):
            return not has_outside_users and not any(asks(it, _handles_buffers) for it in files)
        if has_outside_users and not proviso.name.startswith("_"):
            return False
        others = (it for it in files if it not in proviso.seen)
        return not any(asks(it, File.mentions, proviso.name, word=proviso.name) for it in others)


def _writes_to_an_argument(file: File, name: str) -> bool:
    for function in filter(None, (file.functions.get(name), *file.methods.get(name, ()))):
        memory = memory_of(function)
        given = {it.arg for it, _ in parameters(function)} - {"self"}
        if not memory.aliases(given).isdisjoint(memory.sure_writes):
            return True
    return False


def _may_store_no_tensor(file: File, attribute: str) -> bool:
    """In an object other than `self`, which is most often of another class."""
    for store in file.stores(attribute):
        if store.owner != "self" and getattr(store.value, "value", store) is not None:
            calls = gather(filter(None, [store.value])).calls
            if not any(file.qualified(it.func).startswith("torch.") for it in calls):
                return True
    return False


def _handles_buffers(file: File) -> bool:
    if file.mentions(*sharing.BUFFER_USERS):
        return True
    built = {
        last_name(target)
        for assignment in file.whole.assignments
        if isinstance(assignment, ast.Assign) and _is_built(assignment.value)
        for target in assignment.targets
    }
    walked = [it.args[0] for it in file.whole.calls if callee_name(it) == "vars" and it.args]
    walked += [it.value for it in file.whole.attribute_nodes if it.attr == "__dict__"]
    if any(it in built or guesses.MODULE_NAME.fullmatch(it) for it in map(last_name, walked)):
        return True  # a buffer is not in its module's `__dict__`
    has_dtype = any(file.qualified(it) in pytorch.DTYPES for it in file.whole.attribute_nodes)
    for call in (it for it in file.whole.calls if _is_cast(it, has_dtype)):
        receiver = getattr(call.func, "value", None)
        name = last_name(_start_of_chain(receiver))
        is_named = name == "self" or name in built or guesses.MODULE_NAME.fullmatch(name)
        # `.float()` is nearly always a tensor's; a cast to another precision may be anything's.
        is_unusual = callee_name(call) in sharing.PRECISION_CASTS and bool(name)
        if is_named or is_unusual or _is_built(receiver):
            return True
    return False


def _is_cast(call: ast.Call, has_dtype: bool) -> bool:
    name = callee_name(call)
    if name != "to":
        return name in sharing.PRECISION_CASTS or name in ("float", "type")
    if has_dtype and any(map(_may_be_dtype, call.args)):
        return True
    given = [*map(last_name, call.args), *(str(keyword.arg) for keyword in call.keywords)]
    return any(f"torch.{it}" in pytorch.DTYPES or guesses.DTYPE_NAME.fullmatch(it) for it in given)


def _may_be_dtype(node: ast.expr) -> bool:
    """A variable that is not named as a device is."""
    name = last_name(node)
    is_device = guesses.DEVICE_LIKE_NAME.fullmatch(name) or guesses.GPU_INDEX_NAME.fullmatch(name)
    return isinstance(node, (ast.Name, ast.Attribute, ast.Subscript)) and not is_device


def _start_of_chain(node: ast.AST | None) -> ast.AST | None:
    """`Net()` for `Net().to(device).eval()`."""
    while isinstance(node, ast.Call) and callee_name(node) in sharing.MODULE_CHAIN:
        node = getattr(node.func, "value", None)
    return node


def _is_built(node: ast.AST | None) -> bool:
    name = callee_name(_start_of_chain(node))
    return name[:1].isupper() and name not in sharing.VIEWS
