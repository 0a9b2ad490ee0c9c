"""What a cell's error is about, and which of the user's lines it passed through."""

from __future__ import annotations

import os
import traceback
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from devfix.libraries import errors
from devfix.sources.discovery import is_installed

_CHOOSE = 'device = "cuda" if torch.cuda.is_available() else "cpu"'


class Shortfall(NamedTuple):
    """What a kernel lacks, for code that would be right on another machine."""

    phrases: tuple[str, ...]
    # The rules that can show where it is asked for. Any other finding there is about another run.
    rules: tuple[str, ...]
    cause: str
    advice: tuple[str, ...]


_SHORTFALLS = (
    Shortfall(
        errors.FOREIGN_CHECKPOINT,
        ("load-without-map-location", "hardcoded-cuda"),
        "this checkpoint was saved from a GPU that this kernel does not have",
        ('pass `map_location="cpu"` to `torch.load`',),
    ),
    Shortfall(
        errors.NO_GPU,
        ("hardcoded-cuda", "bad-device-expression"),
        "this code asks for a GPU, and this kernel has none",
        (
            "on Colab, get one with Runtime > Change runtime type",
            f"to run with or without one, write `{_CHOOSE}`, and `.to(device)` for `.cuda()`",
        ),
    ),
    Shortfall(
        errors.NO_SUCH_GPU,
        ("wrong-gpu-index",),
        "this code names a GPU by a number that this kernel does not have",
        ('GPUs count from 0, and `"cuda"` is the current one',),
    ),
    Shortfall(
        errors.NO_MPS,
        (),
        "this code asks for MPS, which only a Mac has",
        (f"write `{_CHOOSE}`, and `.to(device)`",),
    ),
)


class Failure(NamedTuple):
    message: str
    # Kernels name their cells in many ways, so a frame is known by the text of its line.
    lines: frozenset[str]
    # The user's own modules.
    files: frozenset[str]
    # Under a magic, the cell's code runs in frames that have no source.
    is_under_magic: bool
    # The class of an object on the way, if that class was defined again after it was made.
    redefined: str | None

    def shortfall(self) -> Shortfall | None:
        named = (it for it in _SHORTFALLS if any(phrase in self.message for phrase in it.phrases))
        return next(named, None)


def device_failure(error: BaseException, cell: str, names: Mapping[str, object]) -> Failure | None:
    message = str(error)
    if not any(phrase in message for phrase in (*errors.DEVICE_ERRORS, *errors.INDIRECT)):
        return None
    frames = traceback.extract_tb(error.__traceback__)
    lines = {frame.line or _timed_line(frame, cell) for frame in frames}
    return Failure(
        message,
        frozenset(filter(None, lines)),
        frozenset(frame.filename for frame in frames if _is_users(frame.filename)),
        any(not frame.line for frame in frames) and "%" in cell,
        next(_redefined_classes(error, names), None),
    )


def _redefined_classes(error: BaseException, names: Mapping[str, object]) -> Iterator[str]:
    for frame, _ in traceback.walk_tb(error.__traceback__):
        owner = type(frame.f_locals.get("self"))
        for cls in owner.__mro__ if frame.f_globals is names else ():
            if (
                cls.__module__ == names.get("__name__")
                and names.get(cls.__qualname__, cls) is not cls
            ):
                yield cls.__qualname__


def _timed_line(frame: traceback.FrameSummary, cell: str) -> str:
    """`%%time` compiles its body under a name that has no source."""
    magic, _, body = cell.strip().partition("\n")
    if not (frame.filename.startswith("<timed") and magic.startswith("%%time")):
        return ""
    return "".join(body.lstrip("\r\n").splitlines()[(frame.lineno or 1) - 1 :][:1]).strip()


def _is_users(path: str) -> bool:
    ours = (os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(__file__)))
    return (
        path.endswith(".py")
        and os.path.isfile(path)
        and not is_installed(path)
        and not path.startswith(tuple(os.path.join(folder, "") for folder in ours))
    )
