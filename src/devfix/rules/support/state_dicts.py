"""What the fixes share that make the keys of a state dict match those of its module."""

from __future__ import annotations

import ast

from devfix.analysis.index.syntax import keyword, passed
from devfix.data.edits import Wrap
from devfix.data.sites import Site

_NEVER_LOADED = "with `strict=False` the program ran, on weights that were never loaded"


def without_prefix(site: Site, state: ast.expr, prefix: str) -> Wrap:
    template = f'{{key.removeprefix("{prefix}"): value for key, value in __it__.items()}}'
    return Wrap(site.code.span(state), template)


def risk_of_matching_keys(load: Site) -> str | None:
    """None where the `load_state_dict` call is shown to be strict, so that it fails today."""
    strict = passed(load.node, 1, "strict") or keyword(load.node, None)
    return None if strict is None or getattr(strict, "value", None) is True else _NEVER_LOADED
