"""One editor's session: when to analyse, and what to publish.

The event loop only keeps the text. All analysis runs on one other thread, from a snapshot, so a
burst of edits costs one analysis and a request can be cancelled while it waits.
"""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from devfix.config import SettingsError
from devfix.engine.examining import internal_error
from devfix.server.buffers import Buffer, Buffers
from devfix.server.project import FILE_LIMIT, Project
from devfix.server.view import View

T = TypeVar("T")

DEBOUNCE_SECONDS = 0.05
# How long the editor must be quiet before closed files get their turn, and how often what they
# add is published.
_IDLE_SECONDS = 0.5
_CATCH_UP_SECONDS = 3.0


class Session:
    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        encoding = types.PositionEncodingKind(server.workspace.position_encoding).value
        self.buffers = Buffers(encoding, next(iter(self._folders()), os.getcwd()))
        self.project = Project()
        self.view = View(self.project, encoding, server.client_capabilities)
        self._thread = ThreadPoolExecutor(1, "devfix-engine")
        self._refresh: asyncio.Task[None] | None = None
        self._disk_changed = True
        # By URI: the version and the diagnostics that the client has.
        self._published: dict[str, tuple[int | None, list[types.Diagnostic]]] = {}
        self._owed: set[str] = set()
        self._told: set[str] = set()

    def changed(self, on_disk: bool = False, answer: str | None = None) -> None:
        """Analyse soon. The document `answer` is sent its diagnostics even if they are the same."""
        self._disk_changed |= on_disk
        if answer and (place := self.buffers.place(answer)):
            self._owed.add(place[0])
        if self._refresh:
            self._refresh.cancel()
        self._refresh = asyncio.create_task(self._refresh_soon())

    async def run(self, job: Callable[[], T]) -> T:
        """Run a job on the engine's thread, over the text as it is now."""
        buffers = self.buffers.snapshot()

        def synced() -> T:
            self.project.sync(buffers)
            return job()

        return await asyncio.wrap_future(self._thread.submit(synced))

    def close(self) -> None:
        if self._refresh and not self._refresh.get_loop().is_closed():
            self._refresh.cancel()
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _refresh_soon(self) -> None:
        await asyncio.sleep(DEBOUNCE_SECONDS)
        behind = await self._publish()
        if behind:
            await asyncio.sleep(_IDLE_SECONDS)
        while behind:
            deadline = time.monotonic() + _CATCH_UP_SECONDS
            try:
                while time.monotonic() < deadline and await self.run(self.project.catch_up):
                    pass
            except SettingsError as error:
                self._tell(str(error))
                return
            behind = await self._publish()

    async def _publish(self) -> bool:
        """Any change cancels this, so what it sends is never stale. Gives whether work is left."""
        buffers, rescan, folders = self.buffers.snapshot(), self._disk_changed, self._folders()

        def analyse() -> tuple[dict[str, list[types.Diagnostic]], bool]:
            if rescan:
                self.project.rescan(folders)
            findings = self.project.findings(typing=not rescan)
            return self.view.diagnostics(findings), self.project.is_behind

        found: dict[str, list[types.Diagnostic]] = {}
        behind = False
        try:
            found, behind = await self.run(analyse)
            self._disk_changed = False
            self._told.intersection_update([_TOO_LARGE])
        except SettingsError as error:
            self._tell(str(error))
        except Exception as error:
            self._tell(internal_error(error))
        if self.project.is_too_large:
            self._tell(_TOO_LARGE, types.MessageType.Warning)
        self._send(buffers, found)
        return behind

    def _send(self, buffers: dict[str, Buffer], found: dict[str, list[types.Diagnostic]]) -> None:
        owed = [buffers[path] for path in self._owed if path in buffers]
        before, self._published, self._owed = self._published, {}, set()
        for buffer in buffers.values():
            for document in buffer.documents.values():
                state = self._published[document.uri] = (
                    document.version,
                    found.get(document.uri, []),
                )
                if before.get(document.uri) != state or buffer in owed:
                    self._notify(document.uri, *state)
        for uri in before.keys() - self._published.keys():
            self._notify(uri, None, [])

    def _notify(self, uri: str, version: int | None, diagnostics: list[types.Diagnostic]) -> None:
        self._server.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(uri, diagnostics, version)
        )

    def _tell(self, message: str, level: types.MessageType = types.MessageType.Error) -> None:
        """Show a message, but not again at every keystroke."""
        if message not in self._told:
            self._told.add(message)
            self._server.window_show_message(types.ShowMessageParams(level, f"devfix: {message}"))

    def _folders(self) -> list[str]:
        workspace = self._server.workspace
        uris = [folder.uri for folder in workspace.folders.values()] or [workspace.root_uri]
        return [os.path.abspath(path) for uri in uris if uri and (path := to_fs_path(uri))]


_TOO_LARGE = (
    f"only the first {FILE_LIMIT:,} files of this workspace are read, besides the open ones and "
    "what they import; `exclude` in pyproject.toml narrows it"
)
