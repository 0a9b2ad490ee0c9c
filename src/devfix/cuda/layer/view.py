"""The file system as the program sees it: the layer, and the real files where that has nothing."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from stat import S_IFDIR, S_IFLNK, S_IFMT
from typing import Any, NamedTuple

from .layout import DELETED, SOURCE, Layout, Pointer, parse_pointer, read_pointer
from .real import failure, path_of, real, status_of

ABSENT = 0
# A device, or something else that is the kernel's business and not the layer's.
OUTSIDE = -1
_MOST_LINKS = 40


class Node(NamedTuple):
    """What is at one path."""

    # The program's name for it, with no link on the way. The root's is empty.
    path: str
    parent: Node | None
    # `ABSENT`, `OUTSIDE`, or a file type of the `stat` module.
    kind: int
    # Where its entry in the layer is, or would be, and whether it is there.
    upper: str
    in_layer: bool = False
    # The real file or folder that shows through, and the fields of its status that differ.
    source: str | None = None
    changed: dict[str, Any] | None = None
    # The program named it by way of `TMPDIR`, as `tempfile` does.
    through_tmpdir: bool = False

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def folder(self) -> Node:
        return self.parent or self

    @property
    def location(self) -> str:
        """The real path to read it from."""
        if self.kind == ABSENT:
            raise failure(errno.ENOENT)
        return self.upper if self.source is None else self.source or "/"


class View:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.root = Node("", None, S_IFDIR, layout.files, True, "")
        self._outside = {"/proc", "/sys"}
        self._outside_in = {"/dev", layout.folder}
        self._inside = {"/dev/shm", layout.temporary}
        # Real folders stay folders, and remembering them spares most of a lookup's system calls.
        self._real_folders: set[str] = set()

    def find(self, path: str, dir_fd: int | None = None, follow: bool = True) -> Node:
        """Only the last part of `path` may be absent."""
        if not path:
            raise failure(errno.ENOENT)
        node = self.root
        if not path.startswith("/"):
            node = self.working_folder() if dir_fd is None else self.at(path_of(dir_fd))
        pending, links = path.split("/")[::-1], 0
        while pending:
            if node.kind == OUTSIDE:
                return node._replace(source="/".join([node.location, *reversed(pending)]))
            name = pending.pop()
            if node.kind != S_IFDIR and (name or node.kind != ABSENT):
                raise failure(errno.ENOENT if node.kind == ABSENT else errno.ENOTDIR)
            if name == "..":
                node = node.folder
            elif name and name != ".":
                node = self.child(node, name)
                if node.kind == S_IFLNK and (follow or pending):
                    if (links := links + 1) > _MOST_LINKS:
                        raise failure(errno.ELOOP)
                    target = real.readlink(node.location)
                    pending += target.split("/")[::-1]
                    node = self.root if target.startswith("/") else node.folder
        if path.startswith(f"{self.layout.temporary}/"):
            return node._replace(through_tmpdir=True)
        return node

    def child(self, folder: Node, name: str) -> Node:
        path, upper = f"{folder.path}/{name}", f"{folder.upper}/{name}"
        if path == self.layout.files:  # native code may hand back a path that it was given
            return self.root
        if path in self._outside or (folder.path in self._outside_in and path not in self._inside):
            return Node(path, folder, OUTSIDE, upper, source=path)
        if folder.in_layer and (entry := _read_entry(upper)):
            kind, pointer = entry
            return Node(path, folder, kind, upper, True, *(pointer or ()))
        if folder.source is None or (
            folder.in_layer and status_of(f"{folder.upper}/{DELETED}/{name}")
        ):
            return Node(path, folder, ABSENT, upper)
        source = f"{folder.source}/{name}"
        kind = S_IFDIR if source in self._real_folders else _kind(source)
        if kind == S_IFDIR:
            self._real_folders.add(source)
        return Node(path, folder, kind, upper, False, source if kind else None)

    def working_folder(self) -> Node:
        return self.at(real.getcwd())

    def at(self, location: str) -> Node:
        """The node that is read from this real path, whatever it has been renamed to."""
        for path in self._names_for(location):
            try:
                node = self.find(path, follow=False)
                if node.kind == OUTSIDE or location in (node.location, node.upper):
                    return node
            except (FileNotFoundError, NotADirectoryError):
                continue
        raise failure(errno.ENOENT)

    def _names_for(self, location: str) -> Iterator[str]:
        if not location.startswith("/"):
            raise failure(errno.ENOTDIR)
        yield location
        for node in self.changes(self.root):
            if node.source and f"{location}/".startswith(f"{node.source}/"):
                yield node.path + location[len(node.source) :]

    def changes(self, folder: Node) -> Iterator[Node]:
        """All that the layer holds under a folder, each folder before its contents."""
        for name in self.own_names(folder):
            node = self.child(folder, name)
            if node.in_layer and node is not self.root:
                yield node
                if node.kind == S_IFDIR:
                    yield from self.changes(node)

    def own_names(self, folder: Node) -> list[str]:
        names = real.listdir(folder.upper) if folder.in_layer else ()
        return [name for name in names if name not in (SOURCE, DELETED)]

    def deleted_names(self, folder: Node) -> list[str]:
        has_some = folder.in_layer and folder.source is not None
        return real.listdir(f"{folder.upper}/{DELETED}") if has_some else []

    def listing(self, folder: Node) -> dict[str, os.DirEntry[str] | None]:
        """A folder's names, each with its real entry if the layer has not touched it."""
        entries: dict[str, os.DirEntry[str] | None] = {}
        if folder.kind != S_IFDIR or folder.source is not None:
            with real.scandir(folder.location) as scan:
                entries = {entry.name: entry for entry in scan}
        for name in self.deleted_names(folder):
            entries.pop(name, None)
        entries.update(dict.fromkeys(self.own_names(folder)))
        return entries

    def status(self, node: Node) -> os.stat_result:
        status: os.stat_result = real.lstat(node.location)
        changed = dict(node.changed or {})
        if node.kind == S_IFDIR and node.in_layer and node.source is not None:
            # Python looks for new modules only in a folder whose time has changed.
            own = real.lstat(node.upper)
            changed.update(st_atime_ns=own.st_atime_ns, st_mtime_ns=own.st_mtime_ns)
        return _with(status, changed) if changed else status

    def allows(self, node: Node, access: int) -> bool:
        if node.changed and "st_mode" in node.changed:
            return os.geteuid() == 0 or (node.changed["st_mode"] >> 6) & access == access
        return bool(real.access(node.location, access))


