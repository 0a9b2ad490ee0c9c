"""Calls that would put a float64 tensor, or a module that holds one, on MPS."""

from __future__ import annotations

from dataclasses import replace

from devfix.analysis import guesses
from devfix.analysis.devices.library_use import LibraryUse
from devfix.analysis.devices.meetings import is_tensor, kind_basis
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import on_cpu
from devfix.analysis.devices.values import CAST, GuessedDtype, Module, Opaque, Tensor, Weight
from devfix.analysis.devices.views import children, leaves
from devfix.analysis.mac.arrays import surest
from devfix.analysis.mac.places import on_mps
from devfix.analysis.mac.tensors import asked_for, may_cast, wide
from devfix.analysis.python.values import UNKNOWN, Const, Value
from devfix.data.facts import TooWide
from devfix.data.grades import PROVED, Basis
from devfix.libraries import pytorch

_DEEPEST = 8


def checked(run: Run, use: LibraryUse, result: Value) -> Value:
    """The result. One that is reported loses its dtype, so that one bug is one finding."""
    if isinstance(use.subject, Module) and not use.function:
        _check_module(run, use, use.subject)
    elif isinstance(result, Tensor) and (dtype := wide(result)) and not on_cpu(result.at):
        _report(run, use, result, dtype)
        return result if result.at is None else replace(result, dtype=None)
    elif isinstance(result, Opaque) and is_tensor(result) and (dtype := asked_for(use)):
        _report(run, use, result, dtype, kind_basis(result))
    return result


def _report(
    run: Run, use: LibraryUse, value: Tensor | Opaque | Module, dtype: str, basis: Basis = PROVED
) -> None:
    if (there := on_mps(run, value.at)) is None:
        return
    source = use.subject.at if isinstance(use.subject, Tensor) and wide(use.subject) else None
    if isinstance(dtype, GuessedDtype):
        basis |= guesses.DEFAULT_DTYPE
    if source is not None and source.is_conditional:
        basis |= guesses.SOME_PATHS
    fact = TooWide(run.site(use.call.node), 1, str(dtype), source.trail if source else None)
    run.report(fact, basis | there)


def _check_module(run: Run, use: LibraryUse, module: Module) -> None:
    if may_cast(use):
        dtype = asked_for(use)
        cast(run, module, Const(dtype) if dtype else UNKNOWN)
    elif use.name in pytorch.MOVE_METHODS:
        dtype = _widest(run, module, 0)
    else:
        return
    if dtype and leaves(module) and not on_cpu(module.at):
        _report(run, use, module, dtype)
        cast(run, module, UNKNOWN)


def cast(run: Run, module: Module, dtype: Value, depth: int = 0) -> None:
    run.store(module.cells, CAST, dtype)
    for item in children(module.cells):
        if isinstance(item, Module) and depth < _DEEPEST:
            cast(run, item, dtype, depth + 1)


def _widest(run: Run, module: Module, depth: int) -> str | None:
    last, parts = module.cells.get(CAST), children(module.cells)
    if last is None:
        own = [wide(it) for it in parts if isinstance(it, Weight)]
        own.append(run.world.default_dtype if module.weighted else None)
    elif not isinstance(last, Const):
        return None
    else:
        is_sure = (id(module.cells), CAST) not in run.reading.unsure
        own = [str(last.value) if is_sure else GuessedDtype(last.value)] if leaves(module) else []
    inner = (it for it in parts if isinstance(it, Module) and depth < _DEEPEST)
    return surest([*own, *(_widest(run, it, depth + 1) for it in inner)])
