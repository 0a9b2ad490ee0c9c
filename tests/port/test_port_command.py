"""`devfix port` without --run: what it leaves, lists, writes and says."""

import json
import re
import shutil
from pathlib import Path

import pytest
from port_cases import BEST, FIXTURES

GPU_ONLY = """\
import torch

model = torch.nn.Linear(4, 2).cuda()
print(model(torch.ones(3, 4).cuda()))
"""
PORTED = GPU_ONLY.replace(".cuda()", ".to(device)").replace(
    "\nmodel", f"\ndevice = torch.device({BEST})\n\nmodel"
)
CPU_ONLY = GPU_ONLY.replace(".cuda()", "")


def text(name="main.py"):
    return Path(name).read_text()


def test_it_says_what_it_changed_and_what_is_not_proved(devfix):
    said = devfix("port", main=GPU_ONLY + "open('ran', 'w')\n")
    assert said[:2] == (0, "")
    assert said.err.startswith("Ported 4 lines in main.py.\nNot proved: nothing was run")
    assert not Path("ran").exists()


def test_diff_prints_the_patch_and_writes_nothing(devfix):
    said = devfix("port", "--diff", main=GPU_ONLY)
    assert said.status == 0
    assert "\n+model = torch.nn.Linear(4, 2).to(device)\n" in said.out
    assert text() == GPU_ONLY


def test_only_the_paths_given_change(devfix):
    devfix("port", "one.py", one=GPU_ONLY, other=GPU_ONLY)
    assert (text("one.py"), text("other.py")) == (PORTED, GPU_ONLY)


LEFT_ALONE = {
    "it picks among all three": PORTED,
    "it picks CUDA or the CPU": PORTED.replace(
        BEST, '"cuda" if torch.cuda.is_available() else "cpu"'
    ),
    "it has no model": "import torch\nprint(torch.ones(3).numpy())\n",
    "it does not use torch": "import numpy\nprint(numpy.ones(3))\n",
    "it hides the GPUs": f"import os\nos.environ['CUDA_VISIBLE_DEVICES'] = ''\n{CPU_ONLY}",
    "a framework places it": f"import lightning\n{CPU_ONLY}lightning.Trainer().fit(model)\n",
    "it is a library": "import torch\ndef build():\n    return torch.nn.Linear(4, 2)\n",
    "comments keep it": GPU_ONLY.replace(".cuda()\n", ".cuda()  # devfix: ignore\n").replace(
        "))\n", "))  # devfix: ignore\n"
    ),
    "the word is no device": "import torch\nprint('cuda', torch.__version__.find('cuda'))\n",
    "an extension is optional": f"try:\n    import apex\nexcept ImportError:\n    pass\n{PORTED}",
}


@pytest.mark.parametrize("program", LEFT_ALONE.values(), ids=LEFT_ALONE)
def test_left_alone(devfix, program):
    said = devfix("port", main=program)
    assert (said.status, text()) == (0, program)
    assert said.err.startswith("Nothing to port.")


UNPORTABLE = {
    "from apex import amp": "apex needs CUDA",
    "import triton.language as tl": "Triton kernels",
    "import pointops_cuda": "a CUDA extension",
    "torch.utils.cpp_extension.load('op', ['op.cpp', 'op.cu'])": "a CUDA extension",
    "torch.distributed.init_process_group('nccl')": "NCCL needs NVIDIA GPUs",
    "types = torch.cuda": "`torch.cuda` is kept in a variable",
    "stream = torch.cuda.Stream()": "CUDA streams",
}


@pytest.mark.parametrize(("line", "reason"), UNPORTABLE.items())
def test_what_cannot_be_ported_is_listed_at_its_line(devfix, line, reason):
    said = devfix("port", main=f"{GPU_ONLY}{line}\n")
    assert said.status == 1
    assert ".cuda()" not in text()
    assert said.out.startswith(f"main.py:7: {reason}")
    assert "1 place needs a person." in said.err
    assert devfix("port")[:2] == said[:2]


def test_an_imported_file_outside_the_paths_is_listed(devfix):
    said = devfix("port", "main.py", main=f"import nets\n{GPU_ONLY}", nets=GPU_ONLY)
    assert said.status == 1
    assert said.out == "nets.py:3: this needs CUDA, and its file is not among the paths given\n"


