"""What the whole project shows of its author's intent, as further guesses behind a finding."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import PurePath
from typing import NamedTuple

from devfix.analysis import guesses
from devfix.analysis.devices.signs import is_program, uses_gpu
from devfix.analysis.index.file import File, is_package
from devfix.analysis.index.project import Project, is_published
from devfix.analysis.index.syntax import callee_name
from devfix.analysis.index.users import Reach, closure
from devfix.data.code import Span
from devfix.data.findings import EntryName, Finding
from devfix.data.grades import PROVED, Basis
from devfix.libraries import effect_of
from devfix.libraries.effects import Pipeline

# The guesses by which a value is on a GPU only because some caller may have put it there.
_BY_CALLER = (
    guesses.ANY_DEVICE | guesses.TAKES_TENSORS | guesses.TAKES_A_DEVICE | guesses.FORWARD_PASS
)
_SUPPOSES_GPU = _BY_CALLER | guesses.GIVEN_DEVICE | guesses.WANTED_THERE


class Program(NamedTuple):
    """What the analysis of a script or a notebook has shown."""

    path: str
    needs_gpu: bool
    # The operations that it runs wholly on the CPU, though it has a GPU.
    on_cpu: frozenset[Span]
    # The functions, by file and name, that it gives a CPU tensor to.
    given_cpu: frozenset[tuple[str, str]]
    # The loads of a file that it has just written itself.
    reloads: frozenset[Span]


class ProjectIntent:
    """For one project, with the files that `list_files` gives. Each question is asked lazily."""

    def __init__(
        self,
        project: Project,
        root: str,
        list_files: Callable[[], Sequence[str]],
        programs: Sequence[Program],
    ) -> None:
        self._project, self._root = project, root
        self._list_files = cache(list_files)
        self._reach = cache(lambda path: Reach(closure(project, path)))
        self._uses_gpu = cache(self._any_file_uses_gpu)
        self._has_program = cache(self._any_program_in)
        self._files_by_folder = cache(self._group_files)
        self._is_package = cache(is_package)
        self._is_application = cache(self._serves_programs)
        self._programs = [program for program in programs if self._can_be_run(program.path)]

    def basis_for(self, finding: Finding) -> Basis:
        entry = finding.entry
        is_load = not finding.basis.isdisjoint(guesses.SAVED_ON_GPU | guesses.MAYBE_SAVED_ON_GPU)
        supposes_gpu = is_load or not finding.basis.isdisjoint(_SUPPOSES_GPU)
        if entry is not None and not self._is_application(entry.path):
            return guesses.UNCALLED if is_load and not self._is_mentioned(entry) else PROVED
        if supposes_gpu and guesses.PASTED.isdisjoint(finding.basis) and not self._uses_gpu():
            return guesses.NEVER_ON_GPU
        if entry is None:
            return PROVED
        programs = [each for each in self._programs if self._reach(each.path).reaches(*entry)]
        if not programs:
            return guesses.UNCALLED
        if not finding.machine and all(program.needs_gpu for program in programs):
            return guesses.GPU_ONLY
        if any(finding.span in program.reloads for program in programs):
            return guesses.LOADED_BY_ITSELF
        if supposes_gpu and not is_load and entry.cls and self._is_transform(entry.cls):
            return guesses.KEPT_ON_CPU
        uses = [finding.span, *(related.span for related in finding.related)]
        if not finding.basis.isdisjoint(_BY_CALLER - guesses.FORWARD_PASS) and any(
            span in program.on_cpu for program in programs for span in uses
        ):
            return guesses.KEPT_ON_CPU
        if not finding.basis.isdisjoint(guesses.TAKES_TENSORS) and any(
            (entry.path, entry.function) in program.given_cpu for program in programs
        ):
            return guesses.ANY_DEVICE
        return PROVED

    def _serves_programs(self, path: str) -> bool:
        """Whether the file is there for the project's programs, and not for callers elsewhere."""
        if is_published(self._root, path):
            return False
        if any(path in self._reach(program.path).paths for program in self._programs):
            return True
        return any(self._has_program(str(folder)) for folder in PurePath(path).parents)

    def _any_program_in(self, folder: str) -> bool:
        files = self._files_by_folder().get(folder, ())
        return any(self._project.asks(it, is_program) for it in files if self._can_be_run(it))

    def _group_files(self) -> dict[str, list[str]]:
        grouped: dict[str, list[str]] = {}
        for path in self._list_files():
            grouped.setdefault(os.path.dirname(path), []).append(path)
        return grouped

    def _can_be_run(self, path: str) -> bool:
        """A script inside a package is a library's own tool."""
        folder = os.path.dirname(path)
        return folder == self._root or not self._is_package(folder)

    def _any_file_uses_gpu(self) -> bool:
        return any(self._project.asks(path, uses_gpu) for path in self._list_files())

    def _is_transform(self, cls: str) -> bool:
        """A step of a data set's pipeline gets its samples before they are batched and moved."""
        asks = self._project.asks
        return any(asks(path, _puts_in_a_pipeline, cls, word=cls) for path in self._list_files())

    def _is_mentioned(self, entry: EntryName) -> bool:
        name = entry.cls if entry.cls and entry.function == "__init__" else entry.function
        return any(self._project.asks(path, _uses, name, word=name) for path in self._list_files())


def _puts_in_a_pipeline(file: File, cls: str) -> bool:
    pipelines = (
        it for it in file.whole.calls if isinstance(effect_of(file.qualified(it.func)), Pipeline)
    )
    return any(callee_name(step) == cls for it in pipelines for step in file.contents(it).calls)


def _uses(file: File, name: str) -> bool:
    attributes = (node for node in file.whole.attribute_nodes if node.attr == name)
    return name in file.whole.names or any(
        not file.qualified(node).startswith("torch.") for node in attributes
    )
