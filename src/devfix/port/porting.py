"""A whole port: each set of files in turn, by reading, and by running where that is asked."""

from __future__ import annotations

from devfix.engine.examining import deep_recursion
from devfix.port.draft import Draft
from devfix.port.group import Group
from devfix.port.programs import Programs
from devfix.port.result import Result
from devfix.port.running import PortWithRuns
from devfix.port.trials import Trials


def port(
    draft: Draft, unsafe: bool, trials: Trials | None = None, only_the_run: bool = False
) -> Result:
    """Leaves the ported text in the draft. Raises `ProgramFails` and `Interrupted`.

    With `only_the_run`, no CPU-only program is moved but the one that is proved.
    """
    script, result = trials.script if trials else None, Result()
    with deep_recursion():
        programs = Programs(draft, script)
        # The program that runs comes first: if it fails, nothing else is worth the time.
        for paths in sorted(programs.groups(), key=lambda paths: script not in paths):
            group = Group(draft, programs, paths, unsafe)
            cpu_only = group.cpu_only(group.scripts)
            wanted = [it for it in cpu_only if it == script or not only_the_run]
            if trials is not None and script in paths:
                done = PortWithRuns(group, trials, wanted).port()
            else:
                done = group.port(wanted)
            done.passed_over = [it for it in cpu_only if it not in (*done.from_cpu, *done.withheld)]
            result.include(done)
    result.obstacles = sorted(set(result.obstacles))
    return result
