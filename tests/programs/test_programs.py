"""Holds `check` and `fix --no-verify` to the header of every sample. Nothing is executed."""

from known_gaps import each
from outcomes import changes, findings, listed, repair_of, repaired
from program_samples import GRADES


def under_its_rule(sample):
    return [found for found in findings(sample) if found.rule in sample.rules]


def named(rules):
    return " or ".join(sorted(rules))


@each("alarm")
def test_nothing_is_reported_but_what_the_header_names(sample):
    allowed = sample.rules | sample.also
    alarms = [found for found in findings(sample) if found.rule not in allowed]
    assert not alarms, f"expected {named(allowed) or 'no finding'}, got {listed(alarms)}"


@each("found")
def test_a_bug_is_found_under_its_rule(sample):
    assert under_its_rule(sample), f"expected {named(sample.rules)}, got {listed(findings(sample))}"


@each("grade")
def test_a_bug_has_its_grade(sample):
    grades = [found.severity for found in under_its_rule(sample)]
    surest = max(grades, key=GRADES.index, default=None)
    assert surest == sample.grade, (
        f"expected {sample.grade}[{named(sample.rules)}], got {listed(findings(sample))}"
    )


@each("repair")
def test_a_bug_has_its_repair(sample):
    repair, result = repair_of(sample), repaired(sample)
    assert repair == sample.repair, (
        f"expected the repair `{sample.repair}`, got `{repair}`\n"
        f"{changes(sample, result.program)}\nleft: {listed(result.left)}"
    )
