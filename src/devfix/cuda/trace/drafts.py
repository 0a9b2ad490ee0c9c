"""Runs rewritten text in place of the files on disk, and tells whether given lines ran."""

from __future__ import annotations

import io
import linecache
import os
import sys
import threading
import tokenize
from collections.abc import Mapping
from functools import cache
from importlib.machinery import SourceFileLoader
from types import CodeType, FrameType
from typing import Any

from .plan import Plan


def serve(drafts: Mapping[str, str]) -> None:
    if not drafts:
        return
    get_code, open_code = SourceFileLoader.get_code, io.open_code

    def get_draft_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        draft = drafts.get(os.path.abspath(loader.path))
        if draft is None:
            return get_code(loader, name)
        with open(draft, "rb") as file:  # and no byte code of it is cached
            return loader.source_to_code(file.read(), loader.path)

    SourceFileLoader.get_code = get_draft_code  # type: ignore[assignment,method-assign]
    # A spawned process reads the main script this way.
    io.open_code = lambda path: open_code(drafts.get(path, path))
    for path, draft in drafts.items():
        with tokenize.open(draft) as file:
            linecache.cache[path] = (0, None, file.readlines(), path)


def watch(plan: Plan) -> None:
    waiting = {(path, line) for path, lines in plan.watched.items() for line in lines}
    if not waiting:
        return
    # Not globals, which are gone while Python exits.
    absolute, stop = cache(os.path.abspath), sys.settrace

    def on_call(frame: FrameType, event: str, argument: Any) -> Any:
        if not waiting:
            stop(None)
            return None
        return on_line if absolute(frame.f_code.co_filename) in plan.watched else None

    def on_line(frame: FrameType, event: str, argument: Any) -> Any:
        path = absolute(frame.f_code.co_filename)
        if (path, frame.f_lineno) in waiting:
            waiting.discard((path, frame.f_lineno))
            plan.report("reached", path=path, line=frame.f_lineno)
        return on_line

    threading.settrace(on_call)
    sys.settrace(on_call)
