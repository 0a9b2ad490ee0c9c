"""What every fact has, and the operands that facts speak of."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from devfix.data.findings import EntryName
from devfix.data.grades import PROVED, Basis
from devfix.data.known import Known
from devfix.data.machine import Backend, Machine
from devfix.data.sites import Site, Step


@dataclass(frozen=True, slots=True)
class Operand:
    # The operand's expression in the operation, where it has one of its own.
    node: ast.expr | None
    known: Known
    trail: Step | None
    # It has this value on only some paths.
    sometimes: bool = False


@dataclass(frozen=True, slots=True)
class Fact:
    site: Site
    # The number of GPUs of the machine on which this holds.
    machine: int
    basis: Basis = field(default=PROVED, kw_only=True)
    # The function that was being read for any caller; None for a program.
    entry: EntryName | None = field(default=None, kw_only=True)
    backend: Backend = field(default="cuda", kw_only=True)

    @property
    def on(self) -> Machine:
        return Machine(self.machine, self.backend)
