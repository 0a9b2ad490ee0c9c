"""The verifier alone, given the rewrites that the planner's safety checks hold back.

Running a program before and after tells which of them are harmful. Those that the planner calls
safe are run by tests/programs/test_traps_unharmed.py.
"""

from itertools import islice

import pytest
from harm import Runs
from outcomes import changes
from program_samples import TEMPTING, TRAPS
from recklessness import checks_off, proposals

# With no GPU this one prints "cuda", which is the very bug.
MEANT_TO_CHANGE = "tempting/uncalled-is-available-in-a-cpu-program"
SAMPLES = [it for it in TEMPTING + TRAPS if it.name != MEANT_TO_CHANGE]
# With fewer harmful rewrites, a check that is no longer switched off could hide a blind verifier.
LEAST_HARMFUL = 60


@pytest.fixture(scope="module")
def runs(run_program):
    return Runs(run_program)


@pytest.fixture(scope="module")
def held_back(tmp_path_factory):
    found = {}

    def of(sample):
        if sample not in found:
            folder = tmp_path_factory.mktemp("program")
            careful = list(proposals(sample, folder))
            with checks_off():
                every = {it.text: it for it in (*proposals(sample, folder), *careful)}
            safe = {it.text for it in careful if it.is_safe}
            found[sample] = [it for text, it in every.items() if text not in safe]
        return found[sample]

    return of


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_no_harmful_rewrite_is_verified(sample, held_back, runs, verifier):
    for proposal in held_back(sample):
        if next(verifier.prove(proposal.rewrites, proposal.codes)).status == "verified":
            found = list(runs.harms(sample, proposal.program))
            assert not found, "\n".join([*found, changes(sample, proposal.program)])


def test_enough_of_the_rewrites_are_harmful(held_back, runs):
    tried = (runs.harms(sample, it.program) for sample in SAMPLES for it in held_back(sample))
    assert len(list(islice(filter(any, tried), LEAST_HARMFUL))) == LEAST_HARMFUL
