import ast
import re
import sys
from importlib.metadata import version
from pathlib import Path
from textwrap import dedent

import pytest

import devfix.cuda

BEHAVIOURS = [
    pytest.param(program, node.name, id=node.name)
    for program in sorted(Path(__file__).parent.glob("*behaviours.py"))
    for node in ast.parse(program.read_text()).body
    if isinstance(node, ast.FunctionDef) and not node.args.vararg
]


@pytest.mark.parametrize(("program", "name"), BEHAVIOURS)
def test_behaviour(run_program, program, name):
    status, _, stderr = run_program(program, 2, args=[name])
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


@pytest.mark.skipif(version("torch").startswith("2.3."), reason="its optimizers always do")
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
        torch.__version__ = "2.99.0"
        emulate(1)
        """)
    assert ran.stdout == "None\n"
    assert "not 2.99.0: its results may be wrong" in ran.stderr


def test_a_release_that_is_too_old_is_refused(emulated):
    ran = emulated("""
        torch.__version__ = "2.2.2+cu121"
        emulate(1)
        """)
    assert "NotEmulated: devfix needs torch 2.3 or later, and this is 2.2.2+cu121" in ran.stderr


def test_each_operator_that_this_release_autocasts_has_a_policy(emulated):
    ran = emulated("""
        from devfix.cuda import dtypes
        from devfix.cuda.precision import autocast
        names = {name.partition(".")[0] for name in autocast.cast_operators()}
        print(len(names) > 90, sorted(names - set(dtypes.AUTOCAST)))
        """)
    assert ran.stdout == "True []\n", ran.stderr


def test_a_torchscript_file_from_a_gpu_needs_one(emulated):
    ran = emulated("""
        torch.jit.script(torch.nn.Linear(1, 1)).cuda().save("module.pt")
        emulate(0)
        print(torch.jit.load("module.pt", map_location="cpu").bias.device)
        torch.jit.load("module.pt")
        """)
    assert ran.stdout == "cpu\n"
    assert "Attempting to deserialize object on a CUDA device" in ran.stderr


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
        if "suite" in path.parts[-3:]:  # it is loaded only by pytest
            continue
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    assert imported - sys.stdlib_module_names <= {"torch", "numpy"}
