"""A fix that is safe only if the rest of the project bears it out, and what takes its place."""

import pytest
from planning import PREAMBLE, new_lines

import devfix

HELPER = """
def blank():
    return torch.ones(4)
if __name__ == "__main__":
    print(model(blank()), model(blank()))
"""
MODULE = """
class Shift(nn.Linear):
    def __init__(self):
        super().__init__(2, 2)
        self.anchors = torch.ones(2)
    def forward(self, x):
        return x + self.anchors
if __name__ == "__main__":
    Shift().to(device)(torch.ones(2, device=device))
"""
CONVERSION = """
import numpy as np
def to_array(values):
    return np.asarray(values)
if __name__ == "__main__":
    to_array(torch.ones(2, device=device))
"""
BUFFER = '        self.register_buffer("anchors", torch.ones(2), persistent=False)'
COPY = "        return x + self.anchors.to(x.device)"


@pytest.fixture
def written(tmp_path):
    """The new lines of a file that is fixed beside another."""

    def fix(body, other, is_fixed=True):
        path = tmp_path / "parts.py"
        path.write_text(PREAMBLE + body)
        (tmp_path / "other.py").write_text(f"import torch\nimport parts\n{other}\n")
        result = devfix.fix_paths(tmp_path, verify=False)
        assert {it.fixed for it in result.findings} == {is_fixed}
        return new_lines(PREAMBLE + body, path.read_text())

    return fix


@pytest.mark.parametrize(
    ("other", "line"),
    [
        ("print(parts)", "    return torch.ones(4, device=device)"),
        (
            "hooks = [parts.blank]",
            "    print(model(blank().to(device)), model(blank().to(device)))",
        ),
    ],
    ids=["no other caller", "a caller in another file"],
)
def test_a_helper_changes_only_if_all_its_callers_were_seen(other, line, written):
    assert written(HELPER, other) == [line]


@pytest.mark.parametrize(
    ("other", "line"),
    [
        ("print(parts.Shift())", BUFFER),
        ("print(torch.ones(2).float())", BUFFER),
        ("net = parts.Shift().half()", COPY),
        ("low = torch.bfloat16\nnet = parts.Shift()\nnet.to(low)", COPY),
        ("print(list(parts.Shift().buffers()))", COPY),
        ("net = parts.Shift()\nprint(vars(net))", COPY),
        ("def show(net):\n    print(net.anchors.numpy())", COPY),
    ],
    ids=["built", "a tensor's cast", "cast", "cast by name", "buffers", "vars", "read"],
)
def test_a_buffer_gives_way_to_a_copy_where_another_file_would_notice(other, line, written):
    assert written(MODULE, other) == [line]


@pytest.mark.parametrize(
    ("other", "argument"),
    [
        ("print(parts)", "values.detach().cpu()"),
        (
            "hooks = [parts.to_array]",
            "values.detach().cpu() if torch.is_tensor(values) else values",
        ),
    ],
    ids=["no other caller", "a caller in another file"],
)
def test_an_argument_is_tested_where_a_caller_may_give_no_tensor(other, argument, written):
    assert written(CONVERSION, other) == [f"    return np.asarray({argument})"]


@pytest.mark.parametrize(
    ("other", "lines"),
    [
        ("def reset(net):\n    net.anchors = torch.zeros(2)", [COPY]),
        ("def reset(net):\n    net.anchors = None", [COPY]),
        ("def reset(net, offset):\n    net.anchors = offset", []),
    ],
    ids=["a tensor", "nothing", "perhaps a number"],
)
def test_an_attribute_is_not_moved_if_another_file_may_put_a_number_there(other, lines, written):
    assert written(MODULE, other, is_fixed=bool(lines)) == lines
