"""Tell the user of a proof, and open its snippets if they ask."""

from __future__ import annotations

import asyncio
import itertools
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from devfix.data.findings import Proof
from devfix.display.text import verdict
from devfix.sources.scratch import ScratchError, scratch_folder, writing_scratch

SHOW = "Show the snippets"
_LEVELS = {
    "verified": types.MessageType.Info,
    "unverified": types.MessageType.Warning,
    "refuted": types.MessageType.Error,
}


class Announcer:
    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self._folder: TemporaryDirectory[str] | None = None
        self._numbers = itertools.count(1)
        # A message may never be answered, and the event loop keeps no task alive.
        self._offers: set[asyncio.Task[None]] = set()

    def announce(self, title: str, proof: Proof) -> None:
        server, level, page = self._server, _LEVELS[proof.status], _snippets(title, proof)
        server.window_log_message(types.LogMessageParams(level, page))
        window, message = server.client_capabilities.window, _summary(title, proof)
        if proof.before and window and window.show_document and window.show_document.support:
            offer = asyncio.create_task(self._offer(level, message, page))
            self._offers.add(offer)
            offer.add_done_callback(self._offers.discard)
        else:
            message += " The snippets are in devfix's log." if proof.before else ""
            server.window_show_message(types.ShowMessageParams(level, message))

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()

    async def _offer(self, level: types.MessageType, message: str, page: str) -> None:
        server = self._server
        offer = types.ShowMessageRequestParams(level, message, [types.MessageActionItem(SHOW)])
        if not await server.window_show_message_request_async(offer):
            return
        try:
            self._folder = self._folder or scratch_folder()
            path = Path(self._folder.name, f"proof-{next(self._numbers)}.md")
            with writing_scratch():
                path.write_text(page, encoding="utf-8", errors="backslashreplace")
        except ScratchError as error:
            server.window_show_message(types.ShowMessageParams(types.MessageType.Error, str(error)))
            return
        shown = types.ShowDocumentParams(path.as_uri(), take_focus=True)
        await server.window_show_document_async(shown)


def _summary(title: str, proof: Proof) -> str:
    """One line for a notification."""
    said = verdict(proof)
    parts = [f"{said[0].upper()}{said[1:]}: {title}"]
    parts += [proof.reason] if proof.reason else []
    for side, result in (("Before", proof.before_result), ("After", proof.after_result)):
        parts += [f"{side}: {result.splitlines()[0]}"] if result else []
    # VS Code makes a link of `[text](target)`, which may be the user's `layers[i](x)`.
    return ". ".join(part.rstrip(".!") for part in parts).replace("](", "] (") + "."


def _snippets(title: str, proof: Proof) -> str:
    parts = [f"# Proof: {verdict(proof)}", _fenced(title)]
    for side, code, result in (
        ("Before", proof.before, proof.before_result),
        ("After", proof.after, proof.after_result),
    ):
        if code:
            parts += [f"## {side}", _fenced(code, "python"), _fenced(result or "did not run")]
    return "\n\n".join(parts) + "\n"


def _fenced(text: str, language: str = "") -> str:
    fence = max(["``", *re.findall("`+", text)], key=len) + "`"
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
