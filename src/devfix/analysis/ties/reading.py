"""Reading whole programs for their ties."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from devfix.analysis.devices.run import Observations
from devfix.analysis.index.file import File
from devfix.analysis.index.project import Project
from devfix.analysis.python.interpreter import Reading
from devfix.analysis.reader import Reader
from devfix.analysis.ties.graph import Ties
from devfix.analysis.ties.meetings import is_surely_a_tensor
from devfix.analysis.ties.starts import TieRun
from devfix.data.machine import ONE_GPU, Machine


def find_ties(project: Project, programs: Iterable[File]) -> Ties:
    """A variable shows itself to be a library's tensor only by its uses, so it takes two reads."""
    files = list(programs)
    known_tensors = _read(project, files, frozenset())[1]
    return _read(project, files, known_tensors)[0]


def _read(
    project: Project, files: list[File], known_tensors: frozenset[ast.AST]
) -> tuple[Ties, frozenset[ast.AST]]:
    ties, runs = Ties(), list[TieRun]()

    def make_run(observed: Observations, machine: Machine) -> TieRun:
        runs.append(TieRun(observed, machine, ties, known_tensors))
        return runs[-1]

    for file in files:
        Reader(Observations(Reading(project, file)), make_run, only=lambda _: False).read(ONE_GPU)
        for settle in runs[-1].later:
            settle()
    variables = (pair for run in runs for pair in run.foreign_variables)
    return ties, frozenset(name for name, value in variables if is_surely_a_tensor(value))
