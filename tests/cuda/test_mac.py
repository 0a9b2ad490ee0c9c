import ast
import re
from importlib.metadata import distribution, version
from pathlib import Path

import pytest

from devfix.cuda.mps import lacks

PROBES = Path(__file__).with_name("mac_probes.py")
NAMES = [
    node.name
    for node in ast.parse(PROBES.read_text()).body
    if isinstance(node, ast.FunctionDef) and not node.name.startswith("_")
]


@pytest.mark.parametrize("name", NAMES)
def test_probe(run_program, real_cuda, name):
    if real_cuda:
        pytest.skip("not about CUDA")
    status, _, stderr = run_program(PROBES, 0, args=[name])
    assert status == 0, stderr


@pytest.mark.skipif(not version("torch").startswith("2.13."), reason="the table is of 2.13")
def test_torch_lists_no_mps_kernel_for_an_operator_that_is_taken_for_missing():
    path = distribution("torch").locate_file("torchgen/packaged/ATen/native/native_functions.yaml")
    entries = re.sub("#.*", "", Path(path).read_text()).split("\n- func: ")[1:]
    for operator in lacks.OPERATORS:
        forms = "".join(entry for entry in entries if re.match(rf"{operator}_?[.(]", entry))
        assert "CPU" in forms and not re.search(r"\bMPS\b", forms), operator