def test_torchscript_with_no_tensor_to_follow_is_listed_and_left(devfix):
    scripted = "@torch.jit.script\ndef blank(n: int):\n    return torch.ones(n).cuda()\n"
    said = devfix("port", main=f"{GPU_ONLY}{scripted}print(blank(2))\n")
    assert (said.status, scripted in text()) == (1, True)
    assert "TorchScript cannot read a global device" in said.out


def test_a_mask_that_hides_the_first_gpu_is_listed(devfix):
    said = devfix("port", main=f"import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '2'\n{GPU_ONLY}")
    assert said.status == 1
    assert said.out.startswith("main.py:2: this hides the GPU")


def test_a_program_gets_no_second_device_beside_its_own(devfix):
    program = CPU_ONLY.replace("2)\n", "2)\ndef place(device='cpu'):\n    model.to(device)\n")
    program = program.replace("print", "place()\nprint")
    devfix("port", main=program)
    assert "torch.ones(3, 4, device=next(model.parameters()).device)" in text()
    program += "def noise():\n    return torch.ones(3, 4)\nmodel(noise())\n"
    said = devfix("port", main=program)
    assert (said.status, text()) == (1, program)
    assert said.out.startswith("main.py:9: this has to go to the program's own device")


NEEDS_THE_CPU = {
    "model.share_memory()": "processes share the model",
    "torch.quantization.quantize_dynamic(model)": "quantized operators",
    "import skorch; skorch.NeuralNet(model)": "a library gets the model",
    "import numpy; a = numpy.ones(4, 'f'); t = torch.from_numpy(a); a[0] = 2; model(t)": "share",
}


@pytest.mark.parametrize(("line", "reason"), NEEDS_THE_CPU.items())
def test_a_program_that_a_move_could_break_is_not_moved(devfix, line, reason):
    said = devfix("port", main=f"{CPU_ONLY}{line}\n")
    assert (said.status, text()) == (1, f"{CPU_ONLY}{line}\n")
    assert said.out.startswith("main.py:5: ")
    assert reason in said.out


ONLY_FOR_CUDA = {
    "a stream": "if torch.cuda.is_available():\n    model.cuda()\n    torch.cuda.Stream()\n",
    "a type that is handed on": (
        "Float = torch.cuda.FloatTensor if torch.cuda.is_available() else torch.FloatTensor\n"
        "def cast(x, dtype=Float):\n    return x.type(dtype)\n"
    ),
}


@pytest.mark.parametrize("guarded", ONLY_FOR_CUDA.values(), ids=ONLY_FOR_CUDA)
def test_a_test_that_keeps_a_mac_from_cuda_code_stays(devfix, guarded):
    said = devfix("port", main=GPU_ONLY + guarded)
    assert said.status == 1
    assert said.out.endswith(", so a Mac uses its CPU\n")
    assert text().endswith(guarded)
    assert "mps" not in text()


def test_an_assertion_that_is_caught_stays(devfix):
    test = "try:\n    assert torch.cuda.is_available()\nexcept AssertionError:\n    print(0)\n"
    devfix("port", main=GPU_ONLY + test)
    assert text() == PORTED + test


def test_a_model_that_was_saved_on_the_cpu_is_loaded_there(devfix, run_program):
    program = """
        import sys, torch
        model, x = torch.nn.Linear(4, 2), torch.ones(3, 4)
        if sys.argv[1:]:
            torch.cuda.set_device(0)
            model, x = model.cuda(), x.cuda()
        torch.save(model, "model.pt")
        print(torch.load("model.pt", weights_only=False)(x).device)
    """
    assert devfix("port", main=program).status == 0
    assert run_program("main.py", 1, mps=True).stdout == "cpu\n"


@pytest.mark.parametrize(
    ("flags", "is_the_gpus"),
    [
        ("'--card', dest='gpu'", True),
        ("'-g', '--gpu'", True),
        ("'--gpu', dest='workers'", False),
        ("'--gpu', dest=name", False),
    ],
)
def test_an_option_goes_by_the_name_that_argparse_gives_it(devfix, flags, is_the_gpus):
    option = f"parser.add_argument({flags}, type=int, default=2)\nargs = parser.parse_args()\n"
    devfix("port", main=f"import torch\n{option}torch.ones(1).cuda(args.gpu)\n")
    assert ("default=2 if torch.cuda.device_count() > 2 else 0" in text()) == is_the_gpus


