"""The fixtures, their known gaps and the executed sample are well formed."""

from collections import Counter
from dataclasses import replace

import pytest
from known_gaps import CHECKS, GAPS, read_gaps
from program_samples import EVERY, FAILING, read_sample
from sampling import SAMPLED_RULES, executed_bugs, representatives


def test_names_are_unique():
    counts = Counter(sample.name for sample in EVERY)
    assert [name for name, count in counts.items() if count > 1] == []


def test_the_headers_name_every_rule_and_no_other():
    assert {rule for sample in EVERY for rule in sample.rules | sample.also} == set(SAMPLED_RULES)


def test_every_known_gap_excuses_a_test():
    tests = {(check, sample.name) for check, samples in CHECKS.items() for sample in samples}
    assert GAPS.keys() - tests == set()


@pytest.mark.parametrize(
    "header",
    ["a discarded-move", "a discarded-move 1", "a discarded-move error 1", "a b fatal safe"],
)
def test_a_bug_must_state_its_grade_and_repair(header):
    with pytest.raises(ValueError, match="RULE GRADE REPAIR"):
        read_sample("group", header, {})


@pytest.mark.parametrize("line", ["group/a found", "group/a found: ", "group/a: why"])
def test_a_known_gap_must_state_its_check_and_reason(line):
    with pytest.raises(ValueError, match="REASON"):
        read_gaps(line)


def test_the_executed_sample_repairs_a_bug_of_every_rule():
    assert set(representatives(executed_bugs(FAILING))) == set(SAMPLED_RULES)


def test_a_new_fixture_displaces_at_most_the_representative_of_its_rule():
    executed = executed_bugs(FAILING)
    for rule, sample in representatives(FAILING).items():
        for number in range(5):
            new = replace(sample, name=f"new/{rule}-{number}")
            now = executed_bugs([new, *FAILING])
            assert now - executed <= {new}
            assert executed - now <= {sample}
