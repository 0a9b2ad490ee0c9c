"""Files that are written on one machine and read on another."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace

from devfix.findings import Witness
from devfix.known import Known
from devfix.verify.calls import CHECKPOINT
from devfix.verify.draft import Draft
from devfix.verify.expressions import Copier
from devfix.verify.route import Unsliceable, Visit
from devfix.verify.scenarios.operation import ASSERTION, DEVICE_ERROR, Operation
from devfix.verify.standins import is_wrapper


class Checkpoint(Operation):
    """The file comes from another machine, or is written for one."""

    def last(self, draft: Draft, copier: Copier) -> None:
        visit, stop = copier.visit, self.witness.stops[-1]
        call = visit.node(stop)
        if stop.event == "saved":
            self.expected = ASSERTION
            draft.operation(copier, stop)
            loaded = f'contents_of(torch.load("{CHECKPOINT}", "cpu", weights_only=False))'
            whole = "isinstance(it, nn.DataParallel) or str(it).startswith('module.')"
            draft.assertion(f"not any({whole} for it in {loaded})", "the file holds a DataParallel")
        elif self._restores(visit):
            self.expected = ASSERTION + "|Error.s. in loading state_dict"
            self.changes.add("format")  # no weights arrived before, so there is nothing to compare
            if draft.variant == "baseline":
                self._model = self._receiver(draft, copier, call)
            draft.operation(copier, stop)
            arrived = f"all(weight.item() == 7 for weight in {self._model}.parameters())"
            draft.assertion(arrived, "the weights were not loaded")
        else:
            self.expected = DEVICE_ERROR + "|^IndexError"
            draft.operation(copier, stop)

    def _restores(self, visit: Visit) -> bool:
        call = visit.version.old.enclosing(self.witness.stops[-1].span)[-1]
        return isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "load_state_dict"

    def _receiver(self, draft: Draft, copier: Copier, call: ast.expr | None) -> str:
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.args):
            raise Unsliceable("the state dict is not passed by position")
        self.prefixed = not is_wrapper(copier.known(call.func.value))
        path = copier.source(call.func.value, "module")
        if part := draft.cast.parts.get(path):
            name = None if self.prefixed else "torch.nn.DataParallel"
            part.known = replace(part.known, kind="module", name=name, items={})
        copier.swaps[call] = call.args[0]
        return path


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
