"""Loads this package by its path, under an interpreter that may not have devfix, and calls into it.

Run with `runpy.run_path`, given `CALL = (package name, module, function, arguments)`.
"""

import importlib
import importlib.util
import os
import sys
from typing import Any


def call(package: str, module: str, function: str, arguments: tuple[Any, ...]) -> None:
    if package not in sys.modules:
        path = os.path.join(os.path.dirname(os.path.abspath(__file__)), "__init__.py")
        spec = importlib.util.spec_from_file_location(package, path)
        assert spec is not None and spec.loader is not None
        sys.modules[package] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[package])
    getattr(importlib.import_module(f"{package}.{module}"), function)(*arguments)


if "CALL" in globals():
    call(*globals()["CALL"])
