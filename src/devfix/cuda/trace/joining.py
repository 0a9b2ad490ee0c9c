"""How a Python that the program has started comes under the same run. It has no torch yet."""

from __future__ import annotations

import os
import sys
from importlib.util import find_spec

from ..after_import import after_import
from ..paths import START
from . import drafts
from .plan import Plan

# A launcher gives one of these to each rank.
_RANK_VARIABLES = ("RANK", "LOCAL_RANK")


def join(plan_file: str) -> None:
    """Called as the interpreter starts."""
    # `sys.argv` has the right length, but not yet its first word.
    at = len(sys.orig_argv) - len(sys.argv)
    options, program = sys.orig_argv[1:at], sys.orig_argv[at:]
    if program[0] == START or "--multiprocessing-fork" in program:
        return  # each has its own way in
    plan = Plan.read(plan_file)
    is_script = at > 0 and options[-1:] != ["-m"] and os.path.exists(program[0])
    if options[-1:] == ["-m"]:
        program.insert(0, options.pop())
    if (is_script or program[0] == "-m") and _is_a_main_part(plan, program[0]):
        # The interpreter would read its script natively, and so not the draft.
        command = [sys.executable, *options, START, plan.runner, plan_file, *program]
        os.execv(sys.executable, command)
    drafts.serve(plan.drafts)

    def emulate_now(*_: object) -> None:
        from .program import join_late

        join_late(plan_file)

    after_import({"torch"}, emulate_now)


def _is_a_main_part(plan: Plan, script: str) -> bool:
    """Any other process is left as it is until it imports torch."""
    is_rank = not os.environ.keys().isdisjoint(_RANK_VARIABLES)
    is_wanted = is_rank or plan.is_launcher or os.path.abspath(script) in plan.drafts
    return is_wanted and sys.platform != "win32" and find_spec("torch") is not None
