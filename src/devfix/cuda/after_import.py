"""Calls a function once a module has been imported."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Imported = Callable[[str, ModuleType], None]


def after_import(names: Collection[str], imported: Imported) -> None:
    """At once, for a module that is there already."""
    for name in sys.modules.keys() & names:
        imported(name, sys.modules[name])
    sys.meta_path.insert(0, _Finder(names, imported))


class _Finder:
    def __init__(self, names: Collection[str], imported: Imported) -> None:
        self._names, self._imported = names, imported

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._names:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if spec.loader is not None:
                    spec.loader = _Loader(spec, self._imported)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    def __init__(self, spec: ModuleSpec, imported: Imported) -> None:
        self._spec, self._imported = spec, imported
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._imported(self._spec.name, sys.modules.get(self._spec.name, module))
