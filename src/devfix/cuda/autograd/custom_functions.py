"""Custom autograd functions, whose gradients must be where their inputs were."""

from __future__ import annotations

import inspect
from typing import Any

import torch
from torch import Tensor
from torch._C import DisableTorchFunction
from torch.autograd.function import BackwardCFunction, Function

from ..dispatch.function_mode import is_on
from ..faults import Fault
from ..machine import machine, name_of
from ..tags import UNTAGGABLE, copy_at, is_wrapper, storage_of, tag, tensors_in

Places = list[int | None]


def _places(values: Any) -> Places:
    storages = [storage_of(v) if isinstance(v, Tensor) else UNTAGGABLE for v in values]
    return [None if each is UNTAGGABLE else each._place for each in storages]


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _note_places() -> None:
    apply = inspect.getattr_static(Function, "apply")

    def noted(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = apply.__get__(None, cls)(*args, **kwargs)
        if not (machine.started and is_on()):
            return result
        with DisableTorchFunction():
            outputs = _as_tuple(result)
            nodes = (output.grad_fn for output in outputs if isinstance(output, Tensor))
            for node in nodes:
                if type(node) is cls._backward_cls:
                    inputs = _places(args)
                    needed = zip(inputs, node.needs_input_grad, strict=False)  # type: ignore[union-attr]
                    wanted = [place if needs else None for place, needs in needed]
                    vars(node)["_devfix_places"] = wanted, _places(outputs)
                    break
        return result

    Function.apply = classmethod(noted)  # type: ignore[assignment,method-assign]


def _check_backward(method: str) -> None:
    apply = getattr(BackwardCFunction, method)

    def run(node: Any, *gradients: Any) -> Any:
        # A `torch.library` operator ran as one kernel, so what it kept for later has no place.
        if type(node).__name__.startswith("GeneratedBackwardFor"):
            with DisableTorchFunction():
                return apply(node, *gradients)
        if "_devfix_places" not in vars(node):
            return apply(node, *gradients)
        inputs, outputs = node._devfix_places
        with DisableTorchFunction():
            gradients = tuple(map(_placed, gradients, [*outputs, *[None] * len(gradients)]))
        results = apply(node, *gradients)
        with DisableTorchFunction():
            # What the engine has put inside a wrapper has no sure place.
            checked = () if any(map(is_wrapper, tensors_in(gradients))) else _as_tuple(results)
            for index, (result, place) in enumerate(zip(checked, inputs, strict=False)):
                _check_result(node, index, result, place)
            if not isinstance(results, tuple):
                return _placed(results, inputs[0] if inputs else None)
            return tuple(map(_placed, results, [*inputs, *[None] * len(results)]))

    setattr(BackwardCFunction, method, run)


def _placed(gradient: Any, place: int | None) -> Any:
    return (
        copy_at(gradient, place) if isinstance(gradient, Tensor) and place is not None else gradient
    )


def _check_result(node: Any, index: int, result: Any, wanted: int | None) -> None:
    [got] = _places([result])
    if wanted is None or got in (None, wanted) or not result.dim():  # a scalar is moved for it
        return
    error = RuntimeError(
        f"Function {type(node).__name__} returned an invalid gradient at index {index} - "
        f"expected device {name_of(wanted)} but got {name_of(storage_of(result)._place)}"
    )
    partner = tag(torch.empty_like(result), wanted)
    machine.fail(Fault("combine", error, [result], partner, operation="backward"))


def install() -> None:
    _note_places()
    for method in ("apply", "apply_boxed"):
        if hasattr(BackwardCFunction, method):
            _check_backward(method)
