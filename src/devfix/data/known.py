"""What is known of a value: plain data that the analysis, a run and the verifier share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import Literal

from devfix.libraries.pytorch import LAYERS_WITHOUT_WEIGHT_ATTRIBUTE, WEIGHTED_LAYERS


@dataclass(frozen=True, slots=True)
class Place:
    """Where a value lives. An unknown place is `None`.

    `caller` means "wherever the caller has put it": any device, the same for all such values.
    """

    kind: Literal["cpu", "gpu", "caller"]
    index: int | None = None
    # Places with one non-zero `source` come from one device value, so they agree on every machine.
    source: int = field(default=0, compare=False)


CPU = Place("cpu")
FIRST_GPU = Place("gpu", 0)

Kind = Literal[
    "tensor",
    "module",
    "optimizer",
    "state",  # a state dict
    "device",
    "generator",
    "loader",
    "array",  # NumPy's
    "constant",
    "number",  # a Python number of unknown value
    "sequence",
    "mapping",
    "import",
    "function",  # or class, of the user's
    "object",
    "unknown",
]


@dataclass(frozen=True, slots=True)
class Known:
    kind: Kind
    place: Place | None = None
    # An import's target ("torch.nn.functional"), the class of a torch module or optimizer
    # ("torch.nn.LSTM", "torch.nn.DataParallel"), or "list" or "tuple" for a sequence.
    name: str | None = None
    # A constant's value, or the string that stands for a device.
    value: object = None
    rank: int | None = None
    dtype: str | None = None
    # A tensor that is an `nn.Parameter`; a module that has parameters.
    parameter: bool = False
    # A container's items by key or position, or under "*" one item that stands for all; a wrapper's
    # "module"; a torch layer's constant constructor arguments by position or keyword.
    items: Mapping[str | int, Known] = field(default_factory=dict)
    # Equal and non-zero for two descriptions of one module or optimizer.
    identity: int = 0
    # Taken for a tensor on slight evidence: it may be a tuple or a batch, with no `.device`.
    doubtful: bool = False
    # In a function's scope: it is one of the file's globals.
    is_global: bool = False
    # A module whose library gives it a `.device`.
    has_device: bool = False
    # What it is on other paths, where that is another kind of value or is in another place.
    others: tuple[Known, ...] = ()


UNKNOWN = Known("unknown")


class Spelling(IntEnum):
    """Ways to get a device, from the one that a reader likes best."""

    PARTNER = auto()  # `x.device`, for an operand of the same operation
    VARIABLE = auto()
    MODEL = auto()
    TENSOR = auto()
    GLOBAL = auto()
    WEIGHT = auto()
    PARAMETERS = auto()


def device_expression(name: str, known: Known) -> tuple[Spelling, str] | None:
    """How to get a device from a variable."""
    if known.others:
        return None
    if known.kind == "device":
        return Spelling.VARIABLE, name
    if known.kind == "tensor" and not known.doubtful:
        return Spelling.TENSOR, f"{name}.device"
    if known.has_device:
        return Spelling.MODEL, f"{name}.device"
    if known.kind == "module" and known.parameter:
        # A replica has no `parameters()`; from outside, a wrapper would hide the layer.
        is_own = name.startswith("self.")
        if is_own and known.name in WEIGHTED_LAYERS - LAYERS_WITHOUT_WEIGHT_ATTRIBUTE:
            return Spelling.WEIGHT, f"{name}.weight.device"
        return Spelling.PARAMETERS, f"next({name}.parameters()).device"
    return None
