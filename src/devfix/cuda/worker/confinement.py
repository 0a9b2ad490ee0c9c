"""Limits on what snippets can do to the machine, behind the vocabulary that they are held to."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

_REFUSED = ("subprocess.", "socket.connect", "os.system", "os.exec", "os.spawn", "os.posix_spawn")
_WRITING = os.O_WRONLY | os.O_RDWR


def confine(folder: str, memory: int) -> None:
    """From now on: no programs, no connections, no writes outside `folder`, `memory` more bytes."""
    own = Path(folder).resolve()

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            path, _, flags = arguments
            if not flags & _WRITING or isinstance(path, int) or path == os.devnull:
                return
            if not Path(os.fsdecode(path)).resolve().is_relative_to(own):
                raise PermissionError(f"a snippet may not write to {path}")
        elif event.startswith(_REFUSED):
            raise PermissionError(f"a snippet may not use {event}")

    sys.addaudithook(audit)
    if sys.platform == "linux":
        import resource

        data_pages = int(Path("/proc/self/statm").read_text().split()[5])
        limit = data_pages * resource.getpagesize() + memory
        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if hard == resource.RLIM_INFINITY or limit < hard:
            resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
