"""Attention masks that a layer may never read, and that can then be on any device."""

from __future__ import annotations

from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import pin
from devfix.analysis.devices.values import Tensor, Weight
from devfix.analysis.python.values import (
    UNKNOWN,
    Argument,
    Call,
    Const,
    Value,
    alternatives,
    is_none,
)
from devfix.libraries.pytorch import SOME
from devfix.libraries.pytorch_operations import ATTENTION_LAYERS, NOT_CAUSAL, Attention


def unread_masks(run: Run, layer: str, call: Call) -> list[Argument]:
    signature, attentions = ATTENTION_LAYERS.get(layer, ("", ()))
    given = {**dict(zip(signature.split(), call.arguments, strict=False)), **call.keywords}
    absent = UNKNOWN if call.spread or call.spread_keywords else None
    unread = [given[it.mask] for it in attentions if _may_be_unread(it, given, absent)]
    for mask in unread:
        pin(run, getattr(mask.value, "at", None))  # if it is read after all, its place matters
    return unread


def _may_be_unread(attention: Attention, given: dict[str, Argument], absent: Value | None) -> bool:
    def options(name: str) -> tuple[Value | None, ...]:
        return alternatives(given[name].whole) if name in given else (absent,)

    if attention.mask not in given:
        return False
    if all(isinstance(each, (Tensor, Weight)) for each in options(attention.padding)):
        return False
    if attention.unless and not any(_may_be(False, each) for each in options(attention.unless)):
        return False
    detected = attention.detects and _may_be_causal(given[attention.mask])
    return any(detected if is_none(it) else _may_be(True, it) for it in options(attention.hint))


def _may_be(truth: bool, value: Value | None) -> bool:
    return bool(value.value) == truth if isinstance(value, Const) else value is not None


def _may_be_causal(mask: Argument) -> bool:
    """A mask that has a name may have been filled in place, so only a fresh one is judged."""
    if getattr(mask.value, "rank", None) not in (None, SOME, 2):
        return False
    at = getattr(mask.value, "at", None)
    step = at.trail if at else None
    return not (step and step.site.node is mask.node and step.detail in NOT_CAUSAL)
