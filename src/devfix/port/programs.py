"""Which files are programs, what each one imports, and which of them have to change together."""

from __future__ import annotations

import os
from collections.abc import Iterable

from devfix.analysis.devices.signs import does_work, is_program
from devfix.analysis.index.file import File
from devfix.analysis.index.users import IMPORTS_BY_NAME, closure, imported_files
from devfix.port.draft import Draft


def _trains(file: File) -> bool:
    return file.mentions("optim", "backward")


class Programs:
    def __init__(self, draft: Draft, named: str | None = None) -> None:
        """`named` is a file that the user has said is a program."""
        self._project = draft.project
        files = draft.files(draft.workspace.files)
        self._imports = {f.code.path: imported_files(draft.project, f) for f in files}
        imported = {it for path, own in self._imports.items() for it in own if it != path}
        # An imported file with a test under its main guard is a helper. A training script is not.
        training = {file.code.path for file in files if is_program(file) and _trains(file)}
        imported -= training.difference(*(self._imports[it] - {it} for it in training))
        self.scripts = [
            path
            for file in files
            if (path := file.code.path) == named
            or path.endswith(".ipynb")
            or (path not in imported and does_work(file))
        ]
        reached = {path for script in self.scripts for path in self.files_of(script)}
        unreached = [path for path in self._imports if path not in reached]
        self._unnamed = {script: self._loaded_unseen(script, unreached) for script in self.scripts}

    def files_of(self, script: str) -> list[str]:
        return [file.code.path for file in closure(self._project, script)]

    def may_load(self, script: str) -> list[str]:
        """Its files, and those that it may import by a name it computes or through `sys.path`."""
        return [*self.files_of(script), *self._unnamed.get(script, ())]

    def _loaded_unseen(self, script: str, unreached: list[str]) -> list[str]:
        files = closure(self._project, script)
        if any(file.mentions(*IMPORTS_BY_NAME) for file in files):
            return unreached
        modules = {name.partition(".")[0] for file in files for name in file.imports.values()}
        modules |= {getattr(it, "module", "") for file in files for it in file.import_statements}
        named = [it for it in unreached if os.path.basename(it).removesuffix(".py") in modules]
        return [*dict.fromkeys(path for it in named for path in self.files_of(it))]

    def groups(self) -> list[list[str]]:
        """The files, in sets that share no import with each other."""
        groups: dict[str, set[str]] = {}
        for path, imports in self._imports.items():
            linked = (path, *imports, *self._unnamed.get(path, ()))
            joined = {it for one in linked for it in groups.get(one, {one})}
            groups.update(dict.fromkeys(joined, joined))
        return [sorted(group) for path, group in sorted(groups.items()) if path == min(group)]

    def using(self, paths: Iterable[str]) -> list[str]:
        """The scripts that come to one of these files."""
        wanted = set(paths)
        return [it for it in self.scripts if not wanted.isdisjoint(self.may_load(it))]
