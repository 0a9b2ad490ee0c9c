"""From one finding's edits to the sources that they give."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from devfix import rewrite
from devfix.data.code import Code
from devfix.data.edits import Patch
from devfix.data.findings import Finding, Proof
from devfix.engine.examining import TOO_DEEP, deep_recursion, internal_error
from devfix.engine.reports import Problem
from devfix.engine.store import Codes
from devfix.engine.workspace import Workspace
from devfix.sources import Source, SourceError

if TYPE_CHECKING:
    from devfix.verify import Verifier


class Withheld(Exception):
    """A fix cannot be made. The message says why."""


def preview(workspace: Workspace, finding: Finding) -> dict[str, Source]:
    """The new source of each file that this one fix changes. Raises `Withheld`."""
    return patched(workspace, patches_of(workspace, finding, Codes(workspace.store)))


def prover(workspace: Workspace, finding: Finding) -> Callable[[Verifier], Proof]:
    """A job that verifies this fix, and may run in another thread. Raises `Withheld`."""
    from devfix.verify import Rewrite

    codes = Codes(workspace.store)
    rewrites = [Rewrite(finding, patches_of(workspace, finding, codes))]
    # It may need a neighbour, as when two arguments of one call are on the wrong device.
    for other in filter(workspace.wants, workspace.known_findings()):
        if other != finding and not files_of(other).isdisjoint(files_of(finding)):
            try:
                patches = patches_of(workspace, other, codes)
            except Withheld:
                continue
            if not any(rewrite.overlap(patches, chosen.patches) for chosen in rewrites):
                rewrites.append(Rewrite(other, patches))
    snapshot = {path: codes[path] for one in rewrites for path in files_of(one.finding)}
    return lambda verifier: next(iter(verifier.prove(rewrites, snapshot)))


def patches_of(
    workspace: Workspace, finding: Finding, codes: Mapping[str, Code]
) -> tuple[Patch, ...]:
    if finding.fix is None:
        raise Withheld("there is no fix")
    if any(workspace.ignores(finding.rule, edit.target) for edit in finding.fix.edits):
        raise Withheld("it would change code where this rule is ignored")
    try:
        with deep_recursion():
            patches = tuple(rewrite.patches_for(finding.fix.edits, codes))
    except rewrite.RewriteError as error:
        raise Withheld(str(error)) from None
    except RecursionError:
        raise Withheld(TOO_DEEP) from None
    except Exception as error:
        workspace.complain(Problem(finding.span.path, internal_error(error)))
        raise Withheld("an internal error") from None
    if not patches:
        raise Withheld("it would change nothing")
    return patches


def patched(workspace: Workspace, patches: Iterable[Patch]) -> dict[str, Source]:
    """The current sources of the files that the patches touch, with them applied."""
    sources = {}
    for path, own in by_path(patches).items():
        source = workspace.store.current(path)
        try:
            sources[path] = source.with_python(rewrite.apply(source.python, own))
            with deep_recursion():
                _ = sources[path].code().tree
        except (SourceError, rewrite.RewriteError) as error:
            raise Withheld(str(error)) from None
        except SyntaxError as error:
            raise Withheld(f"the result would not parse: {error.msg}") from None
    return sources


def by_path(patches: Iterable[Patch]) -> dict[str, list[Patch]]:
    grouped: dict[str, list[Patch]] = {}
    for patch in rewrite.ordered(patches):
        grouped.setdefault(patch.span.path, []).append(patch)
    return grouped


def files_of(finding: Finding) -> set[str]:
    """The files that a finding's trail and its fix run through."""
    spans = [finding.span, *(related.span for related in finding.related)]
    if finding.fix is not None:
        spans += [edit.target for edit in finding.fix.edits]
        spans += [stop.span for stop in finding.fix.witness.stops]
    return {span.path for span in spans}
