"""Starts a worker under the user's interpreter, and talks to it."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import subprocess
import threading
from dataclasses import asdict
from pathlib import Path
from typing import Any

from devfix.cuda import worker
from devfix.cuda.worker.protocol import Job, Verdict
from devfix.libraries.pytorch import FACTORIES
from devfix.sources.scratch import scratch_folder, writing_scratch
from devfix.verify.interpreters import why_no_python
from devfix.verify.snippets.namespace import Vocabulary

_START_SECONDS = 180
_MEMORY = 2 << 30
# Each reply starts with this, since a wrapper or the interpreter's start-up may print too.
_MARK = "devfix replies: "


class WorkerError(Exception):
    """The worker could not start, or did not answer. The message is for the user."""


class Worker:
    def __init__(self, python: str, hide_gpus: bool) -> None:
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._folder = scratch_folder()
        self._log = Path(self._folder.name, "errors.log")
        environment = {**os.environ, **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), self._folder.name)}
        if hide_gpus:
            environment["CUDA_VISIBLE_DEVICES"] = "-1"
        # With -E and a folder of its own, nothing in the checked project can be imported.
        start = str(Path(worker.__file__).with_name("start.py"))
        with writing_scratch():
            log = self._log.open("wb")
        try:
            with log:
                self._process = subprocess.Popen(
                    [python, "-E", start, str(_MEMORY), _MARK],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    cwd=self._folder.name,
                    env=environment,
                )
            threading.Thread(target=self._listen, daemon=True).start()
            greeting = self._reply(_START_SECONDS, "importing torch")
        except (OSError, WorkerError) as error:
            self._folder.cleanup()
            raise WorkerError(why_no_python(python) or str(error)) from None
        if "no_torch" in greeting:
            self.close()
            raise WorkerError(
                f"torch cannot be imported by {python} ({greeting['no_torch']}). To get "
                "verification, activate an environment that has torch or name one with --python"
            )
        if "old_torch" in greeting:
            self.close()
            raise WorkerError(
                f"{greeting['old_torch']} (in {python}). To get verification, upgrade it or "
                "name another interpreter with --python"
            )
        self.gpus: int = greeting["gpus"]
        # What the user must be told about this release of torch.
        self.caveat: str | None = greeting["caveat"]
        found = {key: frozenset(it) for key, it in greeting["vocabulary"].items()}
        self.vocabulary = Vocabulary(**found | {"names": found["names"].union(FACTORIES)})

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, job: Job, seconds: float) -> Verdict:
        assert self._process.stdin
        with contextlib.suppress(OSError):  # a worker that has died is reported by `_reply`
            self._process.stdin.write(json.dumps(asdict(job)).encode() + b"\n")
            self._process.stdin.flush()
        return Verdict(**self._reply(seconds, "a snippet"))

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        assert self._process.stdin
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        self._folder.cleanup()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                if reply := line.partition(_MARK.encode())[2]:
                    self._replies.put(reply)
        self._replies.put(b"")

    def _reply(self, seconds: float, task: str) -> dict[str, Any]:
        try:
            line = self._replies.get(timeout=seconds)
        except queue.Empty:
            self.close()
            raise WorkerError(f"{task} was stopped after {seconds:g} seconds") from None
        except KeyboardInterrupt:
            self.close()
            raise
        if line.endswith(b"\n"):
            reply: dict[str, Any] = json.loads(line)
            return reply
        status = self._process.wait()
        said = self._log.read_text(errors="replace").strip().splitlines()[-1:]
        self.close()
        cause = f"killed by signal {-status}" if status < 0 else f"exit status {status}"
        raise WorkerError(f"the worker process died ({': '.join([cause, *said])})")
