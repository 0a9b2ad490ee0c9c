"""Which library an unknown value has come from."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterable

from devfix.analysis.devices.values import ARRAY, Opaque, Tensor
from devfix.analysis.python.values import Method, Ref, Value
from devfix.libraries import portability

# What a file holds is foreign to the program, whoever reads it.
_READERS = ("torch.load", "pickle.", "_pickle.", "joblib.load")


class Provenance:
    def __init__(self) -> None:
        self._packages: dict[Value, str] = {}

    def package(self, value: Value) -> str | None:
        if isinstance(value, Method):
            return self.package(value.receiver)
        if isinstance(value, Ref):
            if value.name.startswith((*_READERS, *portability.SPLITTERS)):
                return value.name
            package = value.name.partition(".")[0]
            return None if package == "torch" or package in sys.stdlib_module_names else package
        return "numpy" if value is ARRAY else self._packages.get(value)

    def inherit(self, value: Value, parts: Iterable[Value]) -> None:
        """The value has been made from these."""
        is_unplaced = isinstance(value, (Opaque, Tensor)) and value.at is None
        if is_unplaced and (package := next(filter(None, map(self.package, parts)), None)):
            self._packages.setdefault(value, package)

    def reads_arrays(self, callee: Value) -> bool:
        is_lost = isinstance(callee, Method) and isinstance(callee.receiver, Opaque)
        if isinstance(callee, Method) and is_lost and callee.name in portability.ARRAY_METHODS:
            return (
                self.package(callee) is None or self.package(callee) in portability.ARRAY_PACKAGES
            )
        return (self.package(callee) or "").partition(".")[0] in portability.ARRAY_PACKAGES

    def is_foreign(self, value: Value) -> bool:
        """Whether it may be a tensor that the program did not make."""
        if not isinstance(value, (Opaque, Tensor)) or value.at is not None:
            return False
        return self.package(value) not in (None, *portability.ARRAY_PACKAGES)


def parts_of(node: ast.expr) -> list[ast.expr]:
    """The expressions that a node's value is taken from."""
    if isinstance(node, ast.Call):
        return [
            node.func,
            *(
                getattr(it, "value", it) if isinstance(it, ast.Starred) else it
                for it in node.args[:1]
            ),
        ]
    if isinstance(node, (ast.Attribute, ast.Subscript)):
        return [node.value]
    return [node.left, node.right] if isinstance(node, ast.BinOp) else []
