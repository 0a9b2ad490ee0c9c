"""Starts pytest as `python -m pytest` would, with devfix's plugin in it and in its workers."""

from __future__ import annotations

import os
import runpy
import sys
from importlib.util import find_spec

from .plan import PLUGIN, VARIABLE, SuitePlan

_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
# These overrule the project's settings, and give way to the user's own arguments.
_DEFAULTS = ("--maxfail=0", "--tb=line")


def main(plan_file: str) -> None:
    plan = SuitePlan.read(plan_file)
    if missing := [name for name in ("pytest", "torch") if find_spec(name) is None]:
        plan.report("notice", message=f"{sys.executable} has no {' and no '.join(missing)}")
        sys.exit(2)
    if plan.holds_writes:
        from ..layer.entering import enter

        enter(os.path.dirname(plan_file))
    os.environ[VARIABLE] = plan_file
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (os.getenv("PYTHONPATH"), _STARTUP)))
    sys.path[:] = [os.getcwd(), *sys.path, _STARTUP]
    # pytest's own loader, and its cache, would run a file's old text in place of a draft.
    plain = ["--assert=plain"] if plan.compared else []
    sys.argv[:] = ["pytest", "-p", PLUGIN, *_DEFAULTS, *plain, *plan.argv]
    runpy.run_module("pytest", run_name="__main__", alter_sys=True)
