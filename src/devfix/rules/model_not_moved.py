"""A module stays on the CPU and is called with a tensor that does not."""

from __future__ import annotations

import ast

from devfix.edits import Insert
from devfix.facts import Clash
from devfix.findings import Finding
from devfix.known import CPU, UNKNOWN
from devfix.rules.support.devices import device_at
from devfix.rules.support.placing import Plan, earliest_move, fix_every_use, move_at_use
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import Stray, history
from devfix.rules.support.syntax import is_pure

rule = Rule(__name__)


def _move_before_call(clash: Clash) -> Plan | None:
    """Where no device is in scope as it is built, the module follows the input of its call."""
    for site in reversed(list(clash.site.stack())):
        callee = getattr(site.node, "func", None)
        if isinstance(callee, (ast.Name, ast.Attribute)) and is_pure(callee):
            known = site.view.scope().get(ast.unparse(callee), UNKNOWN)
            device = device_at(site, clash.partner.known.place, site.node, follow=False)
            is_simple = isinstance(
                site.statement, (ast.Assign, ast.Expr, ast.Return, ast.AugAssign)
            )
            if known.kind == "module" and known.place == CPU and device and is_simple:
                code = f"{ast.unparse(callee)}.to({device})"
                return Insert(site.code.span(site.statement), code), f"Add `{code}`"
    return None


def _plan(clash: Clash) -> Plan | None:
    # A module that has already run on the CPU may be there by design: move only its output.
    origin = history(clash)[0]
    if origin.event == "moved" and clash.meeting == "layer":
        # If it is a loop's next turn that fails, where the model should go back is the user's call.
        moved, used = (list(site.stack())[-1].span for site in (origin.site, clash.site))
        in_order = moved.path == used.path and moved.start < used.start
        return _move_before_call(clash) if in_order else None
    if origin.pinned:
        return move_at_use(clash)
    return earliest_move(clash) or _move_before_call(clash)


@rule.on_stray(order=45)
def _(stray: Stray) -> Finding | None:
    origin = stray.origin
    if origin is None or (origin.event != "built" and stray.first.stray.known.kind != "module"):
        return None
    return rule.stray_finding(
        stray,
        f"a module that is on the CPU is used with {stray.partner}",
        "left on the CPU",
        fix_every_use(stray, _plan),
        "move the module to the device of its input",
    )
