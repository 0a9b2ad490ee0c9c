"""What a piece of code shows about devices before it is interpreted. All is asked of the index."""

from __future__ import annotations

import ast
import sys

from devfix import libraries
from devfix.analysis import guesses
from devfix.analysis.index.contents import Contents, gather
from devfix.analysis.index.file import File
from devfix.analysis.index.syntax import (
    DEFINITIONS,
    IMPORTS,
    FunctionNode,
    is_main_guard,
    last_name,
)
from devfix.libraries import pytorch

_DRIVES = ("cuda", "device", "to", "load_state_dict", "DataParallel")
_WEIGHTS = pytorch.WEIGHTED_LAYERS | {pytorch.NN + "Parameter"}


def has_move(contents: Contents) -> bool:
    return "to" in contents.attributes or "cuda" in contents.attributes


def handles_devices(contents: Contents) -> bool:
    return has_move(contents) or any(map(guesses.PLACES.is_in, contents.words))


def asks_for_device(file: File) -> bool:
    """Whether it reads the device of something other than torch or a program's settings."""
    return any(
        node.attr == "device"
        and file.qualified(node.value) != "torch"
        and (
            (owner := last_name(node.value)) == "self" or not guesses.SETTINGS_NAME.fullmatch(owner)
        )
        for node in file.whole.attribute_nodes
    )


def _minds_devices(file: File, _: None) -> bool:
    return file.may_mention("device") and asks_for_device(file)


def minds_devices(file: File) -> bool:
    return file.once(_minds_devices)


def _uses_gpu(file: File, _: None) -> bool:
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
    return "device_map" in whole.keywords or any(map(_is_device_setting, whole.attribute_nodes))


def _is_device_setting(node: ast.Attribute) -> bool:
    owner = last_name(node.value)
    return (
        guesses.PLACES.is_in(node.attr)
        and node.attr != "cpu"
        and owner != "self"
        and bool(guesses.SETTINGS_NAME.fullmatch(owner))
    )


def uses_gpu(file: File) -> bool:
    """Whether anything in the file could send work to a GPU."""
    return file.once(_uses_gpu)


def _picks_mps(file: File, _: None) -> bool:
    if not file.mentions("mps", "mps:0"):
        return False
    whole = file.whole
    named = (it for it in whole.string_nodes if it.value in ("mps", "mps:0"))
    return any(node not in whole.compared for node in named) or any(
        map(file.calls, pytorch.MPS_AVAILABILITY)
    )


def picks_mps(file: File) -> bool:
    """Whether it asks if there is MPS, or names it other than to compare something with."""
    return file.once(_picks_mps)


def _asks_for_cuda(file: File, _: None) -> bool:
    return file.calls("torch.cuda.is_available")


def asks_for_cuda(file: File) -> bool:
    return file.once(_asks_for_cuda)


def _hides_gpus(file: File, _: None) -> bool:
    for statement in file.code.tree.body if file.may_mention("CUDA_VISIBLE_DEVICES") else ():
        match statement:
            case ast.Assign([ast.Subscript() as variable], ast.Constant("" | "-1")):
                return last_name(variable) == "CUDA_VISIBLE_DEVICES"
    return False


def hides_gpus(file: File) -> bool:
    """Whether the program, come what may, tells CUDA to show it no GPU."""
    return file.once(_hides_gpus)


def _moves_batches(file: File, _: None) -> bool:
    if file.imports_any(*libraries.batch_movers()):
        return True
    called = (last_name(call.func) for call in file.whole.calls)
    return any(name == "prepare" or guesses.PREFETCHER.is_in(name) for name in called)


def moves_batches(file: File) -> bool:
    """Whether a loader there may hand out batches that are on the GPU already."""
    return file.once(_moves_batches)


def is_all_torch(file: File, function: FunctionNode | None) -> bool:
    """Whether a function uses torch and not NumPy, so that what has a shape is a tensor."""
    packages = file.packages_in(function) if function is not None else ()
    return "torch" in packages and "numpy" not in packages


def _makes_weights(file: File, maker: ast.ClassDef | FunctionNode) -> bool:
    return any(file.qualified(call.func) in _WEIGHTS for call in file.contents(maker).calls)


def makes_weights(file: File, maker: ast.ClassDef | FunctionNode) -> bool:
    return file.once(_makes_weights, maker)


def is_assigned_a_move(file: File, attribute: str) -> bool:
    return any(store.value and has_move(gather([store.value])) for store in file.stores(attribute))


def _is_script(file: File, _: None) -> bool:
    for statement in file.code.tree.body:
        if is_main_guard(statement):
            return True
        if not isinstance(statement, (*DEFINITIONS, *IMPORTS, ast.ClassDef)):
            if not file.may_mention(*_DRIVES, "load", "save") or _is_table(statement):
                continue
            contents = file.contents(statement)
            checkpoints = (file.qualified(call.func) for call in contents.calls)
            if contents.mentions(*_DRIVES) or not {"torch.load", "torch.save"}.isdisjoint(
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
    return not file.is_in_package or file.once(_is_script)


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
        if last_name(call.func) in ("parse_args", "load_state_dict", "eval", "backward"):
            return True
    return False


def is_main(file: File, node: FunctionNode) -> bool:
    """A function that a launcher calls, and that drives a whole program."""
    if isinstance(node, ast.Lambda) or file.functions.get(node.name) is not node:
        return False
    contents = file.contents(node)
    return node.name == "main" or (contents.mentions("is_available") and has_move(contents))
