"""The messages that the server answers."""

from __future__ import annotations

import gc
import sys
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams
from pygls.lsp.server import LanguageServer

from devfix.config import SettingsError
from devfix.data.findings import Proof
from devfix.engine.drafts import Withheld, prover
from devfix.server import proofs
from devfix.server.actions import FIX_ALL, NOTEBOOK_FIX_ALL, QUICK_FIX, VERIFY, Actions, name_of
from devfix.server.announcing import Announcer
from devfix.server.protocol import Protocol
from devfix.server.session import Session

if TYPE_CHECKING:
    from devfix.verify import Verifier

_WATCHED = ("**/*.py", "**/*.ipynb", "**/pyproject.toml", "**/.gitignore")


def serve(python: str | None = None, cuda: proofs.Cuda = "auto") -> int:
    """Talk on the standard streams until the client leaves. Gives the exit status."""
    # Syntax trees hold no cycles, and the default would search them many times at each key.
    gc.set_threshold(50_000)
    server = Server(proofs.Prover(python, cuda))
    output, sys.stdout = sys.stdout, sys.stderr  # a stray `print` would corrupt the stream
    try:
        server.start_io(sys.stdin.buffer, output.buffer)
    finally:
        server.stop_working()
        server.prover.close()
        server.announcer.close()
    assert isinstance(server.protocol, Protocol)
    return 0 if server.protocol.has_shut_down else 1


class Server(LanguageServer):
    session: Session

    def __init__(self, prover: proofs.Prover) -> None:
        notebooks = [types.NotebookDocumentFilterWithNotebook(notebook="*")]
        super().__init__(
            "devfix",
            version("devfix"),
            notebook_document_sync=types.NotebookDocumentSyncOptions(notebooks, save=True),
            protocol_cls=Protocol,
        )
        self.prover, self.announcer = prover, Announcer(self)
        for method, options, handler in _HANDLERS:
            self.feature(method, options)(handler)
        self.command(VERIFY)(verify)

    def stop_working(self) -> None:
        if hasattr(self, "session"):
            self.session.close()

    def report_server_error(self, error: Exception, source: Any) -> None:
        # The client has its answer, and pygls has logged the traceback.
        self.window_log_message(types.LogMessageParams(types.MessageType.Error, str(error)))


_Handler = Callable[..., Any]
_HANDLERS: list[tuple[str, object, _Handler]] = []


def _on(*methods: str, options: object = None) -> Callable[[_Handler], _Handler]:
    def note(handler: _Handler) -> _Handler:
        _HANDLERS.extend((method, options, handler) for method in methods)
        return handler

    return note


@_on(types.INITIALIZE)
def initialize(ls: Server, params: types.InitializeParams) -> None:
    match params.initialization_options:
        case {"pythonSetting": str(name)}:
            ls.prover.python_setting = name
    ls.session = Session(ls)


@_on(types.INITIALIZED)
def watch_files(ls: Server, _: types.InitializedParams) -> None:
    workspace = ls.client_capabilities.workspace
    watching = workspace and workspace.did_change_watched_files
    if watching and watching.dynamic_registration:
        watchers = [types.FileSystemWatcher(pattern) for pattern in _WATCHED]
        registration = types.Registration(
            "devfix-files",
            types.WORKSPACE_DID_CHANGE_WATCHED_FILES,
            types.DidChangeWatchedFilesRegistrationOptions(watchers),
        )
        ls.client_register_capability(types.RegistrationParams([registration]))


@_on(types.SHUTDOWN)
def shutdown(ls: Server, _: None) -> None:
    ls.stop_working()


@_on(types.TEXT_DOCUMENT_DID_OPEN)
def did_open(ls: Server, params: types.DidOpenTextDocumentParams) -> None:
    ls.session.buffers.open(params.text_document)
    ls.session.changed(on_disk=True, answer=params.text_document.uri)


@_on(types.TEXT_DOCUMENT_DID_CHANGE)
def did_change(ls: Server, params: types.DidChangeTextDocumentParams) -> None:
    ls.session.buffers.change(params.text_document, params.content_changes)
    ls.session.changed()


@_on(types.TEXT_DOCUMENT_DID_SAVE)
def did_save(ls: Server, params: types.DidSaveTextDocumentParams) -> None:
    ls.session.changed(on_disk=True, answer=params.text_document.uri)


