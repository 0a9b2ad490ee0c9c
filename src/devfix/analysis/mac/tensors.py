"""Which tensors are of a dtype that MPS lacks."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace

from devfix.analysis.devices.library_use import LibraryUse
from devfix.analysis.devices.moves import dtype_name
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import on_cpu
from devfix.analysis.devices.values import Array, Device, Opaque, Tensor, Weight
from devfix.analysis.mac.arrays import as_tensor_data, surest
from devfix.analysis.python.values import Const, Ref, Seq, Text, Value, is_none, is_number, members
from devfix.cuda.mps.lacks import NARROWER
from devfix.libraries import pytorch


def wide(value: Value | None) -> str | None:
    """Its dtype, if MPS lacks that."""
    dtype = value.dtype if isinstance(value, (Tensor, Weight, Array)) else None
    return dtype if dtype in NARROWER else None


def _spelt(value: Value | None) -> str | None:
    name = dtype_name(value) or ""
    if isinstance(value, Ref) and value.name == "builtins.float":
        name = "float64"
    name = pytorch.COMPLEX_CASTS.get(name, name)
    return name if name in NARROWER else None


def asked_for(use: LibraryUse) -> str | None:
    """The wide dtype that the call itself names."""
    if not use.function and (cast := pytorch.CASTS.get(use.name)):
        return cast if cast in NARROWER else None
    positional = use.call.arguments[:2] if use.name in ("to", "type") else []
    given = [*positional, *filter(None, [use.call.keywords.get("dtype")])]
    return surest(_spelt(each.whole) for each in given) if use.is_torch else None


def may_cast(use: LibraryUse) -> bool:
    """Whether the call may choose a dtype, as `.to(other)` does."""
    call = use.call
    if call.spread_keywords or not is_none(call.value(None, "dtype")):
        return True
    if use.function or use.name != "to":
        return not use.function and (use.name in pytorch.CASTS or use.name.startswith("type"))
    first = call.value(0)
    is_device = isinstance(first, (Device, Const, Text)) or (
        isinstance(first, Opaque) and first.device is not None and not first.tensor_level()
    )
    return call.spread or len(call.arguments) > 1 or not (first is None or is_device)


def _dtype_of(run: Run, use: LibraryUse) -> str | None:
    if may_cast(use):
        return asked_for(use)
    subject = use.subject
    if use.function == "torch.from_numpy" or pytorch.FACTORIES.get(use.function) == "data":
        return wide(subject) or as_tensor_data(subject)
    if use.function in pytorch.FLOAT_FACTORIES:
        return run.world.default_dtype
    if use.function == "torch.DoubleTensor":
        return "float64"
    if use.name.removesuffix("_") in pytorch.KEEPING_DTYPE:
        held = members(subject) if isinstance(subject, Seq) else (subject,)
        return surest(map(wide, held))
    return None


def of_call(run: Run, use: LibraryUse, result: Value) -> Value:
    if use.function == "torch.set_default_dtype":
        run.world.default_dtype = None if run.path else _spelt(use.subject)
    if isinstance(result, Weight) and wide(result) and may_cast(use):
        return replace(result, dtype=asked_for(use))
    if not isinstance(result, Tensor) or not use.is_torch or result is use.subject:
        return result
    dtype = _dtype_of(run, use)
    is_stale = wide(result) and may_cast(use)
    return replace(result, dtype=dtype) if dtype or is_stale else result


def of_arithmetic(values: Sequence[Value], result: Value) -> Value:
    if not isinstance(result, Tensor) or not on_cpu(result.at):
        return result
    # An operand with no dimensions does not widen one that has some.
    sized = [it for it in values if getattr(it, "rank", None) or getattr(it, "is_sized", False)]
    others = [it for it in values if not is_number(it)]
    dtype = surest(map(wide, others if len(others) == 1 else sized))
    return replace(result, dtype=dtype) if dtype else result


def of_part(whole: Value, node: ast.Subscript | ast.Attribute, found: Value) -> Value:
    is_same = isinstance(node, ast.Attribute) and node.attr in ("T", "mT", "data")
    if is_same and isinstance(found, Tensor) and wide(whole):
        return replace(found, dtype=wide(whole))
    return found
