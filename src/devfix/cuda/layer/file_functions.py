"""Python's primitive file functions, answered from the layer.

`shutil`, `pathlib`, `tempfile`, `glob`, `logging` and imports are all built on these.
"""

from __future__ import annotations

import errno
import functools
import os
import time
from collections.abc import Callable
from stat import S_IFDIR, S_IFLNK, S_IMODE
from typing import Any

from .overlay import Overlay
from .real import failure, path_of, real
from .scanning import Entry, Scan
from .view import ABSENT, OUTSIDE, Node

Function = Callable[..., Any]

# Functions of `os` whose first argument is a path, by what they do to it.
_READING = ("statvfs", "pathconf", "getxattr", "listxattr")
_MAKING = ("mkdir", "mkfifo", "mknod")
_DECORATING = ("setxattr", "removexattr", "chflags")
_SYNONYMS = {"remove": "unlink", "replace": "rename", "fchmod": "chmod", "fchown": "chown"}
_NOT_FOLLOWING = {"lstat": "stat", "lchmod": "chmod", "lchown": "chown"}
# The arguments that an error names, where that is not just the first.
_TWO_PATHS = ("rename", "replace", "link", "symlink")


def replacements(overlay: Overlay) -> dict[Any, Any]:
    """For each real function, the one to take its place."""
    calls = _Os(overlay)
    named: dict[str, Function] = {
        **{name: getattr(calls, name) for name in vars(_Os) if not name.startswith("_")},
        **{name: functools.partial(calls._read, name) for name in _READING},
        **{name: functools.partial(calls._make, name) for name in _MAKING},
        **{name: functools.partial(calls._decorate, name) for name in _DECORATING},
    }
    named |= {name: named[other] for name, other in _SYNONYMS.items()}
    for name, other in _NOT_FOLLOWING.items():
        named[name] = functools.partial(named[other], follow_symlinks=False)
    found = {
        getattr(real, name): _naming_paths(function, 2 if name in _TWO_PATHS else 1)
        for name, function in named.items()
        if hasattr(real, name)
    }
    opener = functools.partial(found[real.open], mode=0o666)
    return {**found, real.open_file: _open_with(opener), real.FileIO: _file_class_with(opener)}


def _naming_paths(function: Function, paths: int) -> Function:
    """An error names the program's paths, and never the layer's."""

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except OSError as error:
            if error.errno is None:  # the program's own, from a signal's handler
                raise
            given = [*args, *(kwargs[key] for key in ("path", "src", "dst") if key in kwargs)]
            names = [os.fspath(p) if isinstance(p, os.PathLike) else p for p in given[:paths]]
            details = (names[0], None, *names[1:]) if names else ()
            failed = OSError(error.errno, error.strerror, *details)
        raise failed  # out here, so that it is not chained to the layer's

    return call


def _open_with(default: Function) -> Function:
    def open(
        file: Any,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        closefd: bool = True,
        opener: Function | None = None,
    ) -> Any:
        options = (buffering, encoding, errors, newline, closefd, opener or default)
        return real.open_file(file, mode, *options)

    return open


def _file_class_with(default: Function) -> type:
    base: Any = real.FileIO

    class Kind(type):
        def __instancecheck__(cls, value: object) -> bool:
            # `open` goes on making instances of the base.
            return isinstance(value, base) if cls is FileIO else super().__instancecheck__(value)

    class FileIO(base, metaclass=Kind):  # type: ignore[misc]
        def __init__(
            self, file: Any, mode: str = "r", closefd: bool = True, opener: Function | None = None
        ) -> None:
            super().__init__(file, mode, closefd, opener or default)

    return FileIO


