"""The options that a program declares with argparse."""

from __future__ import annotations

import ast

from devfix.analysis.index.syntax import keyword


def option_name(call: ast.Call) -> str | None:
    """The attribute that an `add_argument` call sets; None if its text does not show it.

    https://docs.python.org/3/library/argparse.html#dest
    """
    dest = keyword(call, "dest")
    if dest is not None and ast.unparse(dest) != "None":
        return _text(dest)
    if keyword(call, None):
        return None  # `**settings` may hold a `dest`
    flags = [_text(it) for it in call.args]
    # The first long flag names it, and one that is not written out may be that flag.
    flag = next((it for it in flags if it is None or it.startswith("--")), next(iter(flags), None))
    if flag is None or not flag.startswith("-"):
        return flag  # a positional argument keeps its hyphens
    return flag.lstrip("-").replace("-", "_")


def _text(node: ast.expr) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None
