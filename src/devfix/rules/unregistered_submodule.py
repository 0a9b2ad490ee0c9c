"""Layers that their module does not know about: in a plain container, or built in `forward`."""

from __future__ import annotations

import ast

from devfix.data.edits import Edit, Replace, Wrap
from devfix.data.findings import Finding, Fix
from devfix.data.known import UNKNOWN
from devfix.data.sites import MIXED_CONTAINER, PLAIN_CONTAINER, Site
from devfix.libraries import pytorch
from devfix.planner.syntax import library_name
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import Stray
from devfix.rules.support.witness import clash_witness

rule = Rule(__name__)


def _register(stray: Stray, site: Site) -> Fix | None:
    known = site.view.values().get(site.node, UNKNOWN)
    if known.kind == "mapping" and not all(isinstance(key, str) for key in known.items):
        return None
    holds = (
        "Parameter"
        if stray.first.stray.known.parameter and stray.origin and stray.origin.event == "made"
        else "Module"
    )
    container = library_name(
        site, f"torch.nn.{holds}{'Dict' if known.kind == 'mapping' else 'List'}"
    )
    if container is None or isinstance(site.node, (ast.Name, ast.Attribute)):
        return None
    is_empty = ast.unparse(site.node) in ("[]", "{}", "list()", "dict()")
    edit: Edit = (
        Replace(site.span, f"{container}()")
        if is_empty
        else Wrap(site.span, f"{container}(__it__)")
    )
    risk = "the layers are then trained and saved, on the CPU too"
    title = f"Hold the layers in `{container}`"
    return Fix(title, (edit,), clash_witness(stray.first), risk, retrains=True)


def _is_built_in_forward(stray: Stray) -> bool:
    origin = stray.origin
    if origin is None or origin.event != "built" or stray.cause is not origin:
        return False
    name = getattr(origin.site.function, "name", "")
    return name in pytorch.FORWARD_METHODS and stray.first.stray.known.parameter


@rule.on_stray(order=30)
def _(stray: Stray) -> Finding | None:
    cause = stray.cause
    if cause is not None and cause.detail in (PLAIN_CONTAINER, MIXED_CONTAINER):
        return rule.stray_finding(
            stray,
            f"layers in a plain container do not move with their module, and meet {stray.partner}",
            "not registered",
            _register(stray, cause.site) if cause.detail == PLAIN_CONTAINER else None,
            "hold the layers in `nn.ModuleList` or `nn.ModuleDict`",
        )
    if not _is_built_in_forward(stray):
        return None
    return rule.stray_finding(
        stray,
        f"a layer that is built in the forward pass is on the CPU and meets {stray.partner}",
        "built anew on each call",
        None,
        "build it in `__init__`: moving it here would leave it untrained and unsaved",
    )
