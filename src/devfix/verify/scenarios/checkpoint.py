"""Files that are written on one machine and read on another."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace

from devfix.data.code import dotted_names
from devfix.data.findings import Stop, Witness
from devfix.data.known import Kind, Known
from devfix.verify.errors import ASSERTION, DEVICE_ERROR, NoSnippet
from devfix.verify.scenarios.operation import FailingOperation
from devfix.verify.snippets.calls import CHECKPOINT
from devfix.verify.snippets.expressions import Copier
from devfix.verify.snippets.writer import SnippetWriter
from devfix.verify.standins.options import is_wrapper


class Checkpoint(FailingOperation):
    """The file comes from another machine, or is written for one."""

    # The text of a model that is no variable.
    _unnamed = ""

    def write_last(self, writer: SnippetWriter, copier: Copier) -> None:
        stop = self.witness.stops[-1]
        if stop.event == "saved":
            self.expected = ASSERTION
            writer.operation(copier, stop)
            loaded = f'contents_of(torch.load("{CHECKPOINT}", "cpu", weights_only=False))'
            whole = "isinstance(it, nn.DataParallel) or str(it).startswith('module.')"
            writer.assertion(
                f"not any({whole} for it in {loaded})", "the file holds a DataParallel"
            )
        elif stop.event == "restored":
            self._restore(writer, copier, stop)
        else:
            self.expected = DEVICE_ERROR + "|^IndexError"
            writer.operation(copier, stop)

    def _restore(self, writer: SnippetWriter, copier: Copier, stop: Stop) -> None:
        """The keys have a prefix that the model's lack, or the reverse.

        It is "module.", unless the witness has one for its subject: "" for a compiled model.
        """
        self.expected = ASSERTION + "|Error.s. in loading state_dict"
        self.changes.add("format")  # no weights arrived before, so there is nothing to compare
        visit, call = copier.visit, copier.visit.node(stop)
        if not isinstance(call, ast.Call):
            raise NoSnippet("the state dict is not loaded by a call")
        if writer.variant == "baseline":
            self._inspect(writer, copier, call)
        if dotted_names(getattr(call.func, "value", call)) is None and writer.variant != "after":
            self._unnamed = visit.code.segment(getattr(call.func, "value", call))
        if self._unnamed:
            self._model = writer.own_variable("model")
            writer.add(f"{self._model} = Layer()")
        if self.witness.subject == "" and writer.variant != "baseline":
            writer.add(f"{self._model} = torch.compile({self._model})")
        writer.add(f"{writer.own_variable('state')} = {_weights(self._prefix)}")
        for node in ast.walk(call):
            if isinstance(node, ast.expr) and visit.code.segment(node) == self._state:
                copier.swaps[node] = writer.own_variable("state")
            elif isinstance(node, ast.expr) and visit.code.segment(node) == self._unnamed:
                copier.swaps[node] = self._model
        if writer.variant != "baseline":
            writer.operation(copier, stop)
            arrived = f"all(weight.item() == 7 for weight in {self._model}.parameters())"
            writer.assertion(arrived, "the weights were not loaded")

    def _inspect(self, writer: SnippetWriter, copier: Copier, call: ast.Call) -> None:
        given = [*call.args, *(it.value for it in call.keywords if it.arg == "state_dict")]
        if not (isinstance(call.func, ast.Attribute) and given):
            raise NoSnippet("the state dict is not passed in plain sight")
        wrapped = is_wrapper(copier.known(call.func.value))
        given_prefix = self.witness.subject
        self._prefix = ("" if wrapped else "module.") if given_prefix is None else given_prefix
        self._state = copier.visit.code.segment(given[0])
        self._model = copier.source(call.func.value, "module")
        if variable := writer.namespace.free.get(self._model):
            name = "torch.nn.DataParallel" if wrapped else None
            variable.known = replace(variable.known, kind="module", name=name, items={})


def _weights(prefix: str) -> str:
    """The state dict of a `Layer`."""
    return f'{{"{prefix}own_scale": torch.tensor([7.0])}}'


def saving(witness: Witness, keys: Sequence[str], kind: Kind = "state") -> str:
    """`keys` are those that the statements read. What is not known of the file is of `kind`."""
    saved = witness.saved or Known(kind)
    if keys and saved.kind != "module":
        saved = Known("mapping", items={**dict.fromkeys(keys, Known(kind)), **saved.items})
    # A bare load fails for a GPU that the machine lacks. The other bugs need a file that loads.
    bare = witness.stops[-1].event == "loaded"
    device = f"cuda:{witness.machine}" if bare else "cuda:0" if witness.machine else "cpu"
    device = "mps" if witness.tag == "mps" else device
    return f'save_from("{device}", {_contents(saved)})'


def _contents(known: Known) -> str:
    if is_wrapper(known):
        return "on_two_gpus(Layer())"
    if known.kind == "module":
        return "Layer()"
    if known.kind == "tensor":
        return "torch.ones(1)"  # it can be taken for a number, too
    if known.kind == "mapping" and known.items:
        return "{" + ", ".join(f"{key!r}: {_contents(it)}" for key, it in known.items.items()) + "}"
    if known.kind == "sequence" and known.items:
        return "[" + ", ".join(map(_contents, known.items.values())) + "]"
    if known.kind in ("number", "constant"):
        return "1"
    return _weights("")
