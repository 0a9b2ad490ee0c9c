"""Each case is ported to its patch, and the patched program is run on every machine."""

from pathlib import Path

import pytest
from port_cases import CASES, lay_out, texts

# The others need packages that the tests do without.
RUNNABLE = [case for case in CASES if not case.name.endswith("(not run)")]


def each_of(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: f"{case.home}: {case.name}")


@each_of(CASES)
def test_it_becomes_its_patch_and_stays_so(case, devfix, tmp_path):
    lay_out(tmp_path, case.before)
    said = devfix("port")
    assert texts(tmp_path, case.after) == case.after
    assert said.status == 0, said.out
    assert devfix("port") == (0, "", "Nothing to port.\n")


@pytest.fixture(scope="module")
def printed(run_program, tmp_path_factory):
    """By case and machine, and under "original" for the unported text on its own machine."""
    root, found = tmp_path_factory.mktemp("cases"), {}
    for machine, gpus in {"cpu": 0, "cuda": 1, "cuda2": 2, "mps": 1}.items():
        cases = [case for case in RUNNABLE if gpus < 2 or case.home == machine]
        programs = {(case.name, case.home, machine): case.after for case in cases}
        programs |= {(*case[:2], "original"): case.before for case in cases if case.home == machine}
        folders = {key: root / f"{machine}{number}" for number, key in enumerate(programs)}
        for key, folder in folders.items():
            lay_out(folder, programs[key])
        runner = Path(__file__).with_name("run_each.py")
        ran = run_program(runner, gpus, root, [*folders.values()], machine == "mps")
        assert ran.status == 0, ran.stderr
        found |= {key: (it / "printed.txt").read_text() for key, it in folders.items()}
    return found


@each_of(RUNNABLE)
def test_its_patch_runs_on_each_device_and_keeps_its_numbers(case, printed):
    for machine in ("cpu", "cuda", "mps"):
        output = printed[case.name, case.home, machine]
        assert output.splitlines()[-1] == machine, output
    assert printed[case.name, case.home, case.home] == printed[case.name, case.home, "original"]
