"""git's binary patch. It stays short for a notebook whose lines hold megabytes of output.

The delta's format: https://git-scm.com/docs/gitformat-pack#_deltified_representation
"""

from __future__ import annotations

import hashlib
import string
import zlib
from base64 import b85encode
from collections.abc import Iterator, Sequence

from devfix.sources.ipynb import Splice

# Each line starts with a letter that gives its number of bytes.
_LENGTHS = (string.ascii_uppercase + string.ascii_lowercase).encode()
_LONGEST_COPY = 0xFFFFFF
_LONGEST_INSERT = 0x7F


def binary_patch(old: bytes, new: bytes, splices: Sequence[Splice]) -> bytes:
    delta = b"".join([_size(len(old)), _size(len(new)), *_instructions(len(old), splices)])
    lines = [
        _LENGTHS[len(chunk) - 1 : len(chunk)] + b85encode(chunk, pad=True) + b"\n"
        for chunk in _chunks(zlib.compress(delta), len(_LENGTHS))
    ]
    header = f"index {_blob(old)}..{_blob(new)}\nGIT binary patch\ndelta {len(delta)}\n"
    return b"".join([header.encode(), *lines, b"\n"])


def _instructions(size: int, splices: Sequence[Splice]) -> Iterator[bytes]:
    done = 0
    for start, end, data in [*splices, Splice(size, size, b"")]:
        for offset in range(done, start, _LONGEST_COPY):
            length = min(start - offset, _LONGEST_COPY)
            yield b"\xff" + offset.to_bytes(4, "little") + length.to_bytes(3, "little")
        for chunk in _chunks(data, _LONGEST_INSERT):
            yield bytes([len(chunk)]) + chunk
        done = end


def _size(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([0x80 | number & 0x7F]) + _size(number >> 7)


def _chunks(data: bytes, length: int) -> list[bytes]:
    return [data[start : start + length] for start in range(0, len(data), length)]


def _blob(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()
