"""What the editor has open: scripts, and notebooks with a document for each cell."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import quote, unquote

from lsprotocol import types
from pygls.uris import to_fs_path

from devfix.server.positions import Text
from devfix.sources import Script, Source
from devfix.sources.notebook import Notebook


@dataclass(frozen=True)
class Document:
    # As the client spells it. There is no version for a file that is not open.
    uri: str
    version: int | None
    text: Text
    language: str = "python"


@dataclass(frozen=True, eq=False)
class Buffer:
    """One state of a script or a notebook. It never changes, so any thread may read it."""

    path: str
    # By cell number; a script's one document is under None.
    documents: Mapping[int | None, Document]

    @cached_property
    def source(self) -> Source:
        if None in self.documents:
            return Script(self.path, self.documents[None].text.unmarked)
        python = {n: d.text.unmarked for n, d in self.documents.items() if d.language == "python"}
        return Notebook(self.path, python)


class Buffers:
    def __init__(self, encoding: str, home: str) -> None:
        """A document that is no file, such as an `untitled:` one, counts as lying in `home`."""
        self._encoding = encoding
        self._home = home
        self._open: dict[str, Buffer] = {}
        # By a document's key: the path of its buffer, and its cell.
        self._places: dict[str, tuple[str, int | None]] = {}
        self._cells: dict[str, list[types.NotebookCell]] = {}

    def snapshot(self) -> dict[str, Buffer]:
        return dict(self._open)

    def has_changed(self, snapshot: Mapping[str, Buffer]) -> bool:
        """Whether the text of a buffer in the snapshot is now another."""
        return any(
            path in self._open and self._open[path].documents != buffer.documents
            for path, buffer in snapshot.items()
        )

    def place(self, uri: str) -> tuple[str, int | None] | None:
        return self._places.get(_key(uri))

    def open(self, item: types.TextDocumentItem) -> None:
        # A client without notebook support may still open a cell; alone it is a script.
        if self.place(item.uri) in (None, (self._path(item.uri), None)):
            self._put(self._path(item.uri), {None: self._document(item)})

    def change(
        self,
        identifier: types.VersionedTextDocumentIdentifier,
        changes: Iterable[types.TextDocumentContentChangeEvent],
    ) -> None:
        place = self.place(identifier.uri)
        if place is None:
            return
        path, cell = place
        documents = self._open[path].documents
        document = documents[cell]
        if identifier.version < (document.version or 0):
            return
        text = document.text
        for change in changes:
            text = text.changed(change)
        document = replace(document, version=identifier.version, text=text)
        self._open[path] = Buffer(path, {**documents, cell: document})

    def close(self, uri: str) -> None:
        """Close a script or a notebook."""
        path = self._path(uri)
        self._cells.pop(path, None)
        if buffer := self._open.pop(path, None):
            for document in buffer.documents.values():
                self._places.pop(_key(document.uri), None)

    def open_notebook(
        self, notebook: types.NotebookDocument, items: Iterable[types.TextDocumentItem]
    ) -> None:
        self._arrange(notebook.uri, list(notebook.cells), map(self._document, items))

    def change_notebook(self, uri: str, changes: types.NotebookDocumentCellChanges) -> None:
        path = self._path(uri)
        if path not in self._cells:
            return
        cells, documents = self._cells[path], list(self._open[path].documents.values())
        if structure := changes.structure:
            array = structure.array
            cells[array.start : array.start + array.delete_count] = array.cells or ()
            documents += map(self._document, structure.did_open or ())
        updated = {cell.document: cell for cell in changes.data or ()}
        self._arrange(uri, [updated.get(cell.document, cell) for cell in cells], documents)
        for content in changes.text_content or ():
            self.change(content.document, content.changes)

    def _arrange(
        self, uri: str, cells: list[types.NotebookCell], documents: Iterable[Document]
    ) -> None:
        by_key = {_key(document.uri): document for document in documents}
        self.close(uri)
        numbered: dict[int | None, Document] = {}
        for number, cell in enumerate(cells, 1):
            if document := by_key.get(_key(cell.document)):
                is_code = cell.kind == types.NotebookCellKind.Code
                numbered[number] = document if is_code else replace(document, language="markup")
        self._cells[self._path(uri)] = cells
        self._put(self._path(uri), numbered)

    def _put(self, path: str, documents: Mapping[int | None, Document]) -> None:
        self._open[path] = Buffer(path, documents)
        self._places.update({_key(d.uri): (path, cell) for cell, d in documents.items()})

    def _document(self, item: types.TextDocumentItem) -> Document:
        return Document(item.uri, item.version, Text(item.text, self._encoding), item.language_id)

    def _path(self, uri: str) -> str:
        path = None if "#" in uri else to_fs_path(uri)  # a fragment names a part of a file
        return os.path.abspath(path or os.path.join(self._home, quote(_key(uri), safe="")))


def _key(uri: str) -> str:
    """Clients differ in what they percent-encode."""
    return unquote(uri)
