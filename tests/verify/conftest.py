import sys
from textwrap import dedent

import pytest
from proposals import rewrites_in
from witnesses import patches, rewrite

from devfix.verify import Rewrite, Verifier


@pytest.fixture(scope="session")
def verifier():
    """One worker for all tests: importing torch takes seconds."""
    with Verifier(sys.executable) as shared:
        yield shared


@pytest.fixture
def prove(verifier):
    def prove(*arguments, **keywords):
        made, codes = rewrite(*arguments, **keywords)
        (proof,) = verifier.prove([made], codes)
        return proof

    return prove


@pytest.fixture
def found(verifier, tmp_path):
    """The proofs of the fixes that the rules propose, or of `change` in their place."""

    def found(source, change=None):
        (tmp_path / "before.py").write_text(dedent(source))
        rewrites, codes = rewrites_in(tmp_path)
        if change:
            (code,) = codes.values()
            rewrites = [Rewrite(it.finding, tuple(patches(code, *change))) for it in rewrites]
        return list(verifier.prove(rewrites, codes))

    return found
