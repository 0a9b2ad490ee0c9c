"""The numbers that a rank has, and the GPUs that it asks for by them."""

from __future__ import annotations

import ast

from devfix.analysis import guesses
from devfix.analysis.devices.device_expressions import as_device
from devfix.analysis.devices.library_use import LibraryUse
from devfix.analysis.devices.run import Run
from devfix.analysis.python.values import Const, Ref, Value, members
from devfix.data.facts import GlobalRank
from devfix.libraries import distributed, pytorch

# They are told from other numbers by their identity.
LOCAL, GLOBAL = Const(1), Const(3)
# A global rank that the program works out from the number of its machine.
COMPUTED = Const(3)
_READING = ("os.environ.get", "os.getenv")
_TAKING_A_NUMBER = (*pytorch.MOVE_METHODS, "set_device", "set_device_index")


def is_rank(value: Value) -> bool:
    return value is LOCAL or value is GLOBAL or value is COMPUTED


def _of_variable(name: Value | None) -> Value | None:
    text = getattr(name, "value", None)
    if text in distributed.LOCAL_RANK_VARIABLES:
        return LOCAL
    return GLOBAL if text in distributed.GLOBAL_RANK_VARIABLES else None


def of_call(use: LibraryUse) -> Value | None:
    return _of_variable(use.subject) if use.function in _READING else None


def of_expression(run: Run, node: ast.expr) -> Value | None:
    match node:
        case ast.Subscript(owner, ast.Constant(str(name))):
            read = run.seen(owner)
            is_variable = isinstance(read, Ref) and read.name == "os.environ"
            return _of_variable(Const(name)) if is_variable else None
        case ast.BinOp(rank, ast.Mod(), count) if is_rank(run.seen(rank)):
            return LOCAL if getattr(run.seen(count), "value", None) == run.machine.gpus else None
        case ast.BinOp(ast.BinOp(op=ast.Mult()) as offset, ast.Add(), rank) | ast.BinOp(
            rank, ast.Add(), ast.BinOp(op=ast.Mult()) as offset
        ):
            is_open = not isinstance(run.seen(offset), Const)
            return COMPUTED if is_open and run.seen(rank) is LOCAL else None
    return None


def asks_if_first(run: Run, test: ast.Compare) -> bool:
    """Such a test stays open: a fix must not break what only the first rank does."""
    values = map(run.seen, (test.left, *test.comparators))
    numbers = [each for value in values for each in members(value) or [value]]
    return any(map(is_rank, numbers)) and any(
        getattr(it, "value", None) in (0, "0") for it in numbers
    )


def local_names(run: Run) -> frozenset[str]:
    held = {**run.globals.cells, **run.frame.cells}
    return frozenset(str(name) for name, value in held.items() if value is LOCAL)


def gpu_named(run: Run, value: Value) -> int | None:
    if is_rank(value) and isinstance(value, Const):
        return int(str(value.value))
    device = as_device(run, value)
    return device.at.place.index if device and device.at else None


def check_numbers(run: Run, use: LibraryUse, has_computed: bool) -> None:
    call = use.call
    given = [call.value(None, "device"), call.value(None, "map_location")]
    given += [call.value(0)] if use.name in _TAKING_A_NUMBER else []
    given += members(call.value(1, "device_ids") or LOCAL) * (use.function == pytorch.DISTRIBUTED)
    if use.is_torch and any(it and gpu_named(run, it) == GLOBAL.value for it in given):
        has_nodes = has_computed or run.frame.file.mentions(*guesses.OF_SEVERAL_MACHINES)
        basis = guesses.SEVERAL_MACHINES if has_nodes else guesses.MAYBE_SEVERAL_MACHINES
        run.report(GlobalRank(run.site(call.node), run.machine.gpus, local_names(run)), basis)
