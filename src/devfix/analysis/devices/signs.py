"""What a piece of code shows about devices before it is interpreted. All is asked of the index."""

from __future__ import annotations

import ast
import sys

from devfix import libraries
from devfix.analysis import guesses
from devfix.analysis.index.contents import Contents, gather
from devfix.analysis.index.file import File, once_per_file
from devfix.analysis.index.syntax import (
    DECLARATIONS,
    IMPORTS,
    FunctionNode,
    imported_modules,
    is_main_guard,
    last_name,
)
from devfix.libraries import accelerate, distributed, portability, pytorch, stdlib, transformers

_DRIVING_NAMES = ("cuda", "device", "to", "load_state_dict", "DataParallel")
_GPU_ONLY = tuple(f"{name}." for name in portability.GPU_ONLY_PACKAGES)
_WEIGHTS = pytorch.WEIGHTED_LAYERS | {pytorch.NN + "Parameter"}


def has_move(contents: Contents) -> bool:
    return "to" in contents.attributes or "cuda" in contents.attributes


def handles_devices(contents: Contents) -> bool:
    return has_move(contents) or any(map(guesses.PLACES.is_in, contents.words))


@once_per_file
def minds_devices(file: File) -> bool:
    """Whether it reads the device of something other than torch or a program's settings."""
    return file.may_mention("device") and any(
        node.attr == "device"
        and file.qualified(node.value) != "torch"
        and (
            (owner := last_name(node.value)) == "self" or not guesses.SETTINGS_NAME.fullmatch(owner)
        )
        for node in file.whole.attribute_nodes
    )


def _is_device_setting(node: ast.Attribute) -> bool:
    owner = last_name(node.value)
    return (
        guesses.PLACES.is_in(node.attr)
        and node.attr != "cpu"
        and owner != "self"
        and bool(guesses.SETTINGS_NAME.fullmatch(owner))
    )


@once_per_file
def uses_gpu(file: File) -> bool:
    """Whether anything in the file could send work to a GPU."""
    if file.imports_any(*libraries.batch_movers()) or file.mentions("cuda", "mps", "xpu"):
        return True
    drivers = (name for name in file.imports.values() if libraries.effect_of(name) is not None)
    if any(name.rpartition(".")[2] in libraries.drivers() for name in drivers):
        return True
    whole = file.whole
    if any(
        file.qualified(call.func).rpartition(".")[2] in libraries.drivers() for call in whole.calls
    ):
        return True
    if any(guesses.PLACES.is_in(text) and "cpu" not in text for text in whole.strings):
        return True
    return transformers.DEVICE_MAP in whole.keywords or any(
        map(_is_device_setting, whole.attribute_nodes)
    )


@once_per_file
def picks_mps(file: File) -> bool:
    """Whether it asks if there is MPS, or names it other than to compare something with."""
    if not file.mentions("mps", "mps:0"):
        return False
    whole = file.whole
    named = (it for it in whole.string_nodes if it.value in ("mps", "mps:0"))
    return any(node not in whole.compared for node in named) or any(
        map(file.calls, pytorch.MPS_AVAILABILITY)
    )


@once_per_file
def asks_for_cuda(file: File) -> bool:
    return file.calls("torch.cuda.is_available")


@once_per_file
def hides_gpus(file: File) -> bool:
    """Whether the program, come what may, tells CUDA to show it no GPU."""
    for statement in file.code.tree.body if file.may_mention(distributed.VISIBLE_GPUS) else ():
        match statement:
            case ast.Assign([ast.Subscript() as variable], ast.Constant("" | "-1")):
                if last_name(variable) == distributed.VISIBLE_GPUS:
                    return True
    return False


@once_per_file
def imports_a_gpu_package(file: File) -> bool:
    """At its top level, and under no `try` or test."""
    statements = (it for it in file.code.tree.body if isinstance(it, IMPORTS))
    absolute = (it for it in statements if not getattr(it, "level", 0))
    return any(f"{name}.".startswith(_GPU_ONLY) for it in absolute for name in imported_modules(it))


