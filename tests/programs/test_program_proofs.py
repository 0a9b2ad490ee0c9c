"""A repair reaches the user only if the verifier lets it through."""

from known_gaps import each
from outcomes import changes, listed, read_back, wants_possible


def withheld(reports):
    return "".join(
        f"\nwithheld: {report.fix.withheld}; {report.proof.reason if report.proof else 'no proof'}"
        for report in reports
        if report.fix and not report.fixed
    )


@each("proof")
def test_a_repair_is_written_with_the_verifier_on(sample, fix, tmp_path):
    unsafe = sample.repair == "unsafe"
    reports = fix(sample.write(tmp_path), unsafe, wants_possible(sample))
    result = read_back(sample, tmp_path)
    is_repaired = result.changed and not result.left
    assert is_repaired, (
        f"expected `fix{' --unsafe-fixes' * unsafe}` to write a repair that leaves no finding\n"
        f"{changes(sample, result.program)}\nleft: {listed(result.left)}{withheld(reports)}"
    )
