"""Gives every run of a program the same standard input, though a pipe can be read only once."""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from typing import IO


class Replay:
    """Reads only as far as some run does, since the input may never end."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []
        self._reading = threading.Lock()

    @staticmethod
    def is_needed() -> bool:
        return not os.isatty(0)

    def feed(self, pipe: IO[bytes]) -> None:
        threading.Thread(target=self._copy_to, args=(pipe,), daemon=True).start()

    def _copy_to(self, pipe: IO[bytes]) -> None:
        with suppress(OSError, ValueError), pipe:  # the program may end before its input does
            index = 0
            while chunk := self._chunk(index):
                while chunk:
                    chunk = chunk[pipe.write(chunk) :]
                index += 1

    def _chunk(self, index: int) -> bytes:
        if index >= len(self._chunks):
            with self._reading:
                if index >= len(self._chunks):
                    self._chunks.append(os.read(0, 2**16))
        return self._chunks[index]
