"""The engine's results in the protocol's terms."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from lsprotocol import types

from devfix.data.code import Span
from devfix.data.findings import Finding, Related
from devfix.display import place
from devfix.engine import Problem
from devfix.server.buffers import Document
from devfix.server.positions import Text
from devfix.server.project import Project
from devfix.sources import Position, Source

_SEVERITY = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "possible": types.DiagnosticSeverity.Hint,
}
_CODE_OR_MARKUP = re.compile(r"(`[^`\r\n]+`)|([\\`*_\[\]<>&!~$])")
_START = types.Range(types.Position(0, 0), types.Position(0, 0))


class View:
    def __init__(
        self, project: Project, encoding: str, capabilities: types.ClientCapabilities
    ) -> None:
        self.project = project
        self._encoding = encoding
        edits = capabilities.workspace and capabilities.workspace.workspace_edit
        self._versioned_edits = bool(edits and edits.document_changes)
        hover = capabilities.text_document and capabilities.text_document.hover
        self._markdown = types.MarkupKind.Markdown in ((hover and hover.content_format) or ())

    def diagnostics(self, findings: Iterable[Finding]) -> dict[str, list[types.Diagnostic]]:
        """By the URI of each open document."""
        found: dict[str, list[types.Diagnostic]] = {
            document.uri: []
            for buffer in self.project.buffers.values()
            for document in buffer.documents.values()
        }
        for finding in findings:
            found[self.location(self.project.shown_at(finding) or finding.span).uri].append(
                self.diagnostic(finding)
            )
        for limit in self.project.workspace.limits():
            if limit.path in self.project.buffers:
                document = self._documents(limit.path)[limit.cell]
                found[document.uri].append(_remark(document, limit))
        return found

    def diagnostic(self, finding: Finding) -> types.Diagnostic:
        span, message, trail = self.project.shown_at(finding), finding.message, finding.related
        if span and span != finding.span:
            at = self.project.workspace.locate(finding.span)
            trail = (Related(finding.span, "the cause"), *(it for it in trail if it.span != span))
            message = f"{place(os.path.basename(at.path), at.cell, at.line)}: {message}"
        return types.Diagnostic(
            self.location(span or finding.span).range,
            f"{message}\n{finding.advice}" if finding.advice else message,
            _SEVERITY[finding.severity],
            code=finding.rule,
            source="devfix",
            related_information=list(map(self._related, trail)) or None,
        )

    def hover(self, path: str, cell: int | None, position: types.Position) -> types.Hover | None:
        workspace = self.project.workspace
        text = self.project.buffers[path].documents[cell].text
        try:
            description = workspace.describe(path, Position(cell, *text.from_client(position)))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None  # the parser's ways to refuse a text
        if description is None:
            return None
        summary, line = description.text, ""
        if description.placed_at:
            at = workspace.locate(description.placed_at)
            where = [os.path.basename(at.path)] if at.path != path else []
            where += [f"cell {at.cell}"] if at.cell else []
            summary += f"\n\nPlaced at {', '.join([*where, f'line {at.line}'])}:"
            line = workspace.store.original(at.path).line(at.cell, at.line).strip()
        if self._markdown:
            summary = _CODE_OR_MARKUP.sub(lambda found: found[1] or "\\" + found[2], summary)
            fence = "`" * max(3, line.count("`") + 1)
            line = line and f"{fence}python\n{line}\n{fence}"
        kind = types.MarkupKind.Markdown if self._markdown else types.MarkupKind.PlainText
        content = types.MarkupContent(kind, f"{summary}\n{line}".rstrip())
        return types.Hover(content, self.location(description.span).range)

    def edit(self, sources: Mapping[str, Source]) -> types.WorkspaceEdit | None:
        """What leads to these sources; None if one is a notebook that the editor has not open."""
        changes: dict[tuple[str, int | None], list[types.TextEdit]] = {}
        for path, new in sources.items():
            documents = self._documents(path)
            for start, end, text in self.project.workspace.store.original(path).edits_to(new):
                if start.cell not in documents:
                    return None
                document = documents[start.cell]
                edit = types.TextEdit(_range(document, start[1:], end[1:]), text)
                changes.setdefault((document.uri, document.version), []).append(edit)
        if not self._versioned_edits:
            return types.WorkspaceEdit(changes={uri: own for (uri, _), own in changes.items()})
        return types.WorkspaceEdit(
            document_changes=[
                types.TextDocumentEdit(types.OptionalVersionedTextDocumentIdentifier(*key), own)
                for key, own in changes.items()
            ]
        )

    def location(self, span: Span) -> types.Location:
        at = self.project.workspace.locate(span)
        document = self._documents(span.path).get(at.cell)
        if document is None:
            return types.Location(Path(span.path).as_uri(), _START)
        start, end = (at.line, at.column), (at.end_line, at.end_column)
        return types.Location(document.uri, _range(document, start, end))

    def _related(self, related: Related) -> types.DiagnosticRelatedInformation:
        at, message = self.project.workspace.locate(related.span), related.message
        if at.cell and at.path not in self.project.buffers:
            message = f"cell {at.cell}, line {at.line}: {message}"
        return types.DiagnosticRelatedInformation(self.location(related.span), message)

    def _documents(self, path: str) -> Mapping[int | None, Document]:
        """The cells of a closed notebook have no URI, so it has no documents."""
        if path in self.project.buffers:
            return self.project.buffers[path].documents
        text = self.project.workspace.store.original(path).texts.get(None)
        if text is None:
            return {}
        return {None: Document(Path(path).as_uri(), None, Text(text, self._encoding))}


def _remark(document: Document, limit: Problem) -> types.Diagnostic:
    start = (limit.line or 1, 1)
    where = _range(document, start, start)
    return types.Diagnostic(where, limit.message, types.DiagnosticSeverity.Hint, source="devfix")


def _range(document: Document, start: tuple[int, int], end: tuple[int, int]) -> types.Range:
    return types.Range(document.text.to_client(*start), document.text.to_client(*end))
