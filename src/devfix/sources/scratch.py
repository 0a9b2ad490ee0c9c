"""The temporary folders that programs and snippets are run from."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory


class ScratchError(Exception):
    """The message is for the user."""


def scratch_folder() -> TemporaryDirectory[str]:
    from tempfile import TemporaryDirectory  # `check` starts faster without it

    with writing_scratch():
        return TemporaryDirectory(prefix="devfix-", ignore_cleanup_errors=True)


@contextmanager
def writing_scratch() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "Make room there, or name another with TMPDIR"
        raise ScratchError(
            f"cannot write to the temporary folder: {error.strerror}. {advice}"
        ) from None