@once_per_file
def moves_batches(file: File) -> bool:
    """Whether a loader there may hand out batches that are on the GPU already."""
    if file.imports_any(*libraries.batch_movers()):
        return True
    called = (last_name(call.func) for call in file.whole.calls)
    return any(name == accelerate.PREPARE or guesses.PREFETCHER.is_in(name) for name in called)


def is_all_torch(file: File, function: FunctionNode | None) -> bool:
    """Whether a function uses torch and not NumPy, so that what has a shape is a tensor."""
    packages = file.packages_in(function) if function is not None else ()
    return "torch" in packages and "numpy" not in packages


@once_per_file
def makes_weights(file: File, maker: ast.ClassDef | FunctionNode) -> bool:
    return any(file.qualified(call.func) in _WEIGHTS for call in file.contents(maker).calls)


def is_assigned_a_move(file: File, attribute: str) -> bool:
    return any(store.value and has_move(gather([store.value])) for store in file.stores(attribute))


@once_per_file
def _drives_a_model(file: File) -> bool:
    for statement in file.code.tree.body:
        if is_main_guard(statement):
            return True
        if not isinstance(statement, DECLARATIONS):
            if not file.may_mention(*_DRIVING_NAMES, "load", "save") or _is_table(statement):
                continue
            contents = file.contents(statement)
            checkpoints = (file.qualified(call.func) for call in contents.calls)
            if contents.mentions(*_DRIVING_NAMES) or not {"torch.load", "torch.save"}.isdisjoint(
                checkpoints
            ):
                return True
    return False


def _is_table(statement: ast.stmt) -> bool:
    value = getattr(statement, "value", None)
    if isinstance(value, ast.Call) and len(value.args) == 1:
        value = value.args[0]
    return isinstance(value, (ast.Dict, ast.Constant))


def is_script(file: File) -> bool:
    """Whether the file's top level is worth reading as a program, with all of its calls."""
    return not file.is_in_package or _drives_a_model(file)


def is_program(file: File) -> bool:
    """Whether running the file does something more than define things."""
    return any(
        is_main_guard(statement)
        or isinstance(statement, (ast.For, ast.While, ast.With))
        or (isinstance(statement, (ast.Expr, ast.Assign, ast.If)) and _calls_own(file, statement))
        for statement in file.code.tree.body
    )


def does_work(file: File) -> bool:
    """As `is_program`, for a file that nothing imports: then it needs less to show."""
    if is_program(file):
        return True
    if file.is_in_package:
        return False
    calls = (it.value for it in file.code.tree.body if isinstance(it, ast.Expr))
    uses_a_variable = any(
        isinstance(it, ast.Call) and not file.qualified(it.func).count(".") for it in calls
    )
    return uses_a_variable or not (file.functions or file.classes)


def _calls_own(file: File, statement: ast.stmt) -> bool:
    """Whether it calls something of the project's, or of a variable's."""
    for call in file.contents(statement).calls:
        root = call.func
        while isinstance(root, ast.Attribute):
            root = root.value
        name = getattr(root, "id", "")
        if name in file.functions or any(cls.name == name for cls, _ in file.classes):
            return True
        package = file.imports.get(name, "torch").partition(".")[0]
        is_library = package in sys.stdlib_module_names or package in libraries.NEVER_READ
        if isinstance(statement, ast.Expr) and root is call.func and not is_library:
            return True
        if last_name(call.func) in (stdlib.PARSE_ALL, "load_state_dict", "eval", "backward"):
            return True
    return False


def is_main(file: File, node: FunctionNode) -> bool:
    """A function that a launcher calls, and that drives a whole program."""
    if isinstance(node, ast.Lambda) or file.functions.get(node.name) is not node:
        return False
    contents = file.contents(node)
    return node.name == "main" or (contents.mentions("is_available") and has_move(contents))
