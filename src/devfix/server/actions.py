"""Code actions. Each comes with its edit, so that no client needs a resolve step."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from lsprotocol import types

from devfix.data.findings import Finding
from devfix.engine.drafts import Withheld, preview
from devfix.engine.passes import Policy, repair
from devfix.server.view import View
from devfix.suppression import add_ignores

QUICK_FIX = types.CodeActionKind.QuickFix
FIX_ALL = "source.fixAll.devfix"
# On save, VS Code asks each cell for the kind above and drops an answer that edits another cell.
# It asks for this one once, and lets it edit them all.
NOTEBOOK_FIX_ALL = f"notebook.{FIX_ALL}"
VERIFY = "devfix.verify"


def name_of(finding: Finding) -> str:
    """Tells a finding from the others, for as long as the text above it stays."""
    return f"{finding.span.path} {finding.span.start} {finding.rule} {finding.message}"


@dataclass
class Actions:
    """The answer to one request, for a document of the buffer at `path`."""

    view: View
    path: str
    cell: int | None
    request: types.CodeActionParams

    def all(self) -> list[types.CodeAction]:
        project, context = self.view.project, self.request.context
        fix_all = next(filter(self._wanted, (FIX_ALL, NOTEBOOK_FIX_ALL)), None)
        if not context.only and context.trigger_kind == types.CodeActionTriggerKind.Automatic:
            fix_all = None  # editors ask whenever the cursor moves, and show no source actions
        quick = self._wanted(QUICK_FIX)
        if not (fix_all or (quick and any(map(self._is_in_range, project.findings(typing=True))))):
            return []
        project.reload_changed()  # an edit for a closed file must fit what is on disk now
        findings = project.findings()
        actions: list[types.CodeAction] = []
        for finding in filter(self._is_in_range, findings if quick else ()):
            actions += self._for_finding(finding)
        if fix_all and any(it.fix and it.span.path == self.path for it in findings):
            actions += self._fix_all(fix_all)
        return actions

    def _wanted(self, kind: str) -> bool:
        only = self.request.context.only
        return not only or any(one in ("", kind) or kind.startswith(one + ".") for one in only)

    def _is_in_range(self, finding: Finding) -> bool:
        span = self.view.project.shown_at(finding)
        if span is None or span.path != self.path:
            return False
        at, asked = self.view.project.workspace.locate(span), self.request.range
        return (
            at.cell == self.cell
            and at.line - 1 <= asked.end.line
            and asked.start.line <= at.end_line - 1
        )

    def _for_finding(self, finding: Finding) -> Iterator[types.CodeAction]:
        workspace = self.view.project.workspace
        diagnostics = [self.view.diagnostic(finding)]
        if finding.fix and (edit := self._fix(finding)):
            safe = finding.fix.safety == "safe"
            title = finding.fix.title if safe else f"{finding.fix.title} (unsafe)"
            yield types.CodeAction(title, QUICK_FIX, diagnostics, is_preferred=safe, edit=edit)
            title = f"Verify this fix: {finding.fix.title}"
            arguments = [self.request.text_document.uri, name_of(finding)]
            command = types.Command(title=title, command=VERIFY, arguments=arguments)
            yield types.CodeAction(title, QUICK_FIX, diagnostics, command=command)
        if finding.span.path != self.path:
            return  # only a comment at the cause silences it
        ignoring = add_ignores(workspace.store.original(self.path), [(finding.rule, finding.span)])
        edit = self.view.edit({self.path: ignoring})
        title = f"Ignore {finding.rule} on this line"
        yield types.CodeAction(title, QUICK_FIX, diagnostics, edit=edit)

    def _fix(self, finding: Finding) -> types.WorkspaceEdit | None:
        """The finding's own edit, unless `devfix fix` would hold it back."""
        workspace = self.view.project.workspace
        assert finding.fix is not None
        withheld = self._withheld_if_safe if finding.fix.safety == "safe" else self._withheld
        if (finding.rule, finding.message, workspace.locate(finding.span)) in withheld:
            return None
        try:
            return self.view.edit(preview(workspace, finding))
        except Withheld:
            return None

    def _fix_all(self, kind: str) -> Iterator[types.CodeAction]:
        project = self.view.project
        changes = repair(project.workspace, Policy(only_in={self.path}), project.find).changes
        sources = {path: new for path, (_, new) in changes.items()}
        if sources:
            title = "Apply all of devfix's safe fixes"
            yield types.CodeAction(title, kind, edit=self.view.edit(sources))

    @cached_property
    def _withheld_if_safe(self) -> set[object]:
        return self._try(unsafe=False)

    @cached_property
    def _withheld(self) -> set[object]:
        return self._try(unsafe=True)

    def _try(self, unsafe: bool) -> set[object]:
        """The findings whose fixes do not survive a trial of the fixes that bear on this file."""
        project = self.view.project
        near = {
            edit.target.path
            for finding in project.findings()
            if finding.fix and (span := project.shown_at(finding)) and span.path == self.path
            for edit in finding.fix.edits
        }
        reports = repair(project.workspace, Policy(unsafe, only_in=near), project.find).reports()
        return {(r.rule, r.message, r.location) for r in reports if r.fix and r.fix.withheld}
