"""A handler runs one function of torch in its place. It is given the function and its arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import Tensor

from ..tags import tensors_in

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Handler = Callable[[Any, Args, Kwargs], Any]


def argument(args: Args, kwargs: Kwargs, position: int, keyword: str) -> Any:
    return args[position] if len(args) > position else kwargs.get(keyword)


def operands_in(args: Args, kwargs: Kwargs) -> list[Tensor]:
    return tensors_in(kwargs.values(), tensors_in(args))