class _Os:
    """Each public method stands for the function of `os` of its name."""

    def __init__(self, overlay: Overlay) -> None:
        self._overlay = overlay
        # The program went into a temporary folder, which it knows by its real path.
        self._in_temporary = False

    def _find(self, path: Any, dir_fd: int | None = None, follow: bool = True) -> Node:
        if not isinstance(path, int):
            return self._overlay.find(os.fsdecode(path), dir_fd, follow)
        return self._overlay.at(path_of(path))

    def _entry(self, path: Any, dir_fd: int | None) -> Node:
        """What is to be removed or renamed: a link itself, even with a slash after it."""
        text = os.fsdecode(path)
        node = self._overlay.find(text.rstrip("/") or text, dir_fd, follow=False)
        if os.path.basename(text.rstrip("/")) in ("", ".", ".."):
            raise failure(errno.EINVAL)
        if text.endswith("/") and node.kind not in (ABSENT, OUTSIDE, S_IFDIR):
            raise failure(errno.ENOTDIR)
        return node

    def _read(self, name: str, /, path: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(path, int):
            path = self._find(path, None, kwargs.get("follow_symlinks", True)).location
        return getattr(real, name)(path, *args, **kwargs)

    def _make(
        self, name: str, /, path: Any, *args: Any, dir_fd: int | None = None, **kwargs: Any
    ) -> None:
        text = os.fsdecode(path)
        with self._overlay.changing():
            node = self._overlay.find(text.rstrip("/") or text, dir_fd, follow=False)
            getattr(real, name)(self._overlay.vacancy(node), *args, **kwargs)

    def _restamp(
        self,
        name: str,
        path: Any,
        arguments: tuple[Any, ...],
        fields: Callable[[Node], dict[str, Any]],
        dir_fd: int | None = None,
        follow_symlinks: bool = True,
        **options: Any,
    ) -> None:
        def apply(target: Any) -> None:
            getattr(real, name)(target, *arguments, **options)

        with self._overlay.changing():
            if isinstance(path, int) and not self._is_real_file(path):
                return apply(path)
            node = self._find(path, dir_fd, follow_symlinks)
            if node.kind in (S_IFLNK, OUTSIDE) and not follow_symlinks:
                options["follow_symlinks"] = False
            return self._overlay.restamp(node, fields(node), apply)

    def _is_real_file(self, descriptor: int) -> bool:
        location = path_of(descriptor)
        in_layer = location.startswith(f"{self._overlay.layout.folder}/")
        return location.startswith("/") and not in_layer and os.fstat(descriptor).st_nlink > 0

    def _decorate(
        self, name: str, /, path: Any, *args: Any, follow_symlinks: bool = True, **kwargs: Any
    ) -> None:
        """On a real file these are dropped: they are not worth a copy."""
        self._restamp(name, path, args, lambda node: {}, None, follow_symlinks, **kwargs)

    def open(self, path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
        return self._overlay.open(os.fsdecode(path), flags, mode, dir_fd)

    def stat(self, path: Any, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> Any:
        if isinstance(path, int):
            return real.stat(path)
        node = self._find(path, dir_fd, follow_symlinks)
        if node.kind == OUTSIDE:
            return real.stat(node.location, follow_symlinks=follow_symlinks)
        return self._overlay.status(node)

    def access(
        self,
        path: Any,
        mode: int,
        *,
        dir_fd: int | None = None,
        effective_ids: bool = False,
        follow_symlinks: bool = True,
    ) -> bool:
        try:
            node = self._find(path, dir_fd, follow_symlinks)
            return node.kind == S_IFLNK or self._overlay.allows(node, mode)
        except OSError:
            return False

    def readlink(self, path: Any, *, dir_fd: int | None = None) -> Any:
        return _like(path, real.readlink(self._find(path, dir_fd, follow=False).location))

    def chdir(self, path: Any) -> None:
        self._read("chdir", path)
        if not isinstance(path, int) and os.path.isabs(path):
            self._in_temporary = os.fsdecode(path).startswith(f"{self._overlay.layout.folder}/")

    def getcwd(self) -> str:
        folder = self._overlay.working_folder()
        return folder.upper if self._in_temporary else folder.path or "/"

    def getcwdb(self) -> bytes:
        return os.fsencode(self.getcwd())

    def listdir(self, path: Any = None) -> list[Any]:
        names = self._overlay.listing(self._find("." if path is None else path))
        return list(map(os.fsencode, names) if _is_bytes(path) else names)

    def scandir(self, path: Any = None) -> Scan:
        path = "." if path is None else path
        folder = self._find(path)
        inside = folder.location if folder.kind == OUTSIDE else folder.path
        prefix = "" if isinstance(path, int) else os.path.join(os.fsdecode(path), "")
        spell: Function = os.fsencode if _is_bytes(path) else str
        return Scan(
            Entry(spell(name), spell(prefix + name), untouched, self.stat, f"{inside}/{name}")
            for name, untouched in self._overlay.listing(folder).items()
        )

    def unlink(self, path: Any, *, dir_fd: int | None = None) -> None:
        with self._overlay.changing():
            self._overlay.remove(self._entry(path, dir_fd), folder=False)

    def rmdir(self, path: Any, *, dir_fd: int | None = None) -> None:
        with self._overlay.changing():
            self._overlay.remove(self._entry(path, dir_fd), folder=True)

    def rename(
        self, src: Any, dst: Any, *, src_dir_fd: int | None = None, dst_dir_fd: int | None = None
    ) -> None:
        with self._overlay.changing():
            old, new = self._entry(src, src_dir_fd), self._entry(dst, dst_dir_fd)
            if os.fsdecode(dst).endswith("/") and old.kind not in (ABSENT, S_IFDIR):
                raise failure(errno.ENOTDIR)
            self._overlay.rename(old, new)

    def link(
        self,
        src: Any,
        dst: Any,
        *,
        src_dir_fd: int | None = None,
        dst_dir_fd: int | None = None,
        follow_symlinks: bool = False,
    ) -> None:
        with self._overlay.changing():
            old = self._find(src, src_dir_fd, follow_symlinks)
            if old.kind == ABSENT:
                raise failure(errno.ENOENT)
            self._overlay.link(old, self._find(dst, dst_dir_fd, follow=False))

    def symlink(
        self, src: Any, dst: Any, target_is_directory: bool = False, *, dir_fd: int | None = None
    ) -> None:
        with self._overlay.changing():
            real.symlink(src, self._overlay.vacancy(self._find(dst, dir_fd, follow=False)))

    def truncate(self, path: Any, length: int) -> None:
        with self._overlay.changing():
            if not isinstance(path, int):
                node = self._find(path)
                if node.kind == ABSENT:
                    raise failure(errno.ENOENT)
                path = self._overlay.writable(node, keep_contents=length != 0)
            real.truncate(path, length)

    def chmod(self, path: Any, mode: int, **where: Any) -> None:
        self._restamp(
            "chmod", path, (mode,), lambda node: {"st_mode": node.kind | S_IMODE(mode)}, **where
        )

    def chown(self, path: Any, uid: int, gid: int, **where: Any) -> None:
        fields = {name: value for name, value in (("st_uid", uid), ("st_gid", gid)) if value != -1}
        self._restamp("chown", path, (uid, gid), lambda node: fields, **where)

    def utime(self, path: Any, times: Any = None, **options: Any) -> None:
        stamps = options.get("ns") or [time.time_ns()] * 2
        if times is not None:
            stamps = [int(seconds) * 10**9 + int(seconds % 1 * 1e9) for seconds in times]
        fields = dict(zip(("st_atime_ns", "st_mtime_ns"), stamps, strict=True))
        self._restamp("utime", path, (times,), lambda node: fields, **options)


def _is_bytes(path: Any) -> bool:
    return isinstance(os.fspath(path) if isinstance(path, os.PathLike) else path, bytes)


def _like(path: Any, text: str) -> str | bytes:
    return os.fsencode(text) if _is_bytes(path) else text
