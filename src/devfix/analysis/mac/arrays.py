"""Which of NumPy's arrays are float64."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence

from devfix.analysis.devices.library_use import LibraryUse
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.values import ARRAY, FLOAT, Array, GuessedDtype, array_of
from devfix.analysis.python.values import (
    NUMBER,
    Const,
    Ref,
    Seq,
    Value,
    alternatives,
    is_none,
    is_number,
    members,
)
from devfix.libraries import numpy

_DOUBLE, _MAYBE_DOUBLE = "float64", GuessedDtype("float64")
# Of any width: divided, or met with a float, they all give float64.
_INTEGER = "int64"
_DEEPEST = 4
_PROMOTING = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.MatMult, ast.USub)


def surest(dtypes: Iterable[str | None]) -> str | None:
    return min(filter(None, dtypes), key=lambda it: isinstance(it, GuessedDtype), default=None)


def _named(value: Value) -> str | None:
    name = value.name if isinstance(value, Ref) else getattr(value, "value", None)
    return (
        _DOUBLE if name in numpy.DOUBLE_NAMES else _INTEGER if name in numpy.INTEGER_NAMES else None
    )


def _double(array: Array) -> str | None:
    return array.dtype if array.dtype == _DOUBLE else None


def _of_data(value: Value | None, depth: int = 0) -> str | None:
    """What NumPy makes of it. One Python float among other numbers makes all of them float64."""
    if isinstance(value, Array):
        return _double(value)
    if isinstance(value, Seq) and depth < _DEEPEST:
        return surest(_of_data(each, depth + 1) for each in members(value))
    if value is FLOAT or (isinstance(value, Const) and type(value.value) is float):
        return _DOUBLE
    return _MAYBE_DOUBLE if value is NUMBER else None


def _written_numbers(use: LibraryUse) -> str | None:
    """`arange` and `full`, whose numbers are far more often integers where they are not seen."""
    given = [it.value for it in use.call if isinstance(it.value, Const)]
    is_whole = len(given) == len([*use.call]) and all(type(it.value) is int for it in given)
    return _INTEGER if is_whole else surest(map(_of_data, given))


def of_call(run: Run, use: LibraryUse) -> Value | None:
    """The result of a call that is known to give float64 data, or to pass on an array."""
    if use.function == "builtins.float":
        return FLOAT if getattr(run.frame.function, "name", "") == "__getitem__" else None
    if isinstance(use.subject, Array) and not use.function:
        return _of_method(use, use.subject)
    if use.function in numpy.GENERATORS:
        return Ref(numpy.RANDOM)  # its methods are named as that module's functions are
    if use.function in numpy.LABELLED_SAMPLES and not use.call.spread:
        return run.sequence("tuple", (array_of(_DOUBLE), ARRAY))
    return _of_function(use)


def _of_function(use: LibraryUse) -> Array | None:
    call, name = use.call, use.function
    if name not in numpy.DTYPE_RULES or call.spread_keywords or "out" in call.keywords:
        return None
    rule, position, is_sized, size = numpy.DTYPE_RULES[name]
    if size is not None and is_none(call.value(size, "size")):
        return None
    given = call.get(position, "dtype")
    if given is not None and not is_none(given.whole):
        dtype = _named(given.whole)
    elif rule == "double":
        dtype = None if call.spread and position is not None else _DOUBLE
    elif rule == "integer":
        dtype = _INTEGER
    elif rule == "numbers":
        dtype = _written_numbers(use)
    else:
        dtype = _of_data(use.subject)
    if is_sized is None:
        is_sized = isinstance(use.subject, Seq) or getattr(use.subject, "is_sized", False)
    return array_of(dtype, is_sized) if dtype else None


def _of_method(use: LibraryUse, array: Array) -> Array | None:
    given = use.call.get(0 if use.name == "astype" else None, "dtype")
    if given is not None:
        dtype = _named(given.whole)
    else:
        dtype = _double(array) if use.name in numpy.KEEPING_METHODS else None
    is_sized = array.is_sized and use.name in numpy.SIZED_METHODS
    return array_of(dtype, is_sized) if dtype else None


def of_arithmetic(op: ast.AST, values: Sequence[Value]) -> Array | None:
    arrays = [each for each in values if isinstance(each, Array)]
    is_plain = all(isinstance(each, Array) or is_number(each) for each in values)
    if not arrays or not is_plain or not isinstance(op, _PROMOTING):
        return None
    # Before NumPy 2, a float64 scalar did not widen a float32 array.
    widening = [each for each in arrays if each.is_sized] or arrays
    dtype = surest(map(_double, widening))
    has_float = any(isinstance(it, Const) and type(it.value) is float for it in values)
    if all(it.dtype == _INTEGER for it in arrays) and (has_float or isinstance(op, ast.Div)):
        dtype = _DOUBLE
    return array_of(dtype, any(each.is_sized for each in arrays)) if dtype else None


def of_part(whole: Value, node: ast.Subscript | ast.Attribute, found: Value) -> Array | None:
    if not isinstance(whole, Array) or whole.dtype is None:
        return None
    if isinstance(node, ast.Attribute):
        return whole if found is ARRAY else None
    return array_of(whole.dtype, whole.is_sized and isinstance(node.slice, ast.Slice))


def as_tensor_data(value: Value) -> str | None:
    """The dtype that `torch.tensor` takes from its data. Python's floats become float32."""
    held = members(value) if isinstance(value, Seq) else alternatives(value)
    dtypes = [_double(each) if isinstance(each, Array) else None for each in held]
    return surest(dtypes) if all(dtypes) else None
