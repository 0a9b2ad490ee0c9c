"""What is saved, and the loads that fail on it."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from devfix.data.code import Span
from devfix.data.facts.base import Fact, Operand
from devfix.data.known import Known
from devfix.data.machine import Backend
from devfix.data.sites import Site


@dataclass(frozen=True, slots=True)
class Saved:
    """What a `torch.save` call writes. Unlike a fact, it can be pickled."""

    # The file's name, where the code shows it.
    name: str | None
    span: Span
    machine: int
    contents: Known
    # The expressions that hold a whole module or optimizer, by their key in the checkpoint.
    objects: tuple[tuple[str | int | None, Span], ...] = ()
    # The kind of GPU that the file names.
    tag: Backend = "cuda"


@dataclass(frozen=True, slots=True)
class BareLoad(Fact):
    """A `torch.load` with no `map_location`, in a program that can run on this machine."""

    saved: Saved | None
    # What becomes of the result: it restores a module or optimizer; its tensors are used as well.
    restores: bool
    direct: bool
    # The kind of GPU that the file is seen to name.
    tag: Backend = "cuda"


@dataclass(frozen=True, slots=True)
class PickledWrapper(Fact):
    """A `DataParallel` comes out of a checkpoint, at `site`, on fewer GPUs than it had."""

    saved: Saved
    load: Site
    call: Site
    # The wrapper may be what brings an input to the GPU.
    moves_inputs: bool = False


@dataclass(frozen=True, slots=True)
class SavedWrapper(Fact):
    """A whole `DataParallel` is saved, and no loader in sight needs the whole object."""

    saved: Saved
    always: bool


@dataclass(frozen=True, slots=True)
class KeyMismatch(Fact):
    """`load_state_dict` gets keys with the `module.` prefix where it wants none, or the reverse."""

    saved: Saved | None
    state: Operand
    prefixed: bool


@dataclass(frozen=True, slots=True)
class CompiledKeys(Fact):
    """As `KeyMismatch`, for the `_orig_mod.` prefix of a compiled module."""

    saved: Saved | None
    state: ast.expr | None
    prefixed: bool
