"""The tracer of a promoted suite. It forgives every device error, and keeps the library's."""

from __future__ import annotations

from dataclasses import dataclass, field
from types import CodeType, TracebackType

import torch
from torch import Tensor

from ..backends import CPU
from ..faults import OF_PRECISION, Fault
from ..machine import machine
from ..tags import storage_of
from ..trace import hooks
from ..trace.describing import is_a
from ..trace.plan import Plan
from ..trace.records import Origin
from ..trace.stacks import frames, position
from ..trace.tracer import Tracer
from . import routes
from .fairness import Fairness
from .moving import Mover
from .roles import LIBRARY, TEST, Roles
from .stacks import LibraryStacks
from .visits import Visits


@dataclass(frozen=True)
class Hit:
    """A device error of the library's that a test met."""

    # With a traceback from the test to the library's line, as if it had been raised.
    error: Exception
    # The file and line that made each misplaced tensor.
    causes: list[tuple[str, int | None]]


@dataclass
class Observed:
    """In one test, or while a file of tests was imported."""

    # By the id of the fault's event.
    hits: dict[str, Hit] = field(default_factory=dict)
    used_gpu: bool = False
    reached: list[CodeType] = field(default_factory=list)


class SuiteTracer(Tracer):
    def __init__(self, plan: Plan, roles: Roles) -> None:
        super().__init__(plan)
        self.roles = roles
        self.mover = Mover(plan.gpus - 1)
        self.visits = Visits(roles, self.mover)
        self.stacks: LibraryStacks = LibraryStacks(plan.root, roles, self.visits)
        self.fairness = Fairness(self.visits, self.mover.target, self.generators)
        self._hits: dict[str, Hit] = {}

    def start(self) -> None:
        machine.observer = self
        machine.draws_as_cpu = True
        hooks.install(self)
        routes.install(self.visits, self.mover, self.fairness, self.roles)

    def may_be_wrong(self, place: int) -> bool:
        return place != self.mover.target

    def unexplained(self) -> None:
        """The library answers only for tensors that it was seen to make."""

    def _pin(self, origins: list[Origin | None]) -> None:
        """With the place: one test may give an operation the GPU operand that another does not."""
        call = self.stacks.here(bare=True)
        for first in (origin.first() for origin in origins if origin):
            if call and (key := ("pinned", first)) not in call.notes:
                call.notes[key] = True
                self.plan.report("pinned", **first.call.site(), at=call.site())

    def forgives(self, fault: Fault) -> bool:
        if fault.kind in OF_PRECISION:
            return False  # the test chose the dtype, and fails on the CPU too
        with self._reporting, torch._C.DisableTorchFunction():
            blamed = None if self.mover.state.retagging else self.fairness.blamed(fault)
            if blamed is None:
                return True
            origins = [storage_of(it)._origin for it in blamed.strays if is_a(it, Tensor)]
            for origin in filter(None, origins):
                self.stacks.refresh(origin)
            if not super().forgives(blamed):
                return False  # the library means to catch it
            name = vars(fault.error)["_devfix_fault"]
            if name not in self._hits:
                self._hits[name] = self._hit(blamed)
        return True

    def _hit(self, fault: Fault) -> Hit:
        traceback = None
        for frame in frames():
            if self.roles[frame.f_code.co_filename] in (TEST, LIBRARY):
                traceback = TracebackType(traceback, frame, frame.f_lasti, frame.f_lineno)
        strays = [storage_of(it) for it in fault.strays if is_a(it, Tensor)]
        is_misplaced = fault.partner is not None or any(it._place == CPU for it in strays)
        calls = [it._origin.first().call for it in strays if it._origin and is_misplaced]
        causes = [(it.code.co_filename, position(it.code, it.offset)[0]) for it in calls]
        return Hit(fault.error.with_traceback(traceback), list(dict.fromkeys(causes)))

    def escaped(self, error: BaseException) -> None:
        """An error that the library seemed to catch has ended a test after all."""
        if isinstance(error, Exception):
            self._hits |= {name: Hit(error, []) for name in self.faults_behind(error)}

    @property
    def used_gpu(self) -> bool:
        return self.mover.used_gpu

    def take_hits(self) -> dict[str, Hit]:
        hits, self._hits = self._hits, {}
        return hits

    def take(self) -> Observed:
        """What has happened since this was last called."""
        self.visits.running()
        observed = Observed(self.take_hits(), self.used_gpu, list(self.visits.reached.values()))
        self.visits.reached.clear()
        self.mover.used_gpu = False
        self.fairness.next_test()
        self.visits.left_device_unset = False
        self.stacks.epoch += 1
        return observed
