"""The interpreter with everything that devices add to it."""

from __future__ import annotations

from collections.abc import Hashable

# Importing these registers their handlers.
from devfix.analysis.devices import (  # noqa: F401
    attributes,
    checkpoints,
    copies,
    device_expressions,
    distributions,
    escapes,
    flags,
    following,
    frameworks,
    indexing,
    instances,
    introspection,
    joins,
    library_calls,
    machine_calls,
    meetings,
    module_methods,
    opaque,
    statements,
    trails,
)
from devfix.analysis.devices.frame_views import FrameView
from devfix.analysis.devices.guards import is_about_devices
from devfix.analysis.devices.repeats import likeness
from devfix.analysis.devices.run import Run
from devfix.analysis.python.store import Cells, Changes
from devfix.analysis.python.values import Guard, Value


class DeviceRun(Run):
    assume = flags.assume
    blend = joins.blend
    call_unknown = trails.unknown_call
    call_unknown_method = statements.call_unknown_method
    compute = meetings.compute
    cut_short = following.cut_short
    discard = statements.discard
    execute_chosen = flags.execute_chosen
    follow = trails.follow
    has_attribute = introspection.has_attribute
    inside = following.inside
    instantiate = instances.instantiate
    named = statements.named
    on_first_turn = joins.on_first_turn
    outline = joins.outline
    principal = joins.principal
    string = device_expressions.device_string
    unpacked = statements.unpacked
    update = statements.update
    within = statements.within

    def store(self, cells: Cells, key: Hashable, value: Value | None) -> None:
        old = None if cells is self.frame.cells else cells.get(key)
        if (
            old is not None
            and old is not value
            and (value is None or likeness(old) != likeness(value))
        ):
            self.epoch = self.clock
        Run.store(self, cells, key, value)

    def rollback(self) -> Changes:
        if self.epoch >= self._branch_start:
            self.epoch = self.clock
        return super().rollback()

    def keep_in_place(self, value: Value) -> None:
        trails.pin(self, getattr(value, "at", None))

    def view(self) -> FrameView:
        return FrameView(self)

    def is_worth_keeping(self, guard: Guard) -> bool:
        return is_about_devices(guard.test)
