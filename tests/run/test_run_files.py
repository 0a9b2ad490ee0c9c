"""Programs of several files: a position is only ever read in the file that it came from."""

import shutil
import sys
from pathlib import Path
from textwrap import dedent

import pytest

TWO_FILES = Path(__file__).parents[1] / "fixtures" / "two_files"
pytestmark = pytest.mark.skipif(
    sys.version_info < (3, 11), reason="Python 3.10 tells the line that failed, not the column"
)
# Wide characters, so that a foreign column would also fall inside one.
PADDING = "# ééééééééééééééééééééééééééééééé\n" * 80


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(dedent(text).lstrip("\n"), encoding="utf-8")


def texts():
    return {str(path): path.read_bytes() for path in Path().rglob("*.py")}


def places(ran):
    return [(Path(f["path"]).name, f["line"], f["rule"]) for f in ran.findings]


@pytest.mark.parametrize("longer", [None, "net.py", "train.py"])
@pytest.mark.parametrize("options", [(), ("--diff",), ("--fix",)], ids=str)
def test_each_bug_is_placed_in_its_own_file(devfix_run, tmp_path, options, longer):
    shutil.copytree(TWO_FILES, tmp_path, dirs_exist_ok=True)
    if longer:
        write({longer: PADDING + Path(longer).read_text()})
    before = texts()
    ran = devfix_run(*options, "train.py")
    bugs = [
        ("net.py", 10, "factory-on-cpu"),
        ("train.py", 14, "loss-weight-on-cpu"),
        ("train.py", 15, "input-not-moved"),
        ("train.py", 17, "cuda-to-numpy"),
    ]
    assert places(ran) == [(name, line + 80 * (name == longer), rule) for name, line, rule in bugs]
    if options:
        assert [finding["proof"]["status"] for finding in ran.findings] == ["verified"] * 4
    if options == ("--fix",):
        assert (ran.status, devfix_run("--strict", "train.py").status) == (0, 0)
    else:
        assert (ran.status, texts()) == (1, before)
    if options == ("--diff",):
        assert "+++ b/net.py" in ran.stdout and "+++ b/train.py" in ran.stdout


def test_the_fix_goes_to_the_module_of_a_package_that_holds_the_cause(devfix_run):
    write(
        {
            "tool/__init__.py": "",
            "tool/parts/__init__.py": "",
            "tool/parts/masks.py": PADDING
            + "import torch\ndef like(x):\n    return torch.ones(x.shape)\n",
            "tool/losses.py": "def masked(x, mask):\n    return (x * mask).sum()\n",
            "tool/train.py": """
                import torch
                from .losses import masked
                from .parts.masks import like
                x = torch.ones(3, device="cuda")
                print(masked(x, like(x)).item())
                """,
        }
    )
    before = texts()
    ran = devfix_run("--fix", "-m", "tool.train")
    assert (ran.status, places(ran)) == (0, [("masks.py", 83, "factory-on-cpu")])
    fixed = before["tool/parts/masks.py"].replace(b"x.shape", b"x.shape, device=x.device")
    assert texts() == {**before, "tool/parts/masks.py": fixed}


def test_files_with_the_same_text_are_told_apart(devfix_run):
    shifted = "import torch\ndef shift(x):\n    return x + torch.ones(3)\n"
    write({"a/ops.py": shifted, "b/ops.py": shifted})
    ran = devfix_run(
        "--fix",
        text="""
        import torch, a.ops, b.ops
        a.ops.shift(torch.ones(3))
        b.ops.shift(torch.ones(3, device="cuda"))
        """,
    )
    assert ran.status == 0 and Path("a/ops.py").read_text() == shifted
    assert "device=x.device" in Path("b/ops.py").read_text()


@pytest.mark.parametrize(
    "on_disk", [None, "pass\n", PADDING + "pass\n"], ids=["no", "short", "long"]
)
def test_a_module_that_the_program_writes_is_mended_from_outside(devfix_run, on_disk):
    if on_disk:
        write({"made.py": on_disk})
    ran = devfix_run(
        "--fix",
        text=r"""
        import pathlib, torch
        pathlib.Path("made.py").write_text("import torch\ndef ones():\n    return torch.ones(3)\n")
        import made
        x = torch.ones(3, device="cuda")
        print(x + made.ones())
        """,
    )
    assert ran.status == 0 and "made.ones().to(x.device)" in Path("train.py").read_text()
    assert texts().get("made.py") == (on_disk and on_disk.encode())


def test_a_model_that_was_not_moved_is_mended_outside_its_own_file(devfix_run):
    write(
        {
            "net.py": """
                import torch
                class Net(torch.nn.Module):
                    def __init__(self):
                        super().__init__()
                        self.seed = torch.nn.Parameter(torch.ones(1, 3))
                        self.key = torch.nn.Linear(3, 3)
                    def forward(self, x):
                        keys = self.key(x)
                        query = self.seed.repeat(2, 1)
                        return query * keys
                """
        }
    )
    net = Path("net.py").read_text()
    ran = devfix_run(
        "--fix",
        text="""
        import torch
        from net import Net
        model = Net()
        def step():
            x = torch.ones(2, 3).to("cuda" if torch.cuda.is_available() else "cpu")
            return model(x)
        step()
        """,
    )
    assert (ran.status, places(ran)) == (0, [("train.py", 3, "model-not-moved")])
    assert Path("net.py").read_text() == net


def test_a_value_that_is_moved_at_its_cause_is_not_moved_again_at_a_use(devfix_run):
    layers = "import torch\ndef scale(h):\n    w = torch.ones(3).cuda(0)\n    return h * w\n"
    write(
        {
            "layers.py": layers,
            "state.py": """
                import torch
                def observe(device):
                    return {"mask": torch.ones(3).to(device), "value": torch.ones(3)}
                """,
        }
    )
    ran = devfix_run(
        "--fix",
        text="""
        import torch, layers, state
        def act(mask, value):
            return mask * value + layers.scale(value)
        act(**state.observe(torch.device("cuda")))
        """,
    )
    assert (ran.status, places(ran)) == (0, [("state.py", 3, "factory-on-cpu")])
    assert Path("layers.py").read_text() == layers and ".to(" not in Path("train.py").read_text()
