"""What a parameter's annotation says of it."""

from __future__ import annotations

import ast

from devfix.analysis.index.syntax import annotated_types, last_name


def type_names(annotation: ast.expr | None) -> set[str]:
    """The names of the types that an annotation allows, but for None."""
    return {
        last_name(each)
        for each in annotated_types(annotation)
        if not isinstance(each, ast.Constant)
    }


def is_tensor_annotation(annotation: ast.expr | None) -> bool:
    names = type_names(annotation)
    return bool(names) and all(name.endswith("Tensor") for name in names)
