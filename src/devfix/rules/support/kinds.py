"""A fix that suits one kind of value, where callers may give another."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix.data.findings import Fix
from devfix.data.known import UNKNOWN, Kind
from devfix.data.sites import Site
from devfix.planner.callers import seen_callers_only
from devfix.planner.kinds import is_a_callback, is_given, is_part_of_given, may_be_given_no_tensor

_OTHER_KIND = "another kind of value works here today, and would not afterwards"


def for_every_kind(site: Site, node: ast.expr, kind: Kind, plain: Fix, either: Fix | None) -> Fix:
    """`plain` where the value is always of this kind; else `either`, which suits any."""
    either = either or replace(plain, risk=plain.risk or _OTHER_KIND)
    known = site.view.values().get(node, UNKNOWN)
    if known.kind != kind or any(it.kind != kind for it in known.others):
        return either
    if is_part_of_given(site, node):
        return either  # what other callers put in their batches is not followed
    if kind == "tensor" and may_be_given_no_tensor(site, node):
        return either
    if not is_given(site, node):
        return plain
    if is_a_callback(site) or known.doubtful:
        return either
    return replace(plain, provisos=plain.provisos + seen_callers_only(site), otherwise=either)
