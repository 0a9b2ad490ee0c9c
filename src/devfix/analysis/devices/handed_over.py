"""A new CPU tensor that a function hands to its caller, whose own tensors may be on a GPU."""

from __future__ import annotations

from devfix.analysis import guesses
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import made_on_cpu
from devfix.analysis.devices.values import CERTAIN, Opaque, Tensor
from devfix.analysis.python.values import Call, Seq, Value, alternatives, members
from devfix.data.facts import HandedOver
from devfix.data.machine import ONE_GPU


def _report(run: Run, whole: Value, to: str) -> None:
    node = run.entry.node
    if node is None or run.machine != ONE_GPU or guesses.CPU_WORK.is_in(node.name):
        return
    for value in alternatives(whole):
        for item in members(value) if isinstance(value, Seq) and value.kind == "tuple" else [value]:
            if isinstance(item, Tensor) and item.at and item.at.trail and made_on_cpu(item.at):
                site = item.at.trail.history()[0].site
                if site.function is node:
                    run.report(HandedOver(site, run.machine.gpus, to), guesses.WANTED_THERE)


def check_result(run: Run, result: Value) -> None:
    """Of a function that was read for any caller."""
    node = run.entry.node
    given = run.reading.calls[node][-1].arguments.values() if node else ()
    if any(isinstance(it, Opaque) and it.is_received and it.evidence == CERTAIN for it in given):
        _report(run, result, "is returned")


def check_arguments(run: Run, receiver: Opaque, call: Call) -> None:
    """Of a method of something that the caller has passed."""
    if receiver.is_received and receiver.parent is None:
        for argument in call:
            if getattr(argument.value, "rank", None) != 0:
                _report(run, argument.whole, "is given to an object of the caller's")
