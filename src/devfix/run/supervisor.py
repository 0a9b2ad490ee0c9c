"""Stands between devfix and the program, so that the program does not outlive devfix.

    python supervisor.py LIFELINE FOLDER sweep|leave COMMAND...

LIFELINE is the reading end of a pipe. Each byte on it is a signal for the program. It closes when
devfix dies, however that happens; the program and all that it started are then stopped, and the
run's FOLDER is removed. With "sweep", what the program leaves running is stopped in any case.
"""

from __future__ import annotations

import ctypes
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# Between asking a process to end and killing it.
_GRACE_SECONDS = 3
_PR_SET_CHILD_SUBREAPER = 36


class Supervisor:
    def __init__(self, command: list[str]) -> None:
        if sys.platform == "linux":  # orphans become our children, so none is lost from sight
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        # The terminal sends these to the program too. A handler, unlike ignoring, is not inherited.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda *_: None)
        self._woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._program = subprocess.Popen(command, close_fds=False)
        self.status: int | None = None

    def watch(self, lifeline: int) -> bytes | None:
        """Until the program ends, or else devfix gives the order to stop it: empty if by dying."""
        while self._reap() and self.status is None:
            ready, _, _ = select.select([lifeline, self._woken], [], [])
            if self._woken in ready:
                os.read(self._woken, 4096)
            if lifeline in ready:
                order = os.read(lifeline, 1)
                if order in (b"", bytes([signal.SIGTERM])):
                    return order
                os.kill(self._program.pid, order[0])
        return None

    def stop_all(self) -> None:
        deadline = time.monotonic() + _GRACE_SECONDS
        asked: set[int] = set()
        while self._reap():
            late = time.monotonic() > deadline
            for pid in _descendants():
                if late or pid not in asked:
                    asked.add(pid)
                    with suppress(ProcessLookupError, PermissionError):
                        os.kill(pid, signal.SIGKILL if late else signal.SIGTERM)
            if time.monotonic() > deadline + _GRACE_SECONDS:  # it is another user's
                return
            time.sleep(0.02)

    def _reap(self) -> bool:
        """Whether any child is left."""
        with suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    return True
                if pid == self._program.pid:
                    self.status = self._program.returncode = os.waitstatus_to_exitcode(status)
        return False


def _descendants() -> list[int]:
    parents, family = dict(_parents()), [os.getpid()]
    for member in family:
        family += [pid for pid, parent in parents.items() if parent == member]
    return family[1:]


def _parents() -> Iterator[tuple[int, int]]:
    if sys.platform == "linux":  # a container may have no `ps`
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError, IndexError):
                after_name = Path("/proc", pid, "stat").read_bytes().rpartition(b")")[2]
                yield int(pid), int(after_name.split()[1])
    else:
        table = subprocess.check_output(["ps", "-A", "-o", "pid=", "-o", "ppid="]).split()
        yield from zip(map(int, table[::2]), map(int, table[1::2]), strict=True)


def main(lifeline: int, folder: str, sweep: bool, command: list[str]) -> int:
    os.set_inheritable(lifeline, False)
    supervisor = Supervisor(command)
    order = supervisor.watch(lifeline)
    # A program that a signal killed has had no chance to stop its own workers.
    if sweep or order is not None or (supervisor.status or 0) < 0:
        supervisor.stop_all()
    if order == b"":
        shutil.rmtree(folder, ignore_errors=True)
    status = -signal.SIGKILL if supervisor.status is None else supervisor.status
    return 128 - status if status < 0 else status


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2], sys.argv[3] == "sweep", sys.argv[4:]))
