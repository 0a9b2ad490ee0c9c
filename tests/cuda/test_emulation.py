import ast
import re
import sys
from pathlib import Path
from textwrap import dedent

import pytest

import devfix.cuda

BEHAVIOURS = Path(__file__).with_name("behaviours.py")
NAMES = [
    node.name
    for node in ast.parse(BEHAVIOURS.read_text()).body
    if isinstance(node, ast.FunctionDef) and not node.args.vararg
]


@pytest.mark.parametrize("name", NAMES)
def test_behaviour(run_program, name):
    status, _, stderr = run_program(BEHAVIOURS, 2, args=[name])
    assert status == 0, stderr


@pytest.fixture
def emulated(run_program, real_cuda, tmp_path):
    """Runs text that is about emulation itself."""
    if real_cuda:
        pytest.skip("not about hardware")

    def run(text, gpus=1):
        script = tmp_path / "program.py"
        script.write_text(f"import sys, torch\nfrom devfix.cuda import *\n{dedent(text)}")
        return run_program(script, gpus)

    return run


def test_a_later_call_starts_a_fresh_machine(emulated):
    ran = emulated(
        """
        torch.cuda.set_device(1)
        torch.set_default_device("cuda")
        for gpus in (1, 0, 2):
            emulate(gpus)
            print(torch.cuda.device_count(), torch.cuda.is_available(), torch.ones(1).device)
        print(torch.ones(1).cuda().device)
        """,
        gpus=2,
    )
    assert ran.stdout == "1 True cpu\n0 False cpu\n2 True cpu\ncuda:0\n", ran.stderr


def test_training_does_not_import_the_compiler(emulated):
    ran = emulated("""
        layer = torch.nn.Linear(1, 1).cuda()
        optimizer = torch.optim.Adam(layer.parameters())
        layer(torch.ones(1).cuda()).backward()
        optimizer.step()
        optimizer.load_state_dict(optimizer.state_dict())
        print("torch._dynamo" in sys.modules)
        """)
    assert ran.stdout == "False\n", ran.stderr


def test_an_untested_release_is_named(emulated):
    ran = emulated("""
        print(untested_torch())
        torch.__version__ = "1.99.0"
        emulate(1)
        """)
    assert ran.stdout == "None\n"
    assert "not 1.99.0: its results may be wrong" in ran.stderr


@pytest.mark.parametrize(("mask", "count"), [("1", 1), ("0,1", 2), ("", 0), ("3", 0)])
def test_the_program_may_hide_gpus_until_it_has_asked(emulated, mask, count):
    ran = emulated(
        f"""
        import os
        os.environ["CUDA_VISIBLE_DEVICES"] = "{mask}"
        torch.cuda.is_available()
        os.environ["CUDA_VISIBLE_DEVICES"] = "0"
        print(torch.cuda.device_count())
        """,
        gpus=2,
    )
    assert ran.stdout == f"{count}\n", ran.stderr


@pytest.mark.parametrize(
    "use",
    [
        "torch.distributed.init_process_group('nccl')",
        "torch.cuda.CUDAGraph()",
        "torch.cuda.jiterator._create_jit_fn('')(torch.ones(1).cuda())",
        "torch.ops.aten._cudnn_init_dropout_state(0.5, True, 0, device=x.device)",
    ],
)
def test_what_is_not_emulated_says_so(emulated, use):
    ran = emulated(f"x = torch.ones(1, 1, 1).cuda()\n{use}")
    assert re.search(r"NotEmulated: .*(not emulated|no such kernel)", ran.stderr), ran.stderr


def test_the_package_imports_only_the_standard_library_torch_and_itself():
    imported = set()
    for path in Path(devfix.cuda.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    assert imported - sys.stdlib_module_names <= {"torch", "numpy"}
