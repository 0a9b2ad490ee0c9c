"""Whether a value is on MPS."""

from __future__ import annotations

from devfix.analysis import guesses
from devfix.analysis.devices.guards import may_rule_out_macs, together
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.signs import picks_mps
from devfix.analysis.devices.values import At
from devfix.data.grades import PROVED, Basis


def on_mps(run: Run, at: At | None) -> Basis | None:
    """The guesses by which a value that is there is on MPS now; None if nothing shows that."""
    if at is None or at.presumed or at.place.kind == "cpu":
        return None
    basis = together(run.path, at.guards)
    own = [guard.test for guard in at.guards]
    if basis is None or any(may_rule_out_macs(it.test) for it in run.path if it.test not in own):
        return None
    if at.place.kind == "caller":
        is_plain = picks_mps(run.reading.file) and run.frame.file is run.reading.file
        basis |= guesses.GIVEN_MPS if is_plain else guesses.MAYBE_GIVEN_MPS
    return basis | at.basis | (guesses.WRONG_OPTION if run.choosing else PROVED)
