"""Has the kernel refuse every write that goes round the layer, where it can: Linux's Landlock.

That needs no privilege, and holds for native code and for every program that is started.
"""

from __future__ import annotations

import ctypes
import os
import stat
import struct
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress

from .real import real

# From linux/landlock.h. The numbers of the calls are the same on x86, ARM, POWER and RISC-V.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_WRITE_FILE, _TRUNCATE = 1 << 1, 1 << 14
_CHANGE_FOLDER = sum(1 << bit for bit in range(4, 14))  # remove, make, and move between folders
# The first version forbids every move between folders, which the layer is built on.
_OLDEST_VERSION, _VERSION_WITH_TRUNCATE = 2, 3
_PR_SET_NO_NEW_PRIVS = 38


def refuse_writes_outside(folder: str, arguments: Sequence[str]) -> bool:
    """Whether it worked. It covers this thread, and all that this thread starts."""
    if sys.platform != "linux":
        return False
    libc = ctypes.CDLL(None)

    def call(function: str, *values: int | bytes) -> int:
        words = (ctypes.c_long(each) if isinstance(each, int) else each for each in values)
        return int(getattr(libc, function)(*words))

    version = call("syscall", _CREATE_RULESET, 0, 0, _ASK_VERSION)
    if version < _OLDEST_VERSION:
        return False
    on_files = _WRITE_FILE | (_TRUNCATE if version >= _VERSION_WITH_TRUNCATE else 0)
    rules = call("syscall", _CREATE_RULESET, struct.pack("Q", on_files | _CHANGE_FOLDER), 8, 0)
    if rules < 0:
        return False
    for path in (folder, "/dev", "/proc", *_outlets(arguments)):
        with suppress(OSError):
            place = real.open(path, os.O_PATH)
            rights = on_files | (_CHANGE_FOLDER if stat.S_ISDIR(os.fstat(place).st_mode) else 0)
            call("syscall", _ADD_RULE, rules, _PATH_BENEATH, struct.pack("=Qi", rights, place), 0)
            os.close(place)
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    worked = call("syscall", _RESTRICT_SELF, rules, 0) == 0
    os.close(rules)
    return worked


def _outlets(arguments: Sequence[str]) -> Iterator[str]:
    """Where output is meant to go: /dev/stdout may be a file, and a named pipe stores nothing."""
    yield from ("/proc/self/fd/1", "/proc/self/fd/2")
    values = (argument.rpartition("=")[2] for argument in arguments)
    with suppress(OSError):
        for path in (*values, *real.listdir()):
            with suppress(OSError):
                if stat.S_ISFIFO(real.stat(path).st_mode):
                    yield path
