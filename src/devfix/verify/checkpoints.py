"""The line that writes the file which a snippet's `torch.load` reads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from devfix.findings import Witness
from devfix.known import Known
from devfix.verify.standins import is_wrapper

_STATE = Known("state")


def saving(witness: Witness, keys: Sequence[str], prefixed: bool | None) -> str:
    """`keys` are those that the statements read; `prefixed` says how a state dict's are spelt."""
    saved = witness.saved or _STATE
    if keys and saved.kind != "module":
        saved = Known("mapping", items={**dict.fromkeys(keys, _STATE), **saved.items})
    # A bare load fails for a GPU that the machine lacks. The other bugs need a file that loads.
    bare = witness.stops[-1].event == "loaded"
    device = f"cuda:{witness.machine}" if bare else "cuda:0" if witness.machine else "cpu"
    return f'save_from("{device}", {_contents(saved, bool(prefixed))})'


def _contents(known: Known, prefixed: bool) -> str:
    if is_wrapper(known):
        return "on_two_gpus(Layer())"
    if known.kind == "module":
        return "Layer()"
    if known.kind == "tensor":
        return "torch.ones(2)"
    if known.kind == "mapping" and known.items:
        return "{" + ", ".join(f"{key!r}: {item}" for key, item in _items(known, prefixed)) + "}"
    if known.kind == "sequence" and known.items:
        return "[" + ", ".join(item for _, item in _items(known, prefixed)) + "]"
    if known.kind in ("number", "constant"):
        return "1"
    return f'{{"{"module." * prefixed}gain": torch.tensor([7.0])}}'


def _items(known: Known, prefixed: bool) -> Iterator[tuple[str | int, str]]:
    return ((key, _contents(item, prefixed)) for key, item in known.items.items())
