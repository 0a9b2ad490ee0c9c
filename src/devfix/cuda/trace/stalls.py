"""Finds that the ranks of a job wait for one another for good, and stops them.

Each rank keeps a small file in the run's folder, which says where it was last and since when it has
been idle. Waiting uses no processor time, and so nothing has to be done around each collective.
"""

from __future__ import annotations

import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from .plan import rank_files
from .stacks import Json, frames
from .tracer import Tracer

_TICK = 0.25
# A rank that uses less than this share of a processor is idle.
_BUSY = 0.05
# How long all must be idle: if all wait for another rank, and if one of them only sleeps.
_DEADLOCK_SECONDS, _ASLEEP_SECONDS = 4, 45
_RECORD_BYTES = 2048
_WAITING_IN = ("torch.distributed", "torch.nn.parallel.distributed")
_BACKWARD = "torch.autograd"
# A rank that is idle in one of these is waiting for work that is done elsewhere.
_DELEGATING = ("subprocess", "multiprocessing", "concurrent", "selectors", "socket", "ssl", "queue")
_DELEGATING_WORDS = frozenset({"system", "waitpid", "input", "breakpoint"})


class Watch:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer, self._file = tracer, -1
        self._state: Json = {}
        self._last: object = None
        self._entered = 0

    def start(self, rank: int, size: int) -> None:
        if size < 2 or self._state.get("pid") == os.getpid():
            return
        self._size, self._thread = size, threading.get_ident()
        self._state = {"rank": rank, "pid": os.getpid(), "in": None, "at": None, "idle": None}
        path = f"{self._tracer.plan.events}.rank{rank}"
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT)
        self.enter("init_process_group")
        threading.Thread(target=self._watch, name="devfix-watch", daemon=True).start()

    def enter(self, collective: str) -> None:
        self._entered += 1
        call = self._tracer.stacks.here(bare=True)
        if self._state and (collective, call) != self._last:
            self._last = collective, call
            self._write(**{"in": collective, "at": call and call.line()})

    def _write(self, **changes: Any) -> None:
        self._state.update(changes)
        os.pwrite(self._file, json.dumps(self._state).encode().ljust(_RECORD_BYTES), 0)

    def _watch(self) -> None:
        before, used = None, time.process_time()
        while True:
            threading.Event().wait(_TICK)
            now, spent, used = self._whereabouts(), time.process_time() - used, time.process_time()
            is_idle = now is not None and (now, self._entered) == before and spent < _BUSY * _TICK
            before = now, self._entered
            if not is_idle and self._state["idle"]:
                self._write(idle=None)
            elif is_idle and now and not self._state["idle"]:
                self._write(idle={**now, "since": time.time()})
            elif is_idle and now and now["waits"] and (stalled := self._stalled()):
                self._tracer.plan.report("stalled", ranks=stalled)
                self._stop(stalled)

    def _whereabouts(self) -> Json | None:
        """None where it may be waiting for something other than a rank."""
        top = sys._current_frames().get(self._thread)
        live = list(frames(top)) if top else []
        own = next((it for it in live if self._tracer.stacks.is_users(it.f_code.co_filename)), None)
        beneath = live[: live.index(own)] if own else live
        modules = [str(frame.f_globals.get("__name__")) for frame in beneath]
        line = own and [os.path.abspath(own.f_code.co_filename), own.f_lineno]
        if any(name.startswith(_BACKWARD) for name in modules):
            return {"waits": "backward", "at": line}
        is_own_wait = own is not None and not beneath and "wait" in own.f_code.co_names
        if (modules and modules[0].startswith(_WAITING_IN)) or (top and top not in live):
            return {"waits": self._state["in"], "at": line}
        if is_own_wait and self._entered > 1:
            return {"waits": self._state["in"], "at": line}
        is_delegated = any(name.startswith(_DELEGATING) for name in modules)
        if own is None or is_delegated or not _DELEGATING_WORDS.isdisjoint(own.f_code.co_names):
            return None
        return {"waits": None, "at": line}

    def _stalled(self) -> list[Json] | None:
        ranks = rank_files(self._tracer.plan.events)
        idle = [it["idle"] for it in ranks if _is_alive(it["pid"])]
        if len(ranks) < self._size or not all(idle):
            return None
        patience = _DEADLOCK_SECONDS if all(it["waits"] for it in idle) else _ASLEEP_SECONDS
        if time.time() - max(it["since"] for it in idle) < patience:
            return None
        return [it if _is_alive(it["pid"]) else {**it, "idle": None} for it in ranks]

    def _stop(self, ranks: list[Json]) -> None:
        for rank in ranks:
            if rank["idle"] and rank["pid"] != os.getpid():
                with suppress(OSError):
                    os.kill(rank["pid"], signal.SIGKILL)
        os._exit(1)


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
