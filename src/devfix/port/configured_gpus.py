"""A GPU's name that comes from outside the code, such as a configuration file: a run shows it."""

from __future__ import annotations

import ast

from devfix.analysis.index.syntax import callee_name, keyword, last_name
from devfix.data.edits import Insert, Wrap
from devfix.planner.syntax import is_pure
from devfix.port.draft import Change
from devfix.port.naming import Namer
from devfix.port.outline import Outline


def with_a_fallback(namer: Namer, outline: Outline, call: ast.Call) -> Change:
    """For a call that was given `cuda` on a machine that has none."""
    snapshot = namer.snapshot
    named = keyword(call, "device") or keyword(call, "map_location")
    named = named or (call.args[0] if callee_name(call) == "to" and call.args else None)
    if named is None:
        return ()
    # The nearer to where the name enters the program, the more uses one edit serves.
    for _ in range(3):
        while outline.callee(named) == "torch.device" and isinstance(named, ast.Call):
            named = named.args[0]
        bindings = snapshot.settings.of(outline, named) if last_name(named) else []
        bindings = [it for it in bindings if isinstance(it.holder, ast.Assign)]
        bindings = [it for it in bindings if named not in ast.walk(it.value)]
        if len(bindings) != 1:
            break
        outline, named = bindings[0].outline, bindings[0].value
    if isinstance(named, (ast.IfExp, ast.Constant)):
        return ()
    choice, statement = namer.choice(outline, named, at_start=True), outline.statement(named)
    if is_pure(named):
        test = f"{choice.has_cuda} or {outline.text(named)} == {choice.name('cpu')}"
        return (Wrap(outline.span(named), f"__it__ if {test} else {choice.without_cuda}"),)
    if not isinstance(statement, ast.Assign) or not is_pure(statement.targets[0]):
        return ()
    kept, best = outline.text(statement.targets[0]), choice.without_cuda
    best = best if statement.value is named else f"{choice.torch}.device({best})"
    test = f"not {choice.has_cuda} and str({kept}) != {choice.name('cpu')}"
    code, block = f"if {test}:\n    {kept} = {best}", outline.block(statement)
    is_done = any(getattr(it, "test", None) and ast.dump(it) == _dumped(code) for it in block)
    return () if is_done else (Insert(outline.span(statement), code, after=True),)


def _dumped(code: str) -> str:
    return ast.dump(ast.parse(code).body[0])
