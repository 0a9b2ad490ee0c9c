"""Runs a program and its rewritten form on each machine, to find what the rewrite has harmed."""

from functools import cache

from outcomes import written

# Most harm shows with one GPU.
MACHINES = (1, 0, 2)


class Runs:
    def __init__(self, run_program):
        self._run_program = run_program
        self._is_real = run_program.real_gpus is not None
        self._machines = [it for it in MACHINES if it <= (run_program.real_gpus or max(MACHINES))]
        self._on = cache(self._run)

    def _run(self, program, gpus):
        with written(program) as folder:
            if "prepare.py" in program.files:
                assert self._run_program(folder / "prepare.py", 1).status == 0
            script = "app.py" if "app.py" in program.files else "main.py"
            return self._run_program(script, gpus, folder)

    def statuses(self, program):
        return (self._on(program, gpus).status for gpus in self._machines)

    def harms(self, before, after):
        """A run that worked must print the same, and a cured one what the run with no GPU does."""
        for gpus in self._machines:
            old, new = self._on(before, gpus), self._on(after, gpus)
            if old.status == 0 and new[:2] != old[:2]:
                yield f"with {gpus} GPUs, {old.stdout!r} became {new.stdout!r} {new.stderr[-300:]}"
            # A real GPU rounds differently.
            if old.status and not new.status and not self._is_real:
                meant = self._on(before, 0)
                if meant.status == 0 and new.stdout != meant.stdout:
                    yield f"with {gpus} GPUs it prints {new.stdout!r}, with none {meant.stdout!r}"
