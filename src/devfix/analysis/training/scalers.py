"""Modules that are cast to float16, and the `GradScaler` that then steps their optimizer."""

from __future__ import annotations

import ast
from typing import NamedTuple

from devfix.analysis import guesses
from devfix.analysis.devices.device_expressions import as_device
from devfix.analysis.devices.guards import together
from devfix.analysis.devices.library_use import LibraryUse
from devfix.analysis.devices.moves import dtype_name
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.values import Module, Optimizer
from devfix.analysis.devices.views import children
from devfix.analysis.index.file import index_of
from devfix.analysis.index.syntax import method_name, receiver
from devfix.analysis.python.store import Cells
from devfix.analysis.python.values import Call, Const, Guard, Value
from devfix.analysis.training.ranks import is_rank
from devfix.data.facts import HalfWeights
from devfix.data.grades import PROVED
from devfix.data.sites import Site
from devfix.libraries import precision, pytorch

_DEEPEST = 8
_FREEZING = ("requires_grad", "requires_grad_")


class _Cast(NamedTuple):
    # Kept, so that no other takes their id.
    cells: Cells
    site: Site
    guards: tuple[Guard, ...]


class Scalers:
    def __init__(self, run: Run) -> None:
        self._run = run
        # Each with what switches it on, if that is not decided.
        self._made: dict[Value, ast.expr | None] = {}
        self._casts: dict[int, _Cast] = {}
        # Some module may have another dtype than float32.
        self.has_seen_a_cast = False

    def note(self, use: LibraryUse, result: Value) -> None:
        if use.function in precision.SCALERS and not use.call.spread_keywords:
            enabled = use.call.get(precision.SCALERS[use.function], "enabled")
            if enabled is None or isinstance(enabled.value, Const):
                if enabled is None or getattr(enabled.value, "value", None):
                    self._made[result] = None
            else:
                self._made[result] = enabled.node
        elif isinstance(result, Module) and use.function:
            self.has_seen_a_cast |= "dtype" in use.call.keywords or bool(use.call.spread_keywords)
        elif isinstance(use.subject, Module) and not use.function:
            is_move = all(as_device(self._run, it.value) or is_rank(it.value) for it in use.call)
            self.has_seen_a_cast |= use.name in (*pytorch.CASTS, "type") or (
                use.name == "to" and not is_move
            )
            named = [dtype_name(it.value) for it in use.call if use.name == "to"]
            if use.name == "half" or "float16" in named:
                self.cast(use.subject, self._run.site(use.call.node))
            elif use.name in pytorch.CASTS or use.name == "type" or any(named):
                self.cast(use.subject, None)

    def cast(self, module: Module, site: Site | None, depth: int = 0) -> None:
        """With no `site`, it is no longer known to be float16."""
        self._casts.pop(id(module.cells), None)
        if site is not None:
            self._casts[id(module.cells)] = _Cast(module.cells, site, tuple(self._run.path))
        for part in children(module.cells) if self._casts and depth < _DEEPEST else ():
            if isinstance(part, Module):
                self.cast(part, site, depth + 1)

    def check(self, call: Call) -> None:
        run, optimizer = self._run, call.value(0, "optimizer")
        is_step = method_name(call.node) in precision.UNSCALING
        if not is_step or not isinstance(optimizer, Optimizer):
            return
        scaler = run.seen(receiver(call.node))
        casts = (self._casts.get(id(cells)) for cells in optimizer.homes)
        cast = next(filter(None, casts), None)
        if cast is None or scaler not in self._made:
            return
        basis = together(run.path, cast.guards)
        if basis is None:
            return
        switch = self._made[scaler]
        tests = {ast.unparse(it.test): it.outcome for it in cast.guards if it.test}
        if switch is None:
            basis |= guesses.SOME_PATHS if tests else PROVED
        elif not tests or tests.get(ast.unparse(switch)):
            basis |= guesses.AUTOCAST_IS_ON
        else:
            basis |= guesses.TESTS_AGREE
        files = (run.frame.file, index_of(cast.site.code))
        if any(it.stores("data") or it.mentions(*_FREEZING) for it in files):
            basis |= guesses.MAYBE_TRAINED
        run.report(HalfWeights(run.site(call.node), 1, cast.site), basis)
