import json
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import pytest


class Ran(NamedTuple):
    status: int
    stdout: str
    stderr: str


def pytest_addoption(parser):
    parser.addoption(
        "--real-cuda",
        action="store_true",
        help="run the tests that execute programs (probes, catalogue, cases) on real GPUs",
    )
    parser.addoption(
        "--all-programs",
        action="store_true",
        help="execute every program of tests/fixtures/programs, not a sample of them",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "unsampled: runs only with --all-programs")


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        if config.getoption("--real-cuda") and "run_program" not in item.fixturenames:
            return False
        return config.getoption("--all-programs") or not item.get_closest_marker("unsampled")

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)


@pytest.fixture(scope="session")
def real_cuda(pytestconfig):
    return pytestconfig.getoption("--real-cuda")


@pytest.fixture(scope="session")
def run_program(real_cuda):
    """`run_program(script, gpus, cwd=its folder, args=(), mps=False, ranks=0)` runs it there.

    With `ranks` it is started as torchrun would.
    """
    command = [sys.executable, Path(__file__).with_name("program_server.py")]
    command += ["--real-cuda"] * real_cuda
    with ExitStack() as stack:

        @cache
        def server_for(jobs):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            server = stack.enter_context(subprocess.Popen(command + ["--jobs"] * jobs, **pipes))
            return server, json.loads(server.stdout.readline())

        _, real_gpus = server_for(False)
        if real_gpus == 0:
            pytest.exit("--real-cuda needs a GPU, and torch reports none", returncode=4)

        def run(script, gpus, cwd=None, args=(), mps=False, ranks=0):
            if real_gpus is not None and mps:
                pytest.skip("a Mac is only emulated")
            if real_gpus is not None and gpus > real_gpus:
                pytest.skip(f"needs {gpus} GPUs")
            server, _ = server_for(bool(ranks))
            script = Path(cwd or ".", script).absolute()
            request = {"script": script, "gpus": gpus, "cwd": cwd or script.parent, "args": args}
            request |= {"mps": mps, "ranks": ranks}
            print(json.dumps(request, default=str), file=server.stdin, flush=True)
            return Ran(*json.loads(server.stdout.readline()))

        run.real_gpus = real_gpus  # None under emulation, which has as many as a test asks for
        yield run


@pytest.fixture
def forked_runs(run_program, real_cuda, tmp_path, tmp_path_factory, monkeypatch):
    """devfix runs programs in `tmp_path`, in a fork that already has torch."""
    from devfix.run.launching import Launcher

    if real_cuda:
        pytest.skip("devfix always emulates")
    traced = tmp_path_factory.mktemp("traced") / "traced.py"
    traced.write_text("import sys\nfrom devfix.cuda.trace.program import main\nmain(sys.argv[1])\n")
    runs = SimpleNamespace(printed=[], ranks=0)

    def wait_for(launcher, command, folder, plan):
        ran = run_program(traced, 0, tmp_path, command[-1:], ranks=runs.ranks)
        runs.printed.append(ran.stdout)
        sys.stderr.write(ran.stderr)
        return ran.status, None

    monkeypatch.setattr(Launcher, "_wait_for", wait_for)
    monkeypatch.chdir(tmp_path)
    return runs


@pytest.fixture(scope="session")
def fix():
    """`fix(folder, unsafe=False)` is `devfix fix` with one verifier for all tests: its reports."""
    # Imported here, since the emulator's tests need only torch.
    from devfix.config import Settings
    from devfix.engine import Workspace
    from devfix.engine.passes import Policy, repair
    from devfix.verify import Verifier

    with Verifier() as verifier:

        def run(folder, unsafe=False, possible=False):
            workspace = Workspace(Settings(possible=possible))
            workspace.add([folder])
            repaired = repair(workspace, Policy(unsafe, verifier))
            repaired.write()
            if problems := workspace.problems():
                pytest.fail(f"expected no problem, got {problems}")
            return repaired.reports()

        yield run
