"""What `check`, `diff`, `fix` and `verify` share: their input, their errors and their ending."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, NoReturn

from devfix.cli import console
from devfix.config import Settings, SettingsError
from devfix.display import counted
from devfix.engine import Problem, Workspace
from devfix.sources import Source, SourceError, decode, encode
from devfix.sources.files import read_bytes

# Trees are many small objects with no cycles; at Python's default, looking for cycles
# among them takes about as long as parsing them.
_GC_THRESHOLD = (200_000, 10, 10)


class Inputs(NamedTuple):
    """The arguments that say what to check."""

    paths: list[str] | None = None
    select: list[str] | None = None
    ignore: list[str] | None = None
    exclude: list[str] | None = None
    jobs: int | None = None
    stdin_filename: str | None = None
    possible: bool = False

    def settings(self) -> Settings:
        rules = _split_at_commas(self.select) or None, _split_at_commas(self.ignore)
        return Settings(*rules, _split_at_commas(self.exclude), self.possible)


class Session:
    def __init__(self, settings: Settings, jobs: int | None) -> None:
        self.progress = console.ProgressDisplay()
        self.workspace = Workspace(settings, jobs, self.progress)
        # The bytes on standard input, if that is what is being checked.
        self.stdin: bytes | None = None

    def add(self, paths: list[str], stdin_filename: str | None) -> None:
        if stdin_filename is None and "-" not in paths:
            self.workspace.add(paths or ["."])
            return
        if set(paths) - {"-"}:
            fail("standard input cannot be checked together with other paths")
        if sys.stdin is None:
            fail("standard input is closed")
        path = os.path.abspath(stdin_filename or "<stdin>")
        self.stdin = sys.stdin.buffer.read()
        try:
            if not self.workspace.settings.excludes(path):
                self.workspace.open(decode(path, self.stdin))
        except SourceError as error:
            self.workspace.complain(Problem(path, str(error)))

    def data(self, path: str) -> bytes:
        return read_bytes(path) if self.stdin is None else self.stdin

    def edited_stdin(self, changes: Iterable[tuple[Source, Source]]) -> bytes:
        """An editor replaces its buffer with this, so it is the input even if that was faulty."""
        assert self.stdin is not None
        for old, new in changes:
            try:
                return encode(self.stdin, old, new)
            except SourceError as error:
                self.workspace.complain(Problem(old.path, f"not changed: {error}"))
        return self.stdin

    def finish(self, summary: list[str], clean: bool) -> NoReturn:
        problems = self.workspace.problems()
        console.show_problems(problems)
        if hidden := self.workspace.hidden():
            summary = [
                *summary,
                f"--possible would add {hidden:,} that rest{'s' * (hidden == 1)} on a weak guess.",
            ]
        if self.checked():
            console.say("\n".join(summary))
        elif not problems:
            console.say("No scripts or notebooks to check; settings and .gitignore may hide some.")
        raise SystemExit(2 if any(p.fatal for p in problems) else 0 if clean else 1)

    def nothing_found(self) -> str:
        found = f"No findings in {counted(self.checked(), 'file')}"
        if cut := len(self.workspace.limits()):
            return f"{found}, but the analysis was cut short in {counted(cut, 'file')}."
        return f"{found}."

    def checked(self) -> int:
        return sum(not self.workspace.failed(path) for path in self.workspace.files)


@contextmanager
def session(inputs: Inputs) -> Iterator[Session]:
    threshold = gc.get_threshold()
    gc.set_threshold(*_GC_THRESHOLD)
    try:
        current = Session(inputs.settings(), inputs.jobs)
        try:
            current.add(inputs.paths or [], inputs.stdin_filename)
            yield current
        finally:
            current.progress.close()
    except SettingsError as error:
        fail(str(error))
    except KeyboardInterrupt:
        console.error("interrupted; each file is whole, with all of its fixes or none")
        raise SystemExit(130) from None
    finally:
        # This moves the trees to the oldest generation; the next collection would walk them all.
        gc.freeze()
        gc.unfreeze()
        gc.set_threshold(*threshold)


def fail(message: str) -> NoReturn:
    console.error(message)
    raise SystemExit(2)


def _split_at_commas(values: list[str] | None) -> list[str]:
    """An option may be repeated, and may hold several values with commas between them."""
    return [part.strip() for value in values or () for part in value.split(",") if part.strip()]
