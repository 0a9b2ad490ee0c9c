"""What a library's function or class can do, as far as devices go. A library's file lists these."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

HookArguments = tuple[Literal["model", "batch", "number"], ...]


def names(text: str, prefix: str = "") -> frozenset[str]:
    return frozenset(prefix + name for name in text.split())


@dataclass(frozen=True)
class Harmless:
    """It looks at its arguments, and neither moves them nor minds where they are."""


@dataclass(frozen=True)
class Unreadable:
    """An exception to a pattern: nothing is known of it."""


@dataclass(frozen=True)
class Makes:
    """It gives a new value, on the CPU."""

    kind: Literal["tensor", "array", "number"]


@dataclass(frozen=True)
class Follows:
    """It gives a tensor that is where its first argument is."""


@dataclass(frozen=True)
class Returns:
    """It gives its first argument back, or something that shares its weights."""


@dataclass(frozen=True)
class Iterates:
    """It gives the items of its first argument."""

    # It gives all of them, once and in order.
    in_order: bool = False


@dataclass(frozen=True)
class Starts:
    """It calls a function, in another process or thread, with the `args` that it is given."""

    parameter: str
    # The function gets the number of its process first.
    numbered: bool = False


@dataclass(frozen=True)
class Counts:
    """It gives numbers, as `range` does."""


@dataclass(frozen=True)
class NeedsCpu:
    """It converts its arguments to arrays."""

    gives_array: bool = False
    # Given a tensor it calls that tensor's own method, and so converts only a list of them.
    lists_only: bool = False


@dataclass(frozen=True)
class Model:
    """It builds a module with weights or other state, on the CPU, that does not move its inputs."""

    # How many of the first arguments of a call must be where it is, and which named ones.
    inputs: int = 1
    keywords: frozenset[str] = frozenset()
    # Other methods that take the same inputs.
    calls: frozenset[str] = frozenset()
    # Patterns for its attributes that are layers with weights.
    parts: frozenset[str] = frozenset()
    # A call of it gives one tensor, and never a tuple or an object.
    gives_tensor: bool = False
    # With one of these given, the library places it itself.
    placed_by: frozenset[str] = frozenset({"device"})
    # Its `.device` is that of its weights.
    has_device: bool = False
    # It loads its weights, and may not heed the default device.
    loads_weights: bool = False


@dataclass(frozen=True)
class ModuleBase:
    """A class whose subclasses are modules."""

    # Their `.device` is that of their weights.
    has_device: bool = False
    # That holds only after their own move, not after that of a plain module which holds them.
    misses_outer_moves: bool = False


@dataclass(frozen=True)
class Samples:
    """It builds a data set, or with `batched` a loader, of CPU tensors."""

    # The tensors of a sample that is an object with a `.to` of its own; none for a plain pair.
    fields: frozenset[str] = frozenset()
    batched: bool = False


@dataclass(frozen=True)
class Transform:
    """It builds a function that has this effect."""

    effect: Makes | Follows


@dataclass(frozen=True)
class Pipeline:
    """It builds a function that applies those of its first argument in turn."""

    # Steps that run a function of the user's, which may move what it is given.
    custom_steps: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Device:
    """An attribute that is its owner's device."""


@dataclass(frozen=True)
class Moves:
    """A method that puts modules, tensors and loaders' batches on its owner's device."""


@dataclass(frozen=True)
class Runs:
    """A method that calls methods of the user's, with batches on its owner's device."""

    # For each pattern of those methods, in the order in which they run, their first arguments.
    hooks: Mapping[str, HookArguments]
    # They are methods of the first argument, which is on the device meanwhile; else of the owner.
    on_argument: bool = False


@dataclass(frozen=True)
class Driver:
    """It builds an object that has a device: a GPU, wherever there is one."""

    # Its attributes and methods. One that is not listed is unreadable.
    members: Mapping[str, Effect]
    # The first parameter of its constructor, if that is a module which it moves and keeps.
    keeps: str | None = None
    # With one of these given as anything but one of `gpu_values`, it may stay on the CPU.
    switches: frozenset[str] = frozenset()
    gpu_values: tuple[str, ...] = ("auto", "gpu", "cuda")
    # With one of these, it refuses a machine that has no GPU.
    demanding_values: tuple[str, ...] = ("gpu", "cuda")
    # Further switches: keywords of a separate object of settings, wherever in the file it is built.
    settings_switches: frozenset[str] = frozenset()


Effect = (
    Harmless
    | Unreadable
    | Makes
    | Follows
    | Returns
    | Iterates
    | Starts
    | Counts
    | NeedsCpu
    | Model
    | ModuleBase
    | Samples
    | Transform
    | Pipeline
    | Device
    | Moves
    | Runs
    | Driver
)
# By dotted name, or by a pattern of `fnmatch`. The first pattern that matches counts.
Effects = dict[str, Effect]


def each(effect: Effect, text: str, prefix: str = "") -> Effects:
    return {prefix + name: effect for name in text.split()}
