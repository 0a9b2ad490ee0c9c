"""Changes to the file system, made in the layer alone. Each fails as the real one would."""

from __future__ import annotations

import errno
import fcntl
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from stat import S_IFDIR, S_IFREG, S_IMODE
from typing import Any

from .layout import DELETED, SOURCE, Layout, write_pointer
from .real import failure, real, status_of
from .view import ABSENT, OUTSIDE, Node, View

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_UNNAMED = getattr(os, "O_TMPFILE", 0) & ~os.O_DIRECTORY
_CHUNK = 2**20


class Overlay(View):
    """Nodes that are handed to a change must have been found inside `changing`."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self._thread = threading.local()

    def create(self, temporary: str) -> None:
        """Lay out an empty layer, unless another process has.

        Its temporary folder stands for the real one at that path.
        """
        layout = self.layout
        with self.changing():
            if not status_of(layout.temporary):
                for folder in (layout.staging, layout.files, f"{layout.files}/{DELETED}"):
                    real.mkdir(folder)
                real.symlink(self.adopt(self.find(temporary)), layout.temporary)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """One change at a time, over all threads and processes. Reading takes no lock."""
        if getattr(self._thread, "is_changing", False):  # a finalizer, or a signal's handler
            yield
            return
        lock = real.open(self.layout.lock, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            self._thread.is_changing = True
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # a fork may hold a copy of the descriptor
            self._thread.is_changing = False
            os.close(lock)

    def open(self, path: str, flags: int, mode: int, dir_fd: int | None = None) -> int:
        exclusive = flags & os.O_CREAT and flags & os.O_EXCL
        follow = not (exclusive or flags & os.O_NOFOLLOW)
        if flags & os.O_CREAT and path.endswith("/"):
            self.find(path.rstrip("/") or "/", dir_fd, follow=False)
            raise failure(errno.EISDIR)
        if not flags & (_WRITING | os.O_CREAT):
            return int(real.open(self.find(path, dir_fd, follow).location, flags))
        with self.changing():
            node = self.find(path, dir_fd, follow)
            if node.kind == ABSENT and flags & os.O_CREAT:
                return int(real.open(self.vacancy(node), flags, mode))
            if node.kind == S_IFDIR and flags & _UNNAMED:
                return int(real.open(self._writable_folder(node), flags, mode))
            if node.kind == S_IFREG and flags & _WRITING and not exclusive:
                return int(real.open(self.writable(node, not flags & os.O_TRUNC), flags, mode))
        # Nothing is stored by this, and a pipe may wait here for its other end.
        return int(real.open(node.location, flags, mode))

    def vacancy(self, node: Node) -> str:
        """The real path at which to make something new."""
        if node.kind == OUTSIDE:
            return node.location
        if node.kind != ABSENT:
            raise failure(errno.EEXIST)
        self._writable_folder(node.folder)
        self._note_if_scratch(node)
        return node.upper

    def writable(self, node: Node, keep_contents: bool) -> str:
        """The real path at which to write a file. This is the only place where data is copied."""
        if node.kind == ABSENT:
            return self.vacancy(node)
        if node.kind != S_IFREG or node.source is None:
            return node.location
        if not self.allows(node, os.W_OK):
            raise failure(errno.EACCES)
        status, staged = self.status(node), self.layout.fresh_name()
        with real.open_file(staged, "wb") as copy:
            if keep_contents:
                with real.open_file(node.source, "rb") as original:
                    while chunk := original.read(_CHUNK):
                        copy.write(chunk)
        real.chmod(staged, S_IMODE(status.st_mode))
        if keep_contents:
            real.utime(staged, ns=(status.st_atime_ns, status.st_mtime_ns))
        self._put(staged, node)
        return node.upper

    def remove(self, node: Node, folder: bool) -> None:
        if node.kind == OUTSIDE:
            (real.rmdir if folder else real.unlink)(node.location)
            return
        self._check_replaceable(node, folder)
        self._writable_folder(node.folder)
        self._hide(node)
        if node.in_layer and folder:
            self._drop_folder(node)
        elif node.in_layer:
            real.unlink(node.upper)
        real.utime(node.folder.upper)

    def rename(self, old: Node, new: Node) -> None:
        if OUTSIDE in (old.kind, new.kind):
            if old.kind != new.kind:
                raise failure(errno.EXDEV)
            real.rename(old.location, new.location)
            return
        if old.kind == ABSENT:
            raise failure(errno.ENOENT)
        if old.path == new.path:
            return
        if new.path.startswith(f"{old.path}/"):
            raise failure(errno.EINVAL)
        if old.path.startswith(f"{new.path}/"):
            raise failure(errno.ENOTEMPTY)
        if new.kind != ABSENT:
            self._check_replaceable(new, old.kind == S_IFDIR)
        self._writable_folder(old.folder)
        self._writable_folder(new.folder)
        self.adopt(old)
        if new.kind == S_IFDIR and new.in_layer:
            self._drop_folder(new)
        self._hide(old)
        self._note_if_scratch(new)
        real.rename(old.upper, new.upper)

    def link(self, old: Node, new: Node) -> None:
        location, vacancy = old.location, self.vacancy(new)
        if old.kind == S_IFDIR:
            raise failure(errno.EPERM)
        if (old.kind == OUTSIDE) != (new.kind == OUTSIDE):
            raise failure(errno.EXDEV)
        if old.kind == OUTSIDE or old.source is None:
            real.link(location, vacancy, follow_symlinks=False)
        else:  # a true link would let a write through to the real file
            write_pointer(vacancy, old.source, old.changed or {})

    def restamp(self, node: Node, fields: dict[str, Any], apply: Callable[[str], None]) -> None:
        """Set `fields` of a node's status. `apply` does so to a path that is the layer's own."""
        if node.kind in (ABSENT, OUTSIDE) or node.source is None:
            apply(node.location)
        elif node.kind == S_IFDIR and "st_mtime_ns" in fields:
            apply(self.adopt(node))
        elif fields:
            staged = self.layout.fresh_name()
            write_pointer(staged, node.source, {**(node.changed or {}), **fields})
            if node.kind == S_IFDIR:
                with _keeping_times(self.adopt(node)):
                    real.rename(staged, f"{node.upper}/{SOURCE}")
            else:
                self._put(staged, node)

    def adopt(self, node: Node) -> str:
        """Give a real file or folder an entry in the layer, which changes nothing in the view."""
        if not node.in_layer and not status_of(node.upper):
            staged = self.layout.fresh_name()
            if node.kind == S_IFDIR:
                real.mkdir(staged)
                real.mkdir(f"{staged}/{DELETED}")
                write_pointer(f"{staged}/{SOURCE}", node.location, {})
                status = self.status(node)
                real.utime(staged, ns=(status.st_atime_ns, status.st_mtime_ns))
            else:
                write_pointer(staged, node.location, {})
            self._put(staged, node)
        return node.upper

    def _note_if_scratch(self, node: Node) -> None:
        if node.through_tmpdir and node.kind == ABSENT:
            with real.open_file(self.layout.scratch, "ab") as notes:
                notes.write(os.fsencode(node.path) + b"\0")

    def _put(self, staged: str, node: Node) -> None:
        with _keeping_times(self.adopt(node.folder)):
            real.rename(staged, node.upper)

    def _writable_folder(self, folder: Node) -> str:
        if not self.allows(folder, os.W_OK | os.X_OK):
            raise failure(errno.EACCES)
        return self.adopt(folder)

    def _check_replaceable(self, node: Node, by_folder: bool) -> None:
        if node.kind == ABSENT:
            raise failure(errno.ENOENT)
        if by_folder != (node.kind == S_IFDIR):
            raise failure(errno.ENOTDIR if by_folder else errno.EISDIR)
        if by_folder and self.listing(node):
            raise failure(errno.ENOTEMPTY)

    def _hide(self, node: Node) -> None:
        """From now on, only an entry in the layer shows at this path."""
        folder = node.folder
        if folder.source is not None and status_of(f"{folder.source}/{node.name}"):
            real.open_file(f"{folder.upper}/{DELETED}/{node.name}", "wb").close()

    def _drop_folder(self, node: Node) -> None:
        if node.source is None:
            real.rmdir(node.upper)
        else:
            real.rename(node.upper, self.layout.fresh_name())


@contextmanager
def _keeping_times(folder: str) -> Iterator[None]:
    before = real.lstat(folder)
    yield
    real.utime(folder, ns=(before.st_atime_ns, before.st_mtime_ns))