@_on(types.TEXT_DOCUMENT_DID_CLOSE)
def did_close(ls: Server, params: types.DidCloseTextDocumentParams) -> None:
    ls.session.buffers.close(params.text_document.uri)
    ls.session.changed(on_disk=True)


@_on(types.NOTEBOOK_DOCUMENT_DID_OPEN)
def did_open_notebook(ls: Server, params: types.DidOpenNotebookDocumentParams) -> None:
    ls.session.buffers.open_notebook(params.notebook_document, params.cell_text_documents)
    ls.session.changed(on_disk=True)


@_on(types.NOTEBOOK_DOCUMENT_DID_CHANGE)
def did_change_notebook(ls: Server, params: types.DidChangeNotebookDocumentParams) -> None:
    if params.change.cells:
        ls.session.buffers.change_notebook(params.notebook_document.uri, params.change.cells)
        ls.session.changed()


@_on(types.NOTEBOOK_DOCUMENT_DID_CLOSE)
def did_close_notebook(ls: Server, params: types.DidCloseNotebookDocumentParams) -> None:
    ls.session.buffers.close(params.notebook_document.uri)
    ls.session.changed(on_disk=True)


@_on(
    types.NOTEBOOK_DOCUMENT_DID_SAVE,
    types.WORKSPACE_DID_CHANGE_CONFIGURATION,
    types.WORKSPACE_DID_CHANGE_WATCHED_FILES,
    types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS,
)
def disk_changed(ls: Server, _: object) -> None:
    ls.session.changed(on_disk=True)


@_on(
    types.TEXT_DOCUMENT_CODE_ACTION,
    options=types.CodeActionOptions([QUICK_FIX, FIX_ALL, NOTEBOOK_FIX_ALL]),
)
async def code_action(ls: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    session = ls.session
    before = session.buffers.snapshot()
    if place := session.buffers.place(params.text_document.uri):
        with suppress(SettingsError):  # the diagnostics have said so
            actions = await session.run(Actions(session.view, *place, params).all)
            if actions and session.buffers.has_changed(before):
                # Many clients apply an edit without a look at its version.
                code = types.LSPErrorCodes.ContentModified
                raise JsonRpcException("the text changed while the edits were made", code)
            return actions
    return []


@_on(types.TEXT_DOCUMENT_HOVER)
async def hover(ls: Server, params: types.HoverParams) -> types.Hover | None:
    session = ls.session
    place = session.buffers.place(params.text_document.uri)
    return await session.run(lambda: session.view.hover(*place, params.position)) if place else None


@_on(types.WORKSPACE_EXECUTE_COMMAND)
async def verify(ls: Server, params: types.ExecuteCommandParams) -> dict[str, Any]:
    match params.command, params.arguments:
        case command, [str(uri), str(name)] if command == VERIFY:
            place = ls.session.buffers.place(uri)
        case _:
            raise JsonRpcInvalidParams(f"expected {VERIFY} with the arguments of its code action")
    project = ls.session.project

    def prepare() -> tuple[str, Callable[[Verifier], Proof]]:
        for finding in project.findings():
            if place and name_of(finding) == name and finding.fix:
                return finding.fix.title, prover(project.workspace, finding)
        raise Withheld("the text has changed since the fix was offered")

    try:
        title, job = await ls.session.run(prepare)
        async with _progress(ls, f"Verifying: {title}"):
            proof = await ls.prover.prove(job)
    except (Withheld, SettingsError) as reason:
        title, proof = "the fix", Proof("unverified", reason=str(reason))
    ls.announcer.announce(title, proof)
    return asdict(proof)


@asynccontextmanager
async def _progress(ls: Server, title: str) -> AsyncIterator[None]:
    window = ls.client_capabilities.window
    if not (window and window.work_done_progress):
        yield
        return
    token = str(uuid.uuid4())
    await ls.work_done_progress.create_async(token)
    ls.work_done_progress.begin(token, types.WorkDoneProgressBegin(title))
    try:
        yield
    finally:
        ls.work_done_progress.end(token, types.WorkDoneProgressEnd())
        ls.work_done_progress.tokens.pop(token, None)
