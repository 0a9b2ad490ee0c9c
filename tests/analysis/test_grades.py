"""A grade follows from the guesses behind a finding."""

import pytest
from outcomes import every_finding
from program_samples import FRAGMENTS, PROJECTS

from devfix.analysis import guesses
from devfix.data.grades import PROVED, Guess, Strength, grade, stands

STRONG, ALSO_STRONG = Guess("use", Strength.STRONG), Guess("more-use", Strength.STRONG)
WEAK, CONTRADICTED = Guess("name", Strength.WEAK), Guess("denied", Strength.CONTRADICTED)


@pytest.mark.parametrize(
    ("basis", "expected"),
    [
        (PROVED, "error"),
        ({STRONG}, "warning"),
        ({STRONG, ALSO_STRONG}, "warning"),
        ({WEAK}, "possible"),
        ({STRONG, WEAK}, "possible"),
    ],
)
def test_the_weakest_guess_decides(basis, expected):
    assert (grade(frozenset(basis)), stands(frozenset(basis))) == (expected, True)


def test_a_finding_falls_with_a_guess_that_the_project_contradicts():
    assert not stands(frozenset({STRONG, CONTRADICTED}))


def listed_guesses():
    bases = (value for value in vars(guesses).values() if isinstance(value, frozenset))
    return [guess for basis in bases for guess in basis]


def test_no_two_guesses_share_an_id():
    ids = [guess.id for guess in listed_guesses()]
    assert len(ids) == len(set(ids)) > 0


def test_each_report_lists_the_guesses_that_give_its_grade():
    by_id = {guess.id: guess for guess in listed_guesses()}
    found = [each for sample in FRAGMENTS + PROJECTS for each in every_finding(sample)]
    grades = [grade(frozenset(by_id[name] for name in each.guesses)) for each in found]
    assert grades == [each.severity for each in found]
    assert set(grades) == {"error", "warning", "possible"}
