"""The real path to give to native code for a path of the program's.

Translating twice does no harm, since native code may call back into Python with its path.
"""

from __future__ import annotations

import os
from contextlib import suppress
from urllib.parse import parse_qs, quote, unquote, urlsplit

from .native_table import Access
from .overlay import Overlay
from .real import real, status_of
from .view import OUTSIDE


def translate(overlay: Overlay, path: str, access: Access) -> str:
    if access == "database":
        return _database(overlay, path)
    if not path or "\0" in path:  # no file: an abstract socket, say
        return path
    try:
        return _to_read(overlay, path) if access == "read" else _to_write(overlay, path, access)
    except (FileNotFoundError, NotADirectoryError):
        # The library raises its own error, or knows better: it may be a URL.
        needed = path if access == "read" else os.path.dirname(path) or "."
        return f"{overlay.layout.absent}/{path}" if status_of(needed) else path


def _to_read(overlay: Overlay, path: str) -> str:
    node = overlay.find(path)
    if node.kind == OUTSIDE or (
        node.source in (None, node.path) and _are_same(path, node.location)
    ):
        return path
    if node.source in (None, node.path):
        return node.location
    # It was renamed, so to the program its real path means something else.
    folder = overlay.layout.fresh_name()
    real.mkdir(folder)
    real.symlink(node.location, alias := f"{folder}/{node.name}")
    return alias


def _to_write(overlay: Overlay, path: str, access: Access) -> str:
    with overlay.changing():
        location = overlay.writable(overlay.find(path), keep_contents=access == "update")
    (given_folder, given_name), (folder, name) = os.path.split(path), os.path.split(location)
    return path if given_name == name and _are_same(given_folder, folder) else location


def _are_same(first: str, second: str) -> bool:
    with suppress(OSError):
        return os.path.samestat(real.stat(first), real.stat(second))
    return False


def _database(overlay: Overlay, name: str) -> str:
    if not name.startswith("file:"):
        return name if name == ":memory:" else translate(overlay, name, "update")
    address = urlsplit(name)
    options = parse_qs(address.query)
    if address.path == ":memory:" or options.get("mode") == ["memory"]:
        return name
    reads = options.get("mode") == ["ro"] or options.get("immutable") == ["1"]
    path = translate(overlay, unquote(address.path), "read" if reads else "update")
    return f"file:{quote(path)}?{address.query}"
