"""After the last pass: which fixes did not cure their finding, or broke something that worked?"""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections.abc import Callable, Sequence

from devfix.data.code import Span
from devfix.data.findings import Finding
from devfix.data.machine import MAC, NO_GPU, ONE_GPU, TWO_GPUS
from devfix.engine.drafts import Withheld, by_path, files_of, patched
from devfix.engine.history import History, Identity, Pass, Tracked, identify, patches_in
from devfix.engine.workspace import Workspace

# What fails on the first fails on the second.
_FAIL_ALIKE = ((ONE_GPU, TWO_GPUS), (ONE_GPU, MAC), (NO_GPU, MAC))

Find = Callable[[Workspace], Sequence[Finding]]


def to_withdraw(workspace: Workspace, history: History, find: Find) -> dict[Identity, str]:
    """The fixes to take back, each with the reason. Leaves the workspace's drafts in any state."""
    applied = [tracked for one in history.passes for tracked in one.applied]
    reasons = {}
    for fix in applied:
        if fix.present:
            reasons[fix.identity] = "the finding was still there after it"
        elif any(workspace.failed(patch.span.path) for patch in fix.patches):
            reasons[fix.identity] = "devfix could not check the result"
    if reasons:
        return reasons
    remainders = {history.remainder(fix) for fix in applied}
    for new in history.tracked:
        is_failure = new.finding.severity != "possible" and not _is_silent(new.finding)
        if new.born and new.present and is_failure and new not in remainders:
            harmful = {fix for fix in applied if _worked_before(workspace, fix, new)}
            cause = new if harmful else None
            # A fix for a bug that an earlier fix brought in stands or falls with that one.
            while cause is not None and cause not in harmful:
                cause = _cause(workspace, history, find, cause, harmful) if cause.born else None
            if cause is not None:
                reasons[cause.identity] = f"it would cause a new failure: {new.finding.message}"
    return reasons


def _is_silent(finding: Finding) -> bool:
    return finding.fix is not None and finding.fix.witness.scenario in ("placed", "trained")


def _worked_before(workspace: Workspace, fix: Tracked, new: Tracked) -> bool:
    """Whether the code where `new` fails used to run, in spite of the bug that `fix` cured."""
    cured, machine = fix.finding.on, new.finding.on
    if _is_silent(fix.finding) or (machine != cured and (cured, machine) not in _FAIL_ALIKE):
        return True
    return _runs_first(workspace, new.failure, fix.failure)


def _runs_first(workspace: Workspace, first: Span, second: Span) -> bool:
    """Whether `first` can run without `second` having run. Across functions, that is unknown."""
    if first.path != second.path:
        return False
    code = workspace.store.original(first.path).code()
    around, other = code.enclosing(first), code.enclosing(second)
    if _functions(around) != _functions(other):
        return False
    return first.end <= second.start or any(
        isinstance(node, ast.If)
        and node in other
        and not set(node.body).isdisjoint(other)
        and not set(node.orelse).isdisjoint(around)
        for node in around
    )


def _functions(nodes: Sequence[ast.AST]) -> list[ast.AST]:
    return [n for n in nodes if isinstance(n, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda))]


def _cause(
    workspace: Workspace, history: History, find: Find, new: Tracked, harmful: set[Tracked]
) -> Tracked | None:
    """The fix with which `new` appears, found by making its pass again in part."""
    *earlier, (before, applied, _) = history.passes[: new.born]
    files = files_of(new.finding)
    near = [fix for fix in applied if any(patch.span.path in files for patch in fix.patches)]
    # The harmless ones go first, so that another is blamed only if the finding needs it.
    fixes = sorted(near or applied, key=lambda fix: fix in harmful)

    def appears(count: int) -> bool:
        workspace.draft(before)
        patches = patches_in(fixes[: count + 1])
        try:
            workspace.draft(before | patched(workspace, patches))
        except Withheld:
            return False
        passes = [*earlier, Pass(before, (), by_path(patches))]
        return any(identify(found, passes)[:2] == new.identity[:2] for found in find(workspace))

    # With all of the pass's fixes it did appear, so the last needs no trial.
    return fixes[bisect_left(range(len(fixes) - 1), True, key=appears)]
