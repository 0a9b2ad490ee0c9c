"""The project that a run of pytest is about, and the installed copies of its packages."""

from __future__ import annotations

import filecmp
import os
from collections.abc import Callable, Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType

from ..trace.stacks import INSTALLED
from .roles import TEST_FOLDERS

_MARKERS = ("pyproject.toml", "setup.py", "setup.cfg")


def root_for(paths: Sequence[str]) -> str:
    """The folder of the project that these test paths are in, or else the working folder is."""
    named = (Path(path.partition("::")[0]) for path in paths)
    here = Path.cwd().resolve()
    start = next((path.resolve() for path in named if path.exists()), here)
    above = [start, *start.parents] if start.is_dir() else list(start.parents)
    for markers in ((".git",), _MARKERS):
        for folder in above:
            if any((folder / marker).exists() for marker in markers):
                return str(folder)
    folder = here if here in above else above[0]
    return str(folder.parent if folder.name in TEST_FOLDERS else folder)


def prefer_sources(root: str, notice: Callable[[str], None]) -> None:
    """An installed file of the project runs under the name of its source, if they are equal."""
    tops = (*Path(root).glob("*/*/__init__.py"), *Path(root).glob("*/__init__.py"))
    homes = {top.parent.name: top.parents[1] for top in tops if "build" not in top.parts[-3:]}
    get_code = SourceFileLoader.get_code

    def get_source_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        package, parts = name.partition(".")[0], loader.path.split(os.sep)
        folder = next((part for part in parts if part in INSTALLED), None)
        if folder and package in homes and package not in TEST_FOLDERS:
            source = homes[package].joinpath(*parts[parts.index(folder) + 1 :])
            if source.is_file() and filecmp.cmp(source, loader.path, shallow=False):
                loader = SourceFileLoader(name, str(source))
            elif source.is_file():
                notice(f"the tests import an installed `{package}` that differs from the project's")
        return get_code(loader, name)

    SourceFileLoader.get_code = get_source_code  # type: ignore[assignment,method-assign]
