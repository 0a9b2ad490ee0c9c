"""The worker's loop: a greeting, then one line of JSON in and one out for each job."""

from __future__ import annotations

import faulthandler
import json
import os
import warnings
from collections.abc import Callable
from dataclasses import asdict
from typing import TextIO

import torch

from .. import untested_torch
from .challenge import run_challenge
from .confinement import confine
from .machines import Machines
from .protocol import Challenge, Job, StandIn
from .trial import judge
from .vocabulary import vocabulary

# The client stops a job long before this. A worker whose client was killed must stop itself.
_ORPHAN_SECONDS = 120


def serve(requests: TextIO, reply: Callable[[object], None], memory: int) -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    # This fills uninitialised memory, so that two runs of `torch.empty` compare equal.
    torch.set_deterministic_debug_mode("warn")
    machines = Machines()
    confine(os.getcwd(), memory)
    caveat = None if machines.real else untested_torch()
    reply({"gpus": machines.real, "caveat": caveat, "vocabulary": vocabulary()})
    for line in requests:
        fields = json.loads(line)
        job = Job(**fields)
        job.stand_ins = [StandIn(*it) for it in job.stand_ins]
        job.challenge = job.challenge and Challenge(**fields["challenge"])
        faulthandler.dump_traceback_later(_ORPHAN_SECONDS, exit=True)
        verdict = (
            run_challenge(job, job.challenge, machines) if job.challenge else judge(job, machines)
        )
        reply(asdict(verdict))
        faulthandler.cancel_dump_traceback_later()
