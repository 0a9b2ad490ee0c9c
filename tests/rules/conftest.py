import pytest

from devfix.config import Settings
from devfix.engine import Workspace
from devfix.engine.passes import Policy, repair
from devfix.verify import Verifier


@pytest.fixture(scope="session")
def fix():
    """`fix(folder, unsafe=False)` is `devfix fix` with one verifier for all tests: its reports."""
    with Verifier() as verifier:

        def run(folder, unsafe=False):
            workspace = Workspace(Settings(None, ()))
            workspace.add([folder])
            repaired = repair(workspace, Policy(unsafe, verifier))
            repaired.write()
            assert not workspace.problems()
            return repaired.reports()

        yield run
