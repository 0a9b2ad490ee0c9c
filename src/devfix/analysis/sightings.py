"""Every call that a file's code makes on a machine with one GPU, with what is known there."""

from __future__ import annotations

import ast
from collections import defaultdict
from dataclasses import dataclass, field

from devfix.analysis.devices.run import Observations
from devfix.analysis.devices.semantics import DeviceRun
from devfix.analysis.index.file import File
from devfix.analysis.index.project import Project
from devfix.analysis.python.interpreter import Reading
from devfix.analysis.python.values import Value
from devfix.analysis.reader import Reader
from devfix.data.machine import ONE_GPU
from devfix.data.sites import Site


class ThoroughRun(DeviceRun):
    """It passes over nothing for the sake of speed."""

    @property
    def is_saving(self) -> bool:
        return False


@dataclass
class Sightings:
    # The calls that a program comes to, and those of functions that are read for any caller.
    in_programs: dict[ast.AST, list[Site]] = field(default_factory=lambda: defaultdict(list))
    in_functions: dict[ast.AST, list[Site]] = field(default_factory=lambda: defaultdict(list))

    def of(self, call: ast.AST) -> list[Site]:
        return self.in_programs.get(call) or self.in_functions.get(call) or []

    def read(self, project: Project, file: File) -> None:
        sightings = self

        class Watching(ThoroughRun):
            def eval_whole(self, node: ast.expr) -> Value:
                value = super().eval_whole(node)
                if type(node) is ast.Call and self.frame.statement is not None:
                    seen = sightings.in_programs if self.entry.eager else sightings.in_functions
                    seen[node].append(self.site(node))
                return value

        Reader(Observations(Reading(project, file)), Watching).read(ONE_GPU)
