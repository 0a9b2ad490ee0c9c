"""Which tensors autocast makes half, and the calls that then fail."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from devfix.analysis import guesses
from devfix.analysis.devices.device_expressions import as_device
from devfix.analysis.devices.guards import path_mentions
from devfix.analysis.devices.library_use import LibraryUse
from devfix.analysis.devices.moves import dtype_name
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import on_cpu
from devfix.analysis.devices.values import Module, Tensor
from devfix.analysis.python.values import Call, Const, Value, is_none, is_number, members
from devfix.data.facts import (
    BannedByAutocast,
    BfloatToNumpy,
    Fact,
    HalfOverflow,
    HalfWrite,
    MixedOperands,
)
from devfix.data.grades import PROVED, Basis
from devfix.libraries import precision, pytorch

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.USub)


class Autocast(NamedTuple):
    # None if the program works it out.
    dtype: str | None
    # The guesses by which it is on.
    basis: Basis


class AutocastDtype(str):
    """The name of a dtype that autocast gave, with the guesses by which it did."""

    basis: Basis = PROVED


def autocast_of(run: Run, use: LibraryUse, outer: Autocast | None) -> Autocast | None:
    """None for one that is off, or is not CUDA's."""
    call, is_cudas = use.call, use.function in precision.CUDA_AUTOCASTS
    enabled = call.value(0 if is_cudas else 2, "enabled")
    dtype, basis = call.value(1, "dtype"), PROVED
    if isinstance(enabled, Const) and not enabled.value:
        return None
    if not (enabled is None or isinstance(enabled, Const)) or call.spread_keywords:
        basis = guesses.AUTOCAST_IS_ON
    if not is_cudas:
        device = as_device(run, call.value(0, "device_type") or Const(None))
        if device is not None and on_cpu(device.at):
            return None
        basis |= guesses.AUTOCAST_IS_ON if device is None else PROVED
    default = outer.dtype if outer and not is_cudas else "float16"
    return Autocast(default if is_none(dtype) else dtype_name(dtype), basis)


def _half(value: Value | None) -> str | None:
    return value.dtype if isinstance(value, Tensor) and value.dtype in precision.HALVES else None


def _lowered(autocast: Autocast | None, result: Tensor, operands: Iterable[Value]) -> str | None:
    is_wide = any(getattr(it, "dtype", None) == "float64" for it in operands)
    if autocast is None or autocast.dtype not in precision.HALVES or on_cpu(result.at) or is_wide:
        return None
    dtype = AutocastDtype(autocast.dtype)
    dtype.basis = autocast.basis
    return dtype


def _with(result: Value, dtype: str | None) -> Value:
    if not isinstance(result, Tensor) or (dtype is None and not _half(result)):
        return result
    return replace(result, dtype=dtype)


def of_layer(autocast: Autocast | None, layer: Module, call: Call, result: Value) -> Value:
    if layer.cls is not None or not isinstance(result, Tensor):
        return result
    if layer.layer in precision.LOWERING_LAYERS and autocast:
        return _with(result, _lowered(autocast, result, (it.value for it in call)))
    is_keeping = layer.layer in precision.KEEPING_LAYERS | precision.LOWERING_LAYERS
    return _with(result, _half(call.value(0, "input"))) if is_keeping else result


def of_call(run: Run, autocast: Autocast | None, use: LibraryUse, result: Value) -> Value:
    if not isinstance(result, Tensor) or not use.is_torch or result is use.subject:
        return result
    named = use.call.value(None, "dtype")
    if use.name in pytorch.CASTS or use.name in ("to", "type") or named is not None:
        is_known = use.name in pytorch.CASTS or any(dtype_name(it.value) for it in use.call)
        return result if is_known else _with(result, None)
    if use.function in pytorch.FLOAT_FACTORIES and not use.call.spread_keywords:
        is_default = not run.reading.file.mentions("set_default_dtype", "set_default_tensor_type")
        return _with(result, "float32" if is_default else None)
    if use.name in precision.LOWERING:
        operands = (use.subject, *(it.value for it in use.call))
        return _with(result, _lowered(autocast, result, operands))
    if use.function in precision.JOINING:
        dtypes = {_half(it) for it in members(use.subject)}
        return _with(result, dtypes.pop() if len(dtypes) == 1 else None)
    return _with(result, _half(use.subject) if use.name in precision.KEEPING else None)


