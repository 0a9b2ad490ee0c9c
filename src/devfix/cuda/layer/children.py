"""The programs that the program starts. Python joins the layer; one that cannot is noted."""

from __future__ import annotations

import functools
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

from ..child_python import is_isolated, is_python, program_option, python_options, python_path
from ..paths import BOOT
from . import file_commands
from .native_paths import translate
from .overlay import Overlay
from .real import real, status_of

# `startup/sitecustomize.py` reads it.
VARIABLE = "DEVFIX_LAYER"
_FILE_COMMAND = """import runpy, sys
call = "_devfix_cuda", "layer.file_commands", "main", (sys.argv[2], sys.argv[3:])
runpy.run_path(sys.argv[1], {"CALL": call})"""
_SHELL = ("/bin/sh", "-c")
# Where the kernel does not guard the real files, a command with one of these words is not run.
_DESTRUCTIVE = frozenset(
    {"cp", "dd", "ln", "mv", "rm", "rmdir", "rsync", "shred", "tee", "truncate", "unlink"}
)
_REDIRECTIONS = (">", ">>", ">|", "&>", "&>>")
_REFUSAL = (*_SHELL, "echo 'devfix: a command that changes files is not run' >&2; exit 1")


class Children:
    def __init__(self, overlay: Overlay) -> None:
        self._overlay, self._layout = overlay, overlay.layout

    def install(self) -> dict[Any, Any]:
        """Gives, for each function of `os` that starts a program, the one to take its place."""
        os.environ.update(self._environment(os.environ))
        construct = subprocess.Popen.__init__

        @functools.wraps(construct)
        def start(process: Any, args: Any, *rest: Any, **options: Any) -> None:
            construct(process, self._popen(args, options), *rest, **options)

        subprocess.Popen.__init__ = start  # type: ignore[method-assign,assignment]
        starters = (real.execv, real.execve, real.posix_spawn, real.posix_spawnp)
        return {
            **{starter: functools.partial(self._start, starter) for starter in starters},
            real.system: self._system,
            # Whatever the program does to its environment, what it starts inherits the layer.
            real.putenv: self._set_variable,
            real.unsetenv: self._set_variable,
        }

    def _environment(self, given: Mapping[Any, Any]) -> dict[str, str]:
        variables = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
        ours = {VARIABLE: self._layout.folder, "PYTHONPATH": python_path(variables)}
        return {"TMPDIR": self._layout.temporary, **variables, **ours}

    def _set_variable(self, name: Any, value: Any = None) -> None:
        name = os.fsdecode(name)
        kept = self._environment({} if value is None else {name: value}).get(name)
        if kept is None:
            real.unsetenv(name)
        else:
            real.putenv(name, kept)

    def _system(self, command: Any) -> Any:
        words = self._command([*_SHELL, command])
        return real.system(words[2] if tuple(words[:2]) == _SHELL else shlex.join(words))

    def _popen(self, args: Any, options: dict[str, Any]) -> Any:
        """Mends `options`, and gives the arguments to use."""
        words = [args] if isinstance(args, (str, bytes, os.PathLike)) else list(args)
        shell = _SHELL if options.get("shell") else ()
        folder = os.fsdecode(options.get("cwd") or "")
        given = [*shell, *map(os.fsdecode, words)]
        command = self._command(given, folder)
        if options.get("env") is not None:
            options["env"] = self._environment(options["env"])
        if folder:
            options["cwd"] = translate(self._overlay, folder, "read")
        if command != given:
            options.update(shell=False, executable=None)
        return args if command == given else command

    def _start(
        self, starter: Callable[..., Any], path: Any, argv: Any, *rest: Any, **options: Any
    ) -> Any:
        given = list(map(os.fsdecode, argv))
        command = self._command(given)
        if rest and rest[0] is not None:
            rest = (self._environment(rest[0]), *rest[1:])
        if "env" in options:
            options["env"] = self._environment(options["env"])
        return starter(path if command[:1] == given[:1] else command[0], command, *rest, **options)

    def _command(self, words: Sequence[Any], folder: str = "") -> list[str]:
        """The command to run in place of this one."""
        command = list(map(os.fsdecode, words))
        if not command or tuple(command) == _REFUSAL or _FILE_COMMAND in command:
            return command
        if is_python(command[0]) and not is_isolated(command):
            return self._with_script(command, folder)
        in_shell = len(command) == 3 and tuple(command[:2]) == _SHELL
        plain = file_commands.words_of(command[2], folder) if in_shell else command
        if file_commands.is_known(plain):
            return [sys.executable, "-IS", "-c", _FILE_COMMAND, BOOT, self._layout.folder, *plain]
        refused = not status_of(self._layout.guarded) and _destroys(command)
        text = command[2] if in_shell else shlex.join(command)
        with suppress(FileNotFoundError), real.open_file(self._layout.commands, "a") as notes:
            notes.write(json.dumps([text, refused]) + "\n")
        return list(_REFUSAL) if refused else command

    def _with_script(self, command: list[str], folder: str) -> list[str]:
        """The interpreter opens its script natively, and the program may have just written it."""
        index = 1 + len(python_options(command))
        if index == len(command) or program_option(command):
            return command
        script = os.path.join(folder, command[index])
        location = translate(self._overlay, script, "read")
        if location == script:
            return command
        return [*command[:index], location, *command[index + 1 :]]


def _destroys(command: list[str]) -> bool:
    words = command
    if command[1:2] == ["-c"]:  # some shell
        reader = shlex.shlex(" ".join(command[2:]), posix=True, punctuation_chars=True)
        reader.whitespace_split = True
        with suppress(ValueError):
            words = list(reader)
    targets = (after for word, after in pairwise(words) if word in _REDIRECTIONS)
    return not _DESTRUCTIVE.isdisjoint(map(os.path.basename, words)) or any(
        not target.startswith("/dev/") for target in targets
    )
