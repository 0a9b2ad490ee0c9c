"""How a layer lies on disk.

`files` mirrors the root folder, and holds only what has changed. A file or a folder that the
program made is an ordinary one there, which native code can use. A real file that was renamed or
given another mode is a pointer. A real folder with changes in it is a folder that holds a pointer
to the real one, and the names of what was deleted from it.
"""

from __future__ import annotations

import json
import os
from functools import lru_cache
from typing import Any

from .real import real

# In a folder of `files`.
SOURCE, DELETED = ".devfix-source", ".devfix-deleted"
_POINTER = "devfix-pointer:"

# The real path that is meant, and the fields of its status that differ.
Pointer = tuple[str, dict[str, Any]]


class Layout:
    def __init__(self, folder: str) -> None:
        """`folder` has no link in its path."""
        self.folder = folder
        self.files = f"{folder}/files"
        # A link to the temporary folder in `files`. It is short, as a socket's name must be.
        self.temporary = f"{folder}/t"
        # Entries are built here and then renamed, so that no process sees half of one.
        self.staging = f"{folder}/staging"
        self.lock = f"{folder}/lock"
        # The commands that the program started and the layer cannot follow, one to a line.
        self.commands = f"{folder}/commands"
        # The paths that the program made by way of `TMPDIR`, each followed by a NUL.
        self.scratch = f"{folder}/scratch"
        # It exists if the kernel refuses the writes that go round the layer.
        self.guarded = f"{folder}/guarded"
        # It never exists.
        self.absent = f"{folder}/absent"

    def fresh_name(self) -> str:
        return f"{self.staging}/{os.urandom(8).hex()}"


def write_pointer(path: str, source: str, status: dict[str, Any]) -> None:
    """A link is made, read and renamed in one step each, so a pointer is one."""
    real.symlink(_POINTER + json.dumps([source, status]), path)


def read_pointer(path: str) -> Pointer | None:
    try:
        return parse_pointer(real.readlink(path))
    except (FileNotFoundError, PermissionError):  # only the program's own folders can be closed
        return None


@lru_cache(maxsize=1024)
def parse_pointer(target: str) -> Pointer | None:
    """None for the target of an ordinary link."""
    if not target.startswith(_POINTER):
        return None
    source, status = json.loads(target.removeprefix(_POINTER))
    return source, status
