"""Plain uses of `mkdir`, `rm`, `cp`, `mv` and `touch`, done in Python so that the layer holds them.

Training scripts often make their folders with `os.system("mkdir -p ...")`.
"""

from __future__ import annotations

import glob
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# With any of these, a line takes a shell to read.
_SHELL_SYNTAX = frozenset("|&;<>()$`\\~{#\n")
_WILDCARDS, _QUOTES = frozenset("*?["), frozenset("'\"")


def _mkdir(flags: str, path: str) -> None:
    Path(path).mkdir(parents="p" in flags, exist_ok="p" in flags)


def _touch(flags: str, path: str) -> None:
    Path(path).touch()


def _rm(flags: str, path: str) -> None:
    if "r" in flags.lower() and os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path) or "f" not in flags:
        os.unlink(path)


def _cp(flags: str, path: str, target: str) -> None:
    if "r" in flags.lower() and os.path.isdir(path):
        shutil.copytree(path, target, symlinks=True, dirs_exist_ok=True)
    else:
        shutil.copy(path, target)


def _mv(flags: str, path: str, target: str) -> None:
    os.replace(path, target)


class _Tool(NamedTuple):
    act: Callable[..., None]
    flags: str
    # The last operand is where the others go.
    has_target: bool = False


_TOOLS = {
    "mkdir": _Tool(_mkdir, "p"),
    "touch": _Tool(_touch, ""),
    "rm": _Tool(_rm, "rRf"),
    "cp": _Tool(_cp, "rRf", has_target=True),
    "mv": _Tool(_mv, "f", has_target=True),
}


def words_of(line: str, folder: str) -> list[str]:
    """What a shell would make of a line in `folder`, or nothing if it is not that plain."""
    has_wildcards = not _WILDCARDS.isdisjoint(line)
    if _SHELL_SYNTAX.isdisjoint(line) and (not has_wildcards or _QUOTES.isdisjoint(line)):
        with suppress(ValueError):
            words = shlex.split(line)
            return [match for word in words for match in _matches(word, folder)]
    return []


def _matches(word: str, folder: str) -> list[str]:
    found = () if _WILDCARDS.isdisjoint(word) else glob.glob(word, root_dir=folder)
    return sorted(found) or [word]


def is_known(words: Sequence[str]) -> bool:
    tool = _TOOLS.get(words[0]) if words else None
    flags, operands = _parse(words)
    return tool is not None and set(flags) <= set(tool.flags) and len(operands) > tool.has_target


def _parse(words: Sequence[str]) -> tuple[str, list[str]]:
    flags = "".join(word[1:] for word in words[1:] if word.startswith("-"))
    return flags, [word for word in words[1:] if not word.startswith("-")]


def main(folder: str, words: list[str]) -> None:
    """Be the command, in a process of its own."""
    from .entering import join

    join(folder)
    tool, (flags, operands), status = _TOOLS[words[0]], _parse(words), 0
    target = [operands.pop()] if tool.has_target else []
    into_folder = bool(target) and (os.path.isdir(target[0]) or len(operands) > 1)
    for path in operands:
        name = os.path.basename(path.rstrip("/"))
        try:
            tool.act(flags, path, *([os.path.join(*target, name)] if into_folder else target))
        except OSError as error:
            print(f"{words[0]}: {error}", file=sys.stderr)
            status = 1
    sys.exit(status)
