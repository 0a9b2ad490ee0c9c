"""Tells the user what a layer held back, and what it could not see."""

from __future__ import annotations

import os
from collections.abc import Iterable
from textwrap import shorten

from devfix.cuda.layer.held import Held
from devfix.display import listed, relative

_MOST_NAMED = 6
_LONGEST_COMMAND = 60


def describe(held: Held) -> list[str]:
    lines = []
    changes = [
        f"{verb} {listed(map(_short, sorted(paths, key=_nearest_first)), _MOST_NAMED)}"
        for verb, paths in (("writing", held.written), ("deleting", held.deleted))
        if paths
    ]
    if changes:
        lines.append(f"held back: {'; '.join(changes)}")
    if refused := [command for command, is_refused in held.commands.items() if is_refused]:
        lines.append(f"not run, as it would change real files: {_commands(refused)}")
    if started := [command for command in held.commands if command not in refused]:
        effect = "with writes refused" if held.guarded else "free to change real files"
        lines.append(f"ran outside the private layer, {effect}: {_commands(started)}")
    return lines


def _nearest_first(path: str) -> tuple[bool, str]:
    return os.path.isabs(relative(path)), path


def _short(path: str) -> str:
    return relative(path) or "./"


def _commands(commands: Iterable[str]) -> str:
    quoted = (f"`{shorten(each, _LONGEST_COMMAND, placeholder=' ...')}`" for each in commands)
    return listed(quoted, _MOST_NAMED)
