import sys

import pytest
from witnesses import rewrite

from devfix.verify import Verifier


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
