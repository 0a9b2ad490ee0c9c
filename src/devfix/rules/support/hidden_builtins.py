"""New code may call a builtin, such as `max`, whose name the program uses for something else."""

from __future__ import annotations

import builtins
import re
from dataclasses import fields, replace

from devfix.analysis.index.syntax import FunctionNode, bound_names, flatten, parameters
from devfix.data.code import Code
from devfix.data.edits import Edit
from devfix.data.facts import Clash, Fact, history
from devfix.data.findings import Fix
from devfix.planner.binding import stored_in

_CALLED = re.compile(r"(?<![\w.])(\w+)\(")


def minding_builtins(fix: Fix, fact: Fact) -> Fix:
    """The fix, and the one that may take its place, with a risk if a builtin is hidden."""
    steps = history(fact) if isinstance(fact, Clash) else []
    sites = (*fact.site.stack(), *(step.site for step in steps))
    codes = {site.code.path: site.code for site in sites}
    edits = (it for it in fix.edits if it.target.path in codes)
    hidden = [name for it in edits for name in _hidden_for(it, codes[it.target.path])]
    if hidden and not fix.risk:
        fix = replace(fix, risk=f"`{hidden[0]}` is a variable here, and not the builtin")
    return replace(fix, otherwise=fix.otherwise and minding_builtins(fix.otherwise, fact))


def _hidden_for(edit: Edit, code: Code) -> list[str]:
    texts = (it for field in fields(edit) if isinstance(it := getattr(edit, field.name), str))
    called = [name for text in texts for name in _CALLED.findall(text) if hasattr(builtins, name)]
    if not called:
        return []
    taken = {name for statement in flatten(code.tree.body) for name in bound_names(statement)}
    for function in (it for it in code.enclosing(edit.target) if isinstance(it, FunctionNode)):
        taken |= stored_in(function) | {it.arg for it, _ in parameters(function)}
    return [name for name in called if name in taken]
