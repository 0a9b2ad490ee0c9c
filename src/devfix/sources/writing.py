"""Write files so that each is whole, old or new, whatever happens on the way."""

from __future__ import annotations

import os
import signal
import stat
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from devfix.sources.files import encode, read_bytes
from devfix.sources.source import Source, SourceError


class WriteError(SourceError):
    def __init__(self, path: str, cause: str) -> None:
        super().__init__(f"not written: {cause}")
        self.path = path


def write(changes: Sequence[tuple[Source, Source]]) -> None:
    """Replace each old source on disk by the new one: all of them, or none."""
    with _uninterrupted(), ExitStack() as cleanup:
        staged = []
        for old, new in changes:
            with _blaming(old.path):
                target = os.path.realpath(old.path)  # a link stays a link
                data = read_bytes(target)
                staged.append((old.path, target, data, _stage(target, encode(data, old, new))))
                cleanup.callback(_remove, staged[-1][-1])
        with ExitStack() as undo:
            for path, target, data, temporary in staged:
                with _blaming(path):
                    if read_bytes(target) != data:
                        raise SourceError("the file has changed since it was read")
                    os.replace(temporary, target)
                undo.callback(_restore, path, target, data)
            undo.pop_all()


def _stage(target: str, data: bytes) -> str:
    """Put `data` beside `target`, with its mode and owner, ready to be renamed over it."""
    status = os.stat(target)
    # A rename needs no permission on the file, and root has it anyway.
    if not status.st_mode & 0o222 or not os.access(target, os.W_OK):
        raise SourceError("the file is read-only")
    descriptor, temporary = tempfile.mkstemp(".tmp", ".devfix-", os.path.dirname(target))
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        if hasattr(os, "chown"):
            with suppress(PermissionError):
                os.chown(temporary, status.st_uid, status.st_gid)
        os.chmod(temporary, stat.S_IMODE(status.st_mode))
    except BaseException:
        _remove(temporary)
        raise
    return temporary


def _restore(path: str, target: str, data: bytes) -> None:
    with _blaming(path, "it holds half of a fix, and could not be put back: "):
        os.replace(_stage(target, data), target)


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


@contextmanager
def _blaming(path: str, context: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteError(path, f"{context}{error.strerror}") from None
    except SourceError as error:
        raise WriteError(path, f"{context}{error}") from None


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C and a polite kill until the files are in place."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: caught.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)
        if caught:
            signal.raise_signal(caught[0])
