"""The rules: each turns facts into findings, whose edits `rewrite` carries out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from devfix.data.grades import doubt
from devfix.rules.names import RULE_NAMES

if TYPE_CHECKING:
    from devfix.data.facts import Fact
    from devfix.data.findings import Finding
    from devfix.rules.support.rule import Rule


@cache
def _rules() -> list[Rule]:
    return [import_module(f"{__name__}.{name.replace('-', '_')}").rule for name in RULE_NAMES]


def review(facts: Sequence[Fact]) -> list[Finding]:
    """The findings of every rule, in the order of the code."""
    if not facts:
        return []
    # Most files give no fact, and so never pay for importing the rules and the planner.
    from devfix.rules.support.rule import apply_rules

    return without_repeats(apply_rules(_rules(), facts))


def _preference(finding: Finding) -> tuple[int, ...]:
    """The surest, then one with a fix, then one that names its operand, then one for one GPU."""
    return doubt(finding.basis), finding.fix is None, finding.operand is None, finding.machine != 1


def without_repeats(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each span, whatever its rule, and for an operand only the surest causes."""
    best: dict[object, Finding] = {}
    surest: dict[object, int] = {}
    for finding in sorted(findings, key=_preference):
        level = doubt(finding.basis)
        if finding.operand is not None and surest.setdefault(finding.operand, level) < level:
            continue  # a surer finding has shown this failure's cause
        best.setdefault(finding.span, finding)
    return sorted(best.values(), key=lambda finding: finding.span)
