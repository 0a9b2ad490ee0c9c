"""Puts this process under a layer, for good."""

from __future__ import annotations

import os
from collections.abc import Sequence

from . import file_functions, native_calls
from .children import Children
from .layout import Layout
from .overlay import Overlay
from .real import real
from .rebinding import Builtin, rebind


def enter(folder: str, arguments: Sequence[str] = (), guard: bool = True) -> None:
    """Start a layer in `folder`. Call it before any thread is started, and best before imports.

    `arguments` are the program's, which may name pipes.
    """
    import tempfile  # a process that only joins is spared these

    from .guard import refuse_writes_outside

    if _is_under_a_layer():  # devfix itself was started by a held program
        return
    layout = Layout(os.path.realpath(folder))
    Overlay(layout).create(tempfile.gettempdir())
    # Native code and other programs can use temporary files too, as this path is a real one.
    os.environ["TMPDIR"] = tempfile.tempdir = layout.temporary
    if guard and refuse_writes_outside(layout.folder, arguments):
        real.open_file(layout.guarded, "w").close()
    join(layout.folder)


def join(folder: str) -> None:
    """Share the layer that another process has started."""
    overlay = Overlay(Layout(folder))
    rebind({**file_functions.replacements(overlay), **Children(overlay).install()})
    native_calls.install(overlay)


def _is_under_a_layer() -> bool:
    # By name, since the outer layer's classes may come from another copy of this package.
    return type(os.stat).__name__ == Builtin.__name__