def of_arithmetic(
    autocast: Autocast | None, op: ast.AST, values: Sequence[Value], result: Value
) -> Value:
    if isinstance(op, ast.MatMult) and isinstance(result, Tensor):
        return _with(result, _lowered(autocast, result, values))
    tensors = [it for it in values if isinstance(it, Tensor)]
    # What a tensor is divided by is seldom another, unless it is known to be.
    others = [it for it in values if not isinstance(it, Tensor) and not is_number(it)]
    is_scaled = isinstance(op, ast.Div) and values[0] in tensors
    is_alike = len({_half(it) for it in tensors}) == 1 and (is_scaled or not others)
    return _with(result, _half(tensors[0]) if is_alike and isinstance(op, _ARITHMETIC) else None)


def _report(run: Run, fact: Fact, basis: Basis) -> None:
    if not path_mentions(run.path, guesses.PRECISION_TESTS):
        run.report(fact, basis)


def _basis(*tensors: Tensor) -> Basis:
    is_sure = all(it.at and it.at.place.kind == "gpu" and not it.at.presumed for it in tensors)
    bases = (getattr(it.dtype, "basis", PROVED) for it in tensors)
    return (PROVED if is_sure else guesses.AUTOCAST_IS_ON).union(*bases)


def check_loss(run: Run, autocast: Autocast | None, call: Call) -> None:
    at = getattr(call.value(0, "input"), "at", None)
    if autocast is not None and not on_cpu(at):
        is_sure = at is not None and at.place.kind == "gpu"
        basis = autocast.basis | (PROVED if is_sure else guesses.AUTOCAST_IS_ON)
        _report(run, BannedByAutocast(run.site(call.node), 1), basis)


def check_layer(run: Run, layer: Module, call: Call) -> None:
    """For a layer that is sure to be called outside autocast, and was never cast."""
    given = call.get(0, "input")
    tensor = given.value if given else None
    if layer.cls is not None or layer.layer not in precision.LOWERING_LAYERS:
        return
    if given and isinstance(tensor, Tensor) and isinstance(tensor.dtype, AutocastDtype):
        site, callee = run.site(call.node), call.callee_node
        is_users = given.node in getattr(call.node, "args", ())
        operand, dtype = given.node if is_users else None, str(tensor.dtype)
        fact = MixedOperands(site, 1, operand, dtype, "float32", callee, True)
        _report(run, fact, _basis(tensor))


def check_call(run: Run, autocast: Autocast | None, use: LibraryUse) -> None:
    call, tensor = use.call, use.subject
    if use.function == precision.BANNED_FUNCTION:
        check_loss(run, autocast, call)
    if not isinstance(tensor, Tensor) or not use.is_torch:
        return
    if use.name == "numpy" and tensor.dtype == "bfloat16":
        basis = getattr(tensor.dtype, "basis", PROVED)
        _report(run, BfloatToNumpy(run.site(call.node), 1), basis)
    if argument := precision.FILLING.get(use.name) or precision.WRITING.get(use.name):
        position, name = argument
        value = call.value(position - (not use.function), name)
        if use.name in precision.WRITING:
            check_write(run, call.node, tensor, value)
        elif tensor.dtype == "float16" and _is_too_large(value) and "dtype" not in call.keywords:
            _report(run, HalfOverflow(run.site(call.node), 1), _basis(tensor))


def _is_too_large(value: Value | None) -> bool:
    number = value.value if isinstance(value, Const) else None
    return isinstance(number, (int, float)) and precision.LARGEST_HALF < abs(number) < math.inf


def check_write(run: Run, node: ast.expr, target: Tensor, value: Value | None) -> None:
    if isinstance(value, Tensor) and value.rank != 0:
        dtypes = (target.dtype, value.dtype)
        if "float32" in dtypes and any(isinstance(it, AutocastDtype) for it in dtypes):
            fact = HalfWrite(run.site(node), 1, str(value.dtype), str(target.dtype))
            _report(run, fact, _basis(value if _half(value) else target))
