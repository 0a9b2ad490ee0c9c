"""What a snippet left behind, as plain data, and how two such records differ."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from numbers import Number
from types import SimpleNamespace
from typing import Any

import torch
from torch import nn

_DEEPEST = 8
_MOST_VALUES = 4096


@dataclass
class Numbers:
    """A tensor, an array or a number. Only a tensor is held to its dtype and `requires_grad`."""

    shape: tuple[int, ...]
    values: list[complex]
    dtype: str | None = None
    requires_grad: bool | None = None
    device: str = "cpu"
    # The addresses that it occupies. They mean something only within one snapshot.
    memory: range = range(0)
    # How often it has been written to in place.
    version: int = 0


@dataclass
class Snapshot:
    # By the expression that reaches each, such as "self.table" or "losses[0]".
    leaves: dict[str, object] = field(default_factory=dict)
    generator: bytes = b""

    def add(self, path: str, value: Any, depth: int = 0) -> None:
        if isinstance(value, nn.DataParallel):
            value = value.module
        if isinstance(value, torch.Tensor):
            self.leaves[path] = _numbers(value)
        elif type(value).__module__ == "numpy" and value.dtype.kind in "biufc":
            values, start = value.ravel()[:_MOST_VALUES].tolist(), value.__array_interface__["data"]
            extent = range(start[0], start[0] + value.nbytes * bool(value.shape))
            self.leaves[path] = Numbers(value.shape, values, memory=extent)
        elif isinstance(value, (Number, type(None))):
            self.leaves[path] = value if value is None else Numbers((), [value])  # type: ignore[list-item]
        elif depth < _DEEPEST:
            for step, part in _parts(value).items():
                self.add(path + step, part, depth + 1)
            if isinstance(value, nn.Module):
                # A buffer that is saved adds a key which existing checkpoints lack.
                saved = value.state_dict().keys() & dict(value.named_buffers(recurse=False)).keys()
                self.leaves[f"the saved buffers of {path}"] = sorted(saved)

    def of(self, names: Collection[str]) -> Snapshot:
        """The part that is reached from these variables."""
        kept = {path: leaf for path, leaf in self.leaves.items() if variable(path) in names}
        return Snapshot(kept, self.generator)

    def numbers(self) -> dict[str, Numbers]:
        return {path: leaf for path, leaf in self.leaves.items() if isinstance(leaf, Numbers)}

    def versions(self) -> dict[str, int]:
        return {path: leaf.version for path, leaf in self.numbers().items()}

    def sharing(self, path: str) -> set[str]:
        """The other leaves whose memory overlaps this one's."""
        spans = {name: leaf.memory for name, leaf in self.numbers().items()}
        own = spans.pop(path, range(0))
        return {n for n, it in spans.items() if max(own.start, it.start) < min(own.stop, it.stop)}


def variable(path: str) -> str:
    return re.split(r"[.\[]", path)[0]


def snapshot(names: Mapping[str, object]) -> Snapshot:
    state = Snapshot(generator=bytes(torch.get_rng_state().tolist()))
    for name, value in names.items():
        state.add(name, value)
    return state


def difference(old: Snapshot, new: Snapshot, ignored: Collection[str]) -> str | None:
    """The first way in which `new` departs from `old`, apart from the `ignored` aspects."""
    if "format" in ignored:
        return None
    for path, one in old.leaves.items():
        other = new.leaves.get(path)
        if isinstance(one, Numbers) and isinstance(other, Numbers):
            if aspect := _changed_aspect(one, other, ignored):
                return f"it changes the {aspect.format(path)}"
        elif one != other and (isinstance(one, Numbers) or path in new.leaves):
            return f"it changes {path}"
    if old.generator != new.generator and "values" not in ignored:
        return "it changes the state of the random generator"
    return None


def displacement(old: Snapshot, new: Snapshot) -> str | None:
    """The first value that is on another device in `new`."""
    others = new.numbers()
    for path, one in old.numbers().items():
        if path in others and others[path].device != one.device:
            return f"it moves `{path}` from {one.device} to {others[path].device}"
    return None


def _changed_aspect(one: Numbers, other: Numbers, ignored: Collection[str]) -> str | None:
    if one.shape != other.shape:
        return f"shape of `{{}}` from {one.shape} to {other.shape}"
    if one.dtype and other.dtype:
        if one.dtype != other.dtype:
            return (
                None if "dtype" in ignored else f"dtype of `{{}}` from {one.dtype} to {other.dtype}"
            )
        if one.requires_grad != other.requires_grad and "requires_grad" not in ignored:
            return "`requires_grad` of `{}`"
    if "values" in ignored or "dtype" in ignored:
        return None
    # Real GPUs round differently, and may multiply matrices in TF32.
    tolerance = 1e-2 if "rounding" in ignored else 1e-5
    for a, b in zip(one.values, other.values, strict=True):
        if not (a == b or (a != a and b != b) or abs(a - b) <= tolerance * (1 + abs(a)) < 1e300):
            return "values of `{}`"
    return None


def _numbers(tensor: torch.Tensor) -> Numbers:
    dtype = str(tensor.dtype).removeprefix("torch.")
    if isinstance(tensor, (nn.UninitializedParameter, nn.UninitializedBuffer)) or tensor.is_meta:
        return Numbers((), [], dtype)
    values = tensor.detach().to_dense().flatten()[:_MOST_VALUES].tolist()
    found = Numbers(tuple(tensor.shape), values, dtype, tensor.requires_grad, str(tensor.device))
    found.version = 0 if tensor.is_inference() else tensor._version
    if tensor.layout == torch.strided:
        storage = tensor.untyped_storage()
        found.memory = range(storage.data_ptr(), storage.data_ptr() + storage.nbytes())
    return found


def _parts(value: object) -> dict[str, object]:
    """A container's contents. A list and a `ModuleList` of the same layers have the same."""
    if isinstance(value, (Mapping, nn.ModuleDict, nn.ParameterDict)):
        return {f"[{key!r}]": part for key, part in value.items()}
    if isinstance(value, (list, tuple, nn.ModuleList, nn.ParameterList)):
        return {f"[{index}]": part for index, part in enumerate(value)}
    if isinstance(value, torch.optim.Optimizer):
        return {".state": list(value.state.values())}
    if isinstance(value, nn.Module):
        fields = {name: part for name, part in vars(value).items() if name not in _MODULE_FIELDS}
        fields.update(value.named_children())
        fields.update(value.named_parameters(recurse=False))
        fields.update(value.named_buffers(recurse=False))
        return {f".{name}": part for name, part in fields.items()}
    if isinstance(value, SimpleNamespace):
        return {f".{name}": part for name, part in vars(value).items()}
    return {}


_MODULE_FIELDS = {*vars(nn.Module()), "_flat_weights", "_flat_weight_refs"}