def _read_entry(upper: str) -> tuple[int, Pointer | None] | None:
    """The kind of what the layer has at a path, and the real file that it stands for."""
    while kind := _kind(upper):
        if kind != S_IFLNK:
            return kind, read_pointer(f"{upper}/{SOURCE}") if kind == S_IFDIR else None
        try:
            pointer = parse_pointer(real.readlink(upper))
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOENT):
                raise
            continue  # reading takes no lock, and another process has just replaced the link
        return _kind(pointer[0]) if pointer else kind, pointer
    return None


def _kind(location: str) -> int:
    status = status_of(location)
    return S_IFMT(status.st_mode) if status else ABSENT


_PLACES = {"st_mode": 0, "st_uid": 4, "st_gid": 5, "st_atime_ns": 7, "st_mtime_ns": 8}


def _with(status: os.stat_result, changed: dict[str, Any]) -> os.stat_result:
    reduced: Any = status.__reduce__()
    fields, named = list(reduced[1][0]), reduced[1][1]
    for name, value in changed.items():
        if name.endswith("_ns"):
            seconds, rest = divmod(value, 10**9)
            named.update({name: value, name.removesuffix("_ns"): seconds + rest * 1e-9})
            value = seconds
        fields[_PLACES[name]] = value
    return os.stat_result(fields, named)
