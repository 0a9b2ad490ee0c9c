"""The flags that say whether work goes to a GPU, which have to take in MPS together."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis import guesses
from devfix.analysis.index.syntax import callee_name, last_name
from devfix.port.gpu.rewriter import Rewriter
from devfix.port.outline import Outline
from devfix.port.snapshot import Snapshot


def has_flag_left_on(snapshot: Snapshot) -> bool:
    """Whether an option such as `--cuda` is on by default, whatever the machine has."""
    for name, bindings in snapshot.settings.by_name.items():
        assigning = {it.outline for it in bindings if not (it.is_option or it.is_variable)}
        options = (it for it in bindings if it.is_option and it.outline not in assigning)
        if guesses.GPU_FLAG.fullmatch(name) and any(
            getattr(it.value, "value", 0) for it in options
        ):
            return True
    return False


def flags_to_widen(rewriter: Rewriter, deciding: set[str]) -> set[str]:
    """The flags that are `deciding`, and those that they are set from."""
    flags = set(deciding)
    # A flag that shows nothing by itself may still be set from a test for CUDA somewhere.
    for outline, own in rewriter.demands.items():
        for demand in own:
            tests = rewriter.conditions.around(outline, demand.node) if demand.places else ()
            for test, holds in tests:
                if not rewriter.conditions.signs(outline, test, holds):
                    flags |= set(filter(guesses.PLACES.is_in, _names_in(outline, test)))
    flags |= _handed_on(rewriter) if flags else set()
    new = flags
    while new:
        bindings = (it for name in new for it in rewriter.snapshot.settings.by_name.get(name, ()))
        sources = (name for it in bindings for name in _names_in(it.outline, it.value))
        new = set(filter(guesses.PLACES.is_in, sources)) - flags
        flags = flags | new
    return flags


def _names_in(outline: Outline, test: ast.expr) -> Iterator[str]:
    """The variables and the settings that a test reads as flags."""
    match test:
        case ast.BoolOp(values=parts):
            yield from (name for part in parts for name in _names_in(outline, part))
        case ast.UnaryOp(operand=inner) | ast.Compare(inner, [ast.Eq() | ast.Is()]):
            yield from _names_in(outline, inner)
        case _ if last_name(test) and not outline.qualified(test).startswith("torch."):
            yield last_name(test)


def _handed_on(rewriter: Rewriter) -> set[str]:
    """The flags that a call is given by position, and so are read under another name."""
    return {
        last_name(argument)
        for outline in rewriter.demands
        for call in outline.calls
        if callee_name(call) not in ("print", "format", "str")
        for argument in call.args
        if [it.kind for it in rewriter.conditions.signs(outline, argument, True)] == ["flag"]
    }
