"""The file functions as they are without the layer. The layer's own code uses no others."""

from __future__ import annotations

import io
import os
import sys
from types import SimpleNamespace

real = SimpleNamespace(**vars(os), open_file=io.open, FileIO=io.FileIO)


def status_of(path: str) -> os.stat_result | None:
    try:
        found: os.stat_result = real.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return found


def path_of(descriptor: int) -> str:
    """Where an open file is now. For a pipe or a socket, that is no absolute path."""
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    os.fstat(descriptor)  # for the error that a closed one gives
    return str(real.readlink(f"/proc/self/fd/{descriptor}"))


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))