def test_only_a_run_needs_an_interpreter(devfix):
    assert devfix("port", "--python", "missing", "--run", "main.py", main=GPU_ONLY).status == 2
    assert (devfix("port", "--python", "missing").status, text()) == (0, PORTED)


DOUBLE = GPU_ONLY.replace(".cuda()", ".double().cuda()")


def test_float64_keeps_a_mac_on_its_cpu(devfix, run_program):
    said = devfix("port", main=DOUBLE)
    assert said.status == 1
    assert "MPS has no float64" in said.out
    assert "dtype=torch.float64" in run_program("main.py", 1, mps=True).stdout


@pytest.mark.parametrize(
    ("helper", "device"),
    [
        ("def noise():\n    return 1\n", "mps"),
        ("def noise():\n    return torch.ones(1).cuda()\n", "cpu"),
    ],
    ids=["which has no device", "which picks the device of both"],
)
def test_float64_in_another_program_that_shares_a_helper(devfix, helper, device):
    opening = "from helper import noise\nnoise()\n"
    helper = f"import torch\n{helper}"
    said = devfix("port", main=opening + GPU_ONLY, wide=opening + DOUBLE, helper=helper)
    assert said.out.startswith("wide.py:")
    assert "mps" not in text("wide.py") + text("helper.py")
    assert ("mps" in text()) == (device == "mps")


@pytest.mark.parametrize("is_ported", [False, True])
def test_unsafe_fixes_narrow_float64_on_a_mac_alone(devfix, run_program, is_ported):
    devfix(*["port"] if is_ported else ["check"], main=DOUBLE)
    assert devfix("port", "--unsafe-fixes").status == 0
    assert "device='mps:0'" in run_program("main.py", 1, mps=True).stdout
    assert "dtype=torch.float64" in run_program("main.py", 1).stdout


@pytest.mark.parametrize(
    ("encoding", "opening", "line_end"),
    [("utf-8", "", "\r\n"), ("utf-8-sig", "", "\n"), ("latin-1", "# coding: latin-1\n", "\r\n")],
)
def test_a_file_keeps_its_encoding_and_line_ends(devfix, encoding, opening, line_end):
    def encoded(program):
        return f"{opening}# café\n{program}".replace("\n", line_end).encode(encoding)

    Path("main.py").write_bytes(encoded(GPU_ONLY))
    assert devfix("port").status == 0
    assert Path("main.py").read_bytes() == encoded(PORTED)


@pytest.mark.parametrize("program", [GPU_ONLY, CPU_ONLY], ids=["gpu-only", "cpu-only"])
def test_a_notebook_is_ported_and_keeps_its_outputs(devfix, run_program, program):
    outputs = [{"name": "stdout", "output_type": "stream", "text": ["old\n"]}]
    cells = [
        {
            "cell_type": "code",
            "execution_count": 1,
            "metadata": {},
            "outputs": outputs,
            "source": [it],
        }
        for it in ("%matplotlib inline", *filter(None, program.splitlines()))
    ]
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    Path("main.ipynb").write_text(json.dumps(notebook, indent=1))
    assert devfix("port").status == 0
    assert devfix("port").err == "Nothing to port.\n"
    magic, *code = cells = json.loads(text("main.ipynb"))["cells"]
    assert magic["source"] == ["%matplotlib inline"]
    assert [it["outputs"] for it in cells] == [outputs] * 4
    Path("cells.py").write_text("\n".join("".join(it["source"]) for it in code))
    assert "device='mps:0'" in run_program("cells.py", 1, mps=True).stdout


def save_notebook(*sources):
    cells = [{"cell_type": "code", "metadata": {}, "outputs": [], "source": it} for it in sources]
    saved = json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4})
    Path("main.ipynb").write_text(saved)
    return saved


