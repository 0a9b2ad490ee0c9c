"""What a layer has held back, read from outside once the program has ended."""

from __future__ import annotations

import filecmp
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_IFDIR, S_IFREG

from .layout import Layout
from .view import ABSENT, Node, View

_CACHES = frozenset({"__pycache__", ".pytest_cache"})


@dataclass(frozen=True)
class Held:
    """Paths are absolute. A folder that is new or gone stands for its contents, and ends in "/"."""

    written: frozenset[str] = frozenset()
    deleted: frozenset[str] = frozenset()
    # Python files whose text for the program was not the text on disk.
    other_code: frozenset[str] = frozenset()
    # What the program started and the layer could not follow, and whether it was refused.
    commands: dict[str, bool] = field(default_factory=dict)
    # The kernel refused the writes that went round the layer.
    guarded: bool = False

    def __or__(self, other: Held) -> Held:
        return Held(
            self.written | other.written,
            self.deleted | other.deleted,
            self.other_code | other.other_code,
            self.commands | other.commands,
            self.guarded or other.guarded,
        )


def held_back(folder: str) -> Held:
    layout = Layout(os.path.realpath(folder))
    if not os.path.lexists(layout.temporary):  # the program never came to start the layer
        return Held()
    _make_readable(layout.files)
    view = View(layout)
    changes = list(view.changes(view.root))
    folders = [view.root, *filter(_is_in_place, changes)]
    # Nobody looks for what a library leaves among the temporary files.
    scratch = set(_records(layout.scratch, "\0"))
    written = (node for node in changes if _is_news(node) and node.path not in scratch)
    return Held(
        frozenset(_shown(node.path, node.kind == S_IFDIR) for node in written),
        frozenset(path for folder in folders for path in _deleted_from(view, folder)),
        frozenset(node.path for node in changes if _is_other_code(node)),
        dict(map(json.loads, _records(layout.commands, "\n"))),
        os.path.exists(layout.guarded),
    )


def _records(path: str, terminator: str) -> list[str]:
    """A kill may have cut the last one short."""
    data = Path(path).read_bytes() if os.path.exists(path) else b""
    return os.fsdecode(data).split(terminator)[:-1]


def _make_readable(files: str) -> None:
    """The program may have taken its own folders' permissions away."""
    for parent, folders, _ in os.walk(files):
        for path in (os.path.join(parent, name) for name in folders):
            if not os.path.islink(path):
                os.chmod(path, 0o700)


def _is_in_place(node: Node) -> bool:
    """Whether it is a real folder under its own name."""
    return node.kind == S_IFDIR and node.source == node.path


def _is_news(node: Node) -> bool:
    unchanged = node.source == node.path and not node.changed
    is_cache = not _CACHES.isdisjoint(node.path.split("/"))
    return _is_in_place(node.folder) and not unchanged and not is_cache


def _deleted_from(view: View, folder: Node) -> Iterator[str]:
    for name in view.deleted_names(folder):
        node = view.child(folder, name)
        if node.kind == ABSENT:
            yield _shown(node.path, os.path.isdir(node.path))


def _is_other_code(node: Node) -> bool:
    if node.kind != S_IFREG or not node.path.endswith(".py"):
        return False
    try:
        return not filecmp.cmp(node.location, node.path, shallow=False)
    except OSError:
        return True


def _shown(path: str, is_folder: bool) -> str:
    return f"{path}/" if is_folder else path
