"""A small editor on top of pytest-lsp's client, with its own idea of positions."""

import asyncio
import itertools
import re
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest_lsp
from lsprotocol import types

COMMAND = [sys.executable, "-m", "devfix", "server"]
DROPPED = """\
import torch

device = torch.device("cuda")
net = torch.nn.Linear(2, 2).to(device)
x = torch.zeros(3, 2)
x.to(device)
print(net(x))
"""
REPAIRED = DROPPED.replace("\nx.to", "\nx = x.to")
_UNITS = {
    "utf-8": lambda character: len(character.encode()),
    "utf-16": lambda character: 1 + (ord(character) > 0xFFFF),
    "utf-32": lambda character: 1,
}


@asynccontextmanager
async def editor_for(capabilities, root=None, arguments=(), options=None):
    client = await pytest_lsp.ClientServerConfig(server_command=[*COMMAND, *arguments]).start()
    # lsprotocol takes any action that has a command for a bare `Command`.
    converter = client.protocol._converter
    converter.register_structure_hook(
        types.Command | types.CodeAction,
        lambda data, _: converter.structure(data, types.CodeAction),
    )
    client.feature(types.CLIENT_REGISTER_CAPABILITY)(
        lambda params: editor.registered.append(params)
    )

    @client.feature(types.WINDOW_SHOW_MESSAGE_REQUEST)
    def choose_the_first(params):
        client.messages.append(params)
        return params.actions[0]

    editor = Editor(client)
    params = types.InitializeParams(capabilities, root_uri=root and root.as_uri())
    params.initialization_options = options
    editor.capabilities = (await client.initialize_session(params)).capabilities
    try:
        yield editor
    finally:
        await client.shutdown_session()
        await client.stop()


