import json
import subprocess
import sys
from pathlib import Path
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


def pytest_collection_modifyitems(config, items):
    if config.getoption("--real-cuda"):
        others = [item for item in items if "run_program" not in item.fixturenames]
        config.hook.pytest_deselected(items=others)
        items[:] = [item for item in items if "run_program" in item.fixturenames]


@pytest.fixture(scope="session")
def real_cuda(pytestconfig):
    return pytestconfig.getoption("--real-cuda")


@pytest.fixture(scope="session")
def run_program(real_cuda):
    """`run_program(script, gpus, cwd=its folder, args=())` is `python script` on that machine."""
    command = [sys.executable, Path(__file__).with_name("program_server.py")]
    command += ["--real-cuda"] * real_cuda
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        real_gpus = json.loads(server.stdout.readline())
        if real_gpus == 0:
            pytest.exit("--real-cuda needs a GPU, and torch reports none", returncode=4)

        def run(script, gpus, cwd=None, args=()):
            if real_gpus is not None and gpus > real_gpus:
                pytest.skip(f"needs {gpus} GPUs")
            script = Path(cwd or ".", script).absolute()
            request = {"script": script, "gpus": gpus, "cwd": cwd or script.parent, "args": args}
            print(json.dumps(request, default=str), file=server.stdin, flush=True)
            return Ran(*json.loads(server.stdout.readline()))

        yield run