@pytest.mark.parametrize(
    "timed",
    [
        "%%timeit\nmodel(torch.ones(4))",
        "%timeit with torch.no_grad(): model(torch.ones(4))",
        "%timeit z = torch.ones(4); model(z)",
    ],
)
def test_a_notebook_with_a_cell_that_cannot_follow_stays_on_the_cpu(devfix, timed):
    saved = save_notebook(CPU_ONLY, timed)
    said = devfix("port")
    assert (said.status, text("main.ipynb")) == (1, saved)
    assert "cell 2 has code under a timer" in said.out


@pytest.mark.parametrize(
    "timed",
    [
        "%timeit model(g); torch.cuda.synchronize()",
        "%%timeit\ny = model(g)\ny + torch.ones(2).cuda()",
    ],
)
def test_cuda_that_a_timer_keeps_from_being_ported_is_listed(devfix, timed):
    save_notebook(GPU_ONLY + "g = torch.ones(4).cuda()", timed)
    said = devfix("port")
    assert (said.status, "time" in said.out) == (1, True)
    assert json.loads(text("main.ipynb"))["cells"][1]["source"] == timed


def test_a_wait_for_the_gpu_stays_inside_its_timing(devfix):
    timed = "%time model(g); torch.cuda.synchronize()"
    save_notebook(GPU_ONLY + "g = torch.ones(4).cuda()", timed)
    devfix("port")
    ported = json.loads(text("main.ipynb"))["cells"][1]["source"]
    assert ported == f"{timed} if torch.cuda.is_available() else None"


@pytest.mark.parametrize(
    "arguments",
    [
        ["missing.py"],
        ["-"],
        ["--max-steps", "2"],
        ["--run", ""],
        ["--run", "missing.py"],
        ["--run", "main.py 'open"],
        ["--run", "main.py", "--max-steps", "0"],
    ],
    ids=" ".join,
)
def test_wrong_usage_changes_nothing(devfix, arguments):
    assert (devfix("port", *arguments, main=GPU_ONLY).status, text()) == (2, GPU_ONLY)


def test_a_device_that_many_layers_hand_on_is_followed_once(devfix):
    """Following each way from name to name would take longer than any test may."""
    layers = (f"def f{n}(device):\n    x = Layer(device=device).to(device)\n" for n in range(60))
    program = GPU_ONLY.replace("\nmodel", "device = torch.device(settings.device)\nmodel", 1)
    assert devfix("port", main=program + "".join(layers)).status == 0
    assert text().count(".to(device)") == 62


def test_a_file_that_does_not_parse_is_named(devfix):
    said = devfix("port", main=GPU_ONLY, old="print 'torch'\n")
    assert (said.status, text()) == (2, PORTED)
    assert "old.py:1" in said.err


@pytest.mark.parametrize(
    "fault", sorted((FIXTURES / "faults").glob("*.py")), ids=lambda it: it.stem
)
def test_a_program_of_the_faults_runs_anywhere(devfix, run_program, fault):
    shutil.copy(fault, "main.py")
    assert devfix("port").status == 0
    for gpus, mps in ((0, False), (1, False), (1, True)):
        ran = run_program("main.py", gpus, mps=mps)
        assert ran.status == 0, ran.stderr


def test_check_points_to_port_until_the_program_is_ported(devfix):
    pointer = "main.py needs a GPU; `devfix port` makes it run on any machine.\n"
    assert devfix("check", main=GPU_ONLY) == (0, "", f"No findings in 1 file.\n{pointer}")
    assert "2 programs need a GPU; `devfix port`" in devfix("check", other=GPU_ONLY).err
    devfix("port")
    assert devfix("check").err == "No findings in 2 files.\n"


@pytest.mark.parametrize("name", ["gpu_only_script", "gpu_only_calls"])
def test_check_takes_a_gpu_only_program_for_no_bug(devfix, name):
    said = devfix("check", main=text(FIXTURES / "faults" / f"{name}.py"))
    assert said.status == 0
    assert "`devfix port`" in said.err


def test_a_run_with_no_gpu_names_each_call_that_needs_one(devfix, forked_runs):
    program = text(FIXTURES / "faults" / "gpu_only_calls.py")
    said = devfix("run", "--gpus", "0", "main.py", main=program)
    assert re.findall(r"^main.py:(\d+):", said.out + said.err, re.MULTILINE) == list("4567")
