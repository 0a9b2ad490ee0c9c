"""Keep the engine's workspace in step with the editor and the disk. For one thread only.

Closed files matter too: they call into open ones, and save what those load. A few of them are
examined at once. Many wait until the editor is idle, so that a keystroke never waits for them.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from devfix.analysis.index.project import is_root
from devfix.config import Settings
from devfix.data.code import Span
from devfix.data.findings import Finding
from devfix.engine import Workspace
from devfix.engine.drafts import files_of
from devfix.server.buffers import Buffer
from devfix.sources import SourceError
from devfix.sources.discovery import walk

# A home folder can be a workspace too.
FILE_LIMIT = 10_000
# How many characters of closed files may hold up a keystroke, and anything else.
_WHILE_TYPING = 30_000
_OTHERWISE = 500_000
_SLICE_SECONDS = 0.05


class Project:
    def __init__(self) -> None:
        self.workspace = Workspace()
        self.buffers: Mapping[str, Buffer] = {}
        self.is_too_large = False
        self._on_disk: set[str] = set()
        self._stamps: dict[str, tuple[int, int] | None] = {}
        self._scan: Iterator[None] | None = None
        # The files on the trails of what is shown. Without them those findings would flicker.
        self._involved: set[str] = set()

    def sync(self, buffers: Mapping[str, Buffer]) -> None:
        """Take the editor's text and the current settings. Raises `SettingsError`."""
        workspace = self.workspace
        for path in self.buffers.keys() - buffers.keys():
            (workspace.reload if path in self._on_disk else workspace.remove)(path)
        self.buffers = buffers
        for buffer in buffers.values():
            workspace.open(buffer.source)
        workspace.settings = Settings(possible=True)  # they are shown as hints

    def rescan(self, folders: Sequence[str]) -> None:
        """Look at the disk again. Not every client reports what changes there."""
        self.reload_changed()
        surroundings = self.workspace.surroundings
        surroundings.refresh()
        # An open file's project may reach beyond the editor's folders.
        roots = {root for path in self.buffers if is_root(root := surroundings.root_of(path))}
        self._scan = self._discover([*folders, *sorted(roots - set(folders))])
        self._go_on_scanning(4 * _SLICE_SECONDS)

    def reload_changed(self) -> None:
        for path, stamp in list(self._stamps.items()):
            if path in self.buffers:
                del self._stamps[path]
            elif _stamp(path) != stamp:
                del self._stamps[path]
                self.workspace.reload(path)

    def findings(self, typing: bool = False) -> list[Finding]:
        """What to show in the open files."""
        workspace = self.workspace
        found = self.find(workspace, _WHILE_TYPING if typing else _OTHERWISE)
        found = [f for f in found if self.shown_at(f) and workspace.wants(f)]
        self._involved = {path for finding in found for path in _trail(finding)}
        self._note_reads()
        return found

    def shown_at(self, finding: Finding) -> Span | None:
        """Its own place, or for a closed file the nearest call or step in an open one."""
        excludes = self.workspace.settings.excludes
        spans = (finding.span, *finding.calls, *(it.span for it in reversed(finding.related)))
        span = next((span for span in spans if span.path in self.buffers), None)
        return None if not span or excludes(span.path) or excludes(finding.span.path) else span

    def find(self, workspace: Workspace, allowance: int = _OTHERWISE) -> list[Finding]:
        """Every finding, but for those that need more closed files examined than can be now."""
        waiting = workspace.unexamined()
        urgent = self._involved.union(self.buffers)
        for path in waiting:
            if path not in urgent:
                with suppress(SourceError):
                    allowance -= workspace.store.size(path)
            if allowance < 0:
                waiting = [path for path in waiting if path in urgent]
                break
        workspace.examine(waiting)
        return workspace.known_findings()

    @property
    def is_behind(self) -> bool:
        return self._scan is not None or bool(self.workspace.unexamined())

    def catch_up(self) -> bool:
        """Do a slice of what was put off. Gives whether more is left."""
        self._go_on_scanning(_SLICE_SECONDS)
        deadline = time.monotonic() + _SLICE_SECONDS
        for path in self.workspace.unexamined():
            self.workspace.examine([path], aside=True)
            if time.monotonic() > deadline:
                break
        self._note_reads()
        return self.is_behind

    def _go_on_scanning(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        scan, self._scan = self._scan, None
        for _ in scan or ():
            if time.monotonic() > deadline:
                self._scan = scan
                break

    def _discover(self, folders: Sequence[str]) -> Iterator[None]:
        workspace = self.workspace
        walks = (walk(folder, workspace.settings.excludes, lambda *_: None) for folder in folders)
        found: set[str] = set()
        for path in islice((path for paths in walks for path in paths), FILE_LIMIT):
            found.add(path)
            yield
        self.is_too_large = len(found) == FILE_LIMIT
        known, self._on_disk = self._on_disk, found
        for path in known - found - self.buffers.keys():
            workspace.remove(path)
        for path in sorted(found - known - self.buffers.keys()):
            workspace.files[path] = not os.path.islink(path)
        if found - known:
            # An import that led nowhere may now lead to one of the new files.
            for path, buffer in self.buffers.items():
                workspace.reload(path)
                workspace.open(buffer.source)

    def _note_reads(self) -> None:
        read = self.workspace.store.originals.keys() | self._on_disk
        for path in read - self._stamps.keys() - self.buffers.keys():
            self._stamps[path] = _stamp(path)


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def _trail(finding: Finding) -> set[str]:
    spans = (*finding.calls, *(related.span for related in finding.related))
    return {*files_of(finding), *(span.path for span in spans)}