class Editor:
    def __init__(self, client):
        self.client = client
        self.texts = {}
        self.versions = {}
        self.registered = []
        self.published = []
        self._version = itertools.count(1)
        client.protocol.fm.features[types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS] = lambda params: (
            self.published.append(params)
        )

    @property
    def pid(self):
        return self.client._server.pid

    def folders(self, added=(), removed=()):
        added, removed = (
            [types.WorkspaceFolder(p.as_uri(), p.name) for p in ps] for ps in (added, removed)
        )
        event = types.WorkspaceFoldersChangeEvent(added, removed)
        self.client.workspace_did_change_workspace_folders(
            types.DidChangeWorkspaceFoldersParams(event)
        )

    def item(self, uri, text, language="python"):
        self.texts[uri], self.versions[uri] = text, next(self._version)
        return types.TextDocumentItem(uri, language, self.versions[uri], text)

    def open(self, place, text=None):
        uri = place.as_uri() if isinstance(place, Path) else place
        item = self.item(uri, place.read_bytes().decode() if text is None else text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return uri

    def close(self, uri):
        del self.texts[uri]
        identifier = types.TextDocumentIdentifier(uri)
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(identifier))

    def save(self, uri):
        identifier = types.TextDocumentIdentifier(uri)
        self.client.text_document_did_save(types.DidSaveTextDocumentParams(identifier))

    def range_of(self, uri, piece):
        start = self.texts[uri].index(piece)
        return types.Range(*(self._position(uri, at) for at in (start, start + len(piece))))

    def text_in(self, uri, where):
        return self.texts[uri][self._offset(uri, where.start) : self._offset(uri, where.end)]

    def type(self, uri, old, new):
        self.edit(uri, [types.TextEdit(self.range_of(uri, old), new)])

    def edit(self, uri, edits):
        changes = []
        for edit in reversed(edits):
            start, end = (self._offset(uri, at) for at in (edit.range.start, edit.range.end))
            self.texts[uri] = self.texts[uri][:start] + edit.new_text + self.texts[uri][end:]
            changes.append(types.TextDocumentContentChangePartial(edit.range, edit.new_text))
        self.versions[uri] = next(self._version)
        self.send_changes(types.VersionedTextDocumentIdentifier(self.versions[uri], uri), changes)

    def send_changes(self, identifier, changes):
        if identifier.uri.startswith("vscode-notebook-cell:"):
            content = types.NotebookDocumentCellContentChanges(identifier, changes)
            self.change_notebook(text_content=[content])
        else:
            params = types.DidChangeTextDocumentParams(identifier, changes)
            self.client.text_document_did_change(params)

    def apply(self, action):
        """Make the action's edit, first opening any file that is not open, as editors do."""
        changes = dict(action.edit.changes or {})
        for change in action.edit.document_changes or ():
            uri = change.text_document.uri
            assert change.text_document.version == (
                self.versions[uri] if uri in self.texts else None
            )
            changes[uri] = change.edits
        for uri, edits in changes.items():
            if uri not in self.texts:
                self.open(Path(unquote(urlparse(uri).path)))
            self.edit(uri, edits)

    def open_notebook(self, uri, cells):
        """`cells` are pairs of a language and a text. Gives the cells' URIs."""
        self.notebook = uri
        made = [self.cell(*cell) for cell in cells]
        notebook = types.NotebookDocument(uri, "jupyter-notebook", 0, [cell for cell, _ in made])
        params = types.DidOpenNotebookDocumentParams(notebook, [item for _, item in made])
        self.client.notebook_document_did_open(params)
        return [item.uri for _, item in made]

    def cell(self, language, text):
        uri = f"vscode-notebook-cell:{urlparse(self.notebook).path}#W{next(self._version)}%3D"
        kinds = types.NotebookCellKind
        kind = kinds.Markup if language == "markdown" else kinds.Code
        return types.NotebookCell(kind, uri), self.item(uri, text, language)

    def change_notebook(self, **cells):
        identifier = types.VersionedNotebookDocumentIdentifier(next(self._version), self.notebook)
        change = types.NotebookDocumentChangeEvent(cells=types.NotebookDocumentCellChanges(**cells))
        self.client.notebook_document_did_change(
            types.DidChangeNotebookDocumentParams(identifier, change)
        )

    def close_notebook(self):
        cells = [uri for uri in self.texts if uri.startswith("vscode-notebook-cell:")]
        for uri in cells:
            del self.texts[uri]
        self.client.notebook_document_did_close(
            types.DidCloseNotebookDocumentParams(
                types.NotebookDocumentIdentifier(self.notebook),
                [types.TextDocumentIdentifier(uri) for uri in cells],
            )
        )

    async def diagnostics(self, uri, rules=None):
        """Those of the document's current version, once they are for `rules` if that is given."""

        def latest():
            last = next((p for p in reversed(self.published) if p.uri == uri), None)
            version = self.versions[uri] if uri in self.texts else None
            if last and last.version == version:
                return last if rules in (None, [d.code for d in last.diagnostics]) else None
            return None

        return list((await until(latest, lambda: self.published[-3:])).diagnostics)

    async def actions(self, uri, where=None, only=None, trigger=None):
        where = where or self.range_of(uri, self.texts[uri])
        context = types.CodeActionContext([], only, trigger)
        params = types.CodeActionParams(types.TextDocumentIdentifier(uri), where, context)
        return list(await self.client.text_document_code_action_async(params))

    async def hover(self, uri, piece):
        position = self.range_of(uri, piece).start
        params = types.HoverParams(types.TextDocumentIdentifier(uri), position)
        return await self.client.text_document_hover_async(params)

    def _lines(self, uri):
        return re.findall(r"[^\r\n]*(?:\r\n|\r|\n|\Z)", self.texts[uri])

    def _position(self, uri, offset):
        *above, last = re.split(r"\r\n|\r|\n", self.texts[uri][:offset])
        return types.Position(
            len(above), sum(map(_UNITS[self.capabilities.position_encoding], last))
        )

    def _offset(self, uri, position):
        lines = self._lines(uri)
        widths = map(_UNITS[self.capabilities.position_encoding], lines[position.line])
        column = [0, *itertools.accumulate(widths)].index(position.character)
        return sum(map(len, lines[: position.line])) + column


async def until(found, context=lambda: None):
    for _ in range(3000):
        if result := found():
            return result
        await asyncio.sleep(0.005)
    raise AssertionError(f"waited in vain; last seen: {context()}")


def preferred(actions):
    return [action for action in actions if action.is_preferred]
