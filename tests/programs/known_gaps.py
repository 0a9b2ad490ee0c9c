"""Reads known_gaps.txt, and gives each check its samples with their gaps marked."""

import pytest
from program_samples import BUGS, DELICATE, EVERY, FAILING, ROOT

# The samples that each check is made on.
CHECKS = {
    "alarm": EVERY,
    "found": BUGS,
    "grade": BUGS,
    "repair": BUGS,
    # The verifier is right to refuse a fix that would break a delicate program.
    "proof": [sample for sample in BUGS if sample.repair != "none" and sample not in DELICATE],
    "fails": FAILING,
    "runs": [sample for sample in FAILING if sample.repair != "none"],
    "kept": DELICATE,
}


def read_gaps(text):
    """The reason for each `(check, name of a sample)`."""
    gaps = {}
    for line in text.splitlines():
        if line and not line.startswith("#"):
            head, _, reason = line.partition(": ")
            name, *checks = head.split()
            if not checks or not reason.strip():
                raise ValueError(f"expected `NAME CHECK...: REASON`, got `{line}`")
            gaps |= {(check, name): reason for check in checks}
    return gaps


GAPS = read_gaps((ROOT / "known_gaps.txt").read_text())


def gap_marks(check, sample):
    if (check, sample.name) not in GAPS:
        return []
    # Only the test's one `assert` is excused. Whatever else goes wrong uses `pytest.fail`.
    reason = f"{GAPS[check, sample.name]} (`{check}` of {sample.name} in known_gaps.txt)"
    return [pytest.mark.xfail(reason=reason, strict=True, raises=AssertionError)]


def each(check, marks=lambda sample: []):
    params = [
        pytest.param(sample, id=sample.name, marks=gap_marks(check, sample) + marks(sample))
        for sample in CHECKS[check]
    ]
    return pytest.mark.parametrize("sample", params)
