"""`%load_ext devfix` in a real kernel, on emulated CUDA. The tests share the kernel."""

import os
import re
import subprocess
import sys

import pytest
from engine_samples import SETUP
from jupyter_client.manager import KernelManager


class Kernel:
    def __init__(self, client, folder):
        self.client = client
        self.folder = folder
        self.count = 0

    def run(self, code, cell_id=None, silent=False, deleted=()):
        """What the user sees under the cell, in order, with a traceback as its last line."""
        content = {"code": code, "silent": silent, "store_history": not silent}
        request = self.client.session.msg(
            "execute_request",
            {**content, "stop_on_error": False},
            metadata={"cellId": cell_id, "deletedCells": list(deleted)} if cell_id else {},
        )
        self.client.shell_channel.send(request)
        shown = ""
        while True:
            message = self.client.get_iopub_msg(timeout=120)
            if message["parent_header"].get("msg_id") != request["header"]["msg_id"]:
                continue
            content = message["content"]
            if content.get("execution_state") == "idle":
                return re.sub(r"\x1b\[[\d;]*m", "", shown)
            self.count = content.get("execution_count", self.count)
            shown += content.get("text", "")
            if "traceback" in content:
                shown += f"{content['ename']}: {content['evalue']}\n"


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    manager = KernelManager()
    manager.start_kernel(cwd=folder, env={**os.environ, "IPYTHONDIR": str(folder / ".ipython")})
    client = manager.client()
    client.start_channels()
    try:
        client.wait_for_ready(timeout=120)
        kernel = Kernel(client, folder)
        assert kernel.run("from devfix.cuda import emulate; emulate(1)", silent=True) == ""
        yield kernel
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.fixture
def kernel(started):
    """The kernel with an empty history, after a first cell that ran before devfix was loaded."""
    started.run("%unload_ext devfix\nget_ipython().reset()", silent=True)
    assert started.run(SETUP) == ""
    assert started.run("%load_ext devfix") == ""
    return started


def test_the_cause_and_the_corrected_line_follow_the_traceback(kernel):
    kernel.run("runs = []\n%time x.to(device)")
    shown = kernel.run("runs.append(1)\nout = model(x)")
    assert shown.startswith("RuntimeError: ")
    assert "devfix: the cause of this error\n\nIn[3]:2:7 error[discarded-move]" in shown
    assert "= In[4]:2 " in shown
    assert re.search(r"\n +-%time x.to\(device\)\n +\+%time x = x.to\(device\)$", shown)
    assert kernel.run("print(runs, x.device)") == "[1] cpu\n"


@pytest.mark.parametrize("cell_id", ["abc", None])
def test_the_magic_checks_the_latest_run_of_each_cell(kernel, cell_id):
    kernel.run("x.to(device)\nout = model(x)", cell_id)
    kernel.run("x.to(device)\nout = model(x)", cell_id)
    shown = kernel.run("%devfix")
    assert "found 1 device bug in the cells run so far\n\nIn[4]:1:1 " in shown
    assert kernel.run("x = x.to(device)\nout = model(x)", cell_id) == ""
    assert "found 0 device bugs" in kernel.run("%devfix")


def test_a_bug_in_an_imported_file_says_to_fix_it_and_restart(kernel):
    text = "import torch\n\ndef one_hot(labels):\n    return torch.eye(3)[labels]\n"
    path = kernel.folder / "tables.py"
    path.write_text(text)
    shown = kernel.run("from tables import one_hot\none_hot(torch.tensor([0, 2]).to(device))")
    assert "tables.py:4:12 error[cpu-table-cuda-index]" in shown
    assert "torch.eye(3, device=labels.device)" in shown
    assert "This bug is in tables.py: fix that file, then restart the kernel." in shown
    assert path.read_text() == text


def test_other_errors_get_no_comment(kernel):
    kernel.run("x.to(device)")
    assert "devfix" not in kernel.run("torch.ones(2) + torch.ones(3)")
    assert "devfix" not in kernel.run("raise RuntimeError('CUDA out of memory')")
    assert "devfix" not in kernel.run("raise ValueError('unknown audio device: cuda')")


@pytest.mark.parametrize(
    "cell",
    [
        "%%time\nruns = []\nout = model(x)",
        "%%time\n\nruns = []\nmodel(x)",
        "%%capture\nout = model(x)",
        "%time out = model(x)",
        "%timeit -n 1 model(x)",
        "%%capture\n%%time\nout = model(x)",
        "%%prun -q\nout = model(x)",
        "%%timeit -n 1\nmodel(x)",
        "out = %time model(x)",
        ">>> out = model(x)",
    ],
)
def test_a_failure_under_a_magic_is_explained_once(kernel, cell):
    kernel.run("x.to(device)")
    assert "devfix: the cause of this error\n\nIn[3]:1:1 error[discarded-move]" in kernel.run(cell)
    assert kernel.run("1 + 1") == ""


@pytest.mark.parametrize(
    ("message", "explanation"),
    [
        ("Found no NVIDIA driver on your system.", "this kernel has none"),
        ("Torch not compiled with CUDA enabled", "Change runtime type"),
        ("Cannot get CUDA generator without ATen_cuda library.", "this kernel has none"),
    ],
)
def test_a_kernel_with_no_gpu_is_told_so(kernel, message, explanation):
    # What a CUDA build says cannot be had from a CPU build.
    assert explanation in kernel.run(f"raise RuntimeError({message!r})")


def test_another_machines_device_is_not_taken_for_a_missing_gpu(kernel):
    assert "only a Mac has" in kernel.run("y = x.to('mps')")
    assert "a number that this kernel does not have" in kernel.run("y = x.to('cuda:1')")


def test_a_bare_load_of_a_gpu_checkpoint_is_explained(kernel):
    # The kernel has one GPU, so a file from the second is as foreign as any is to a CPU runtime.
    save = "import torch; torch.save(torch.ones(2, device='cuda:1'), 'weights.pt')"
    script = f"from devfix.cuda import emulate; emulate(2); {save}"
    subprocess.run([sys.executable, "-c", script], cwd=kernel.folder, check=True)
    shown = kernel.run("weights = torch.load('weights.pt')")
    assert "devfix: this checkpoint was saved from a GPU" in shown
    assert 'map_location="cpu"' in shown


BUGGY = "def shifted(y):\n    return y + torch.ones(2)"
CALL = "out = shifted(model(x.to(device)))"


def test_a_function_is_in_force_until_it_is_defined_again(kernel):
    kernel.run(BUGGY, "a")
    kernel.run(CALL, "b")
    assert "found 1 device bug" in kernel.run("%devfix", "c", deleted=["a"])
    kernel.run("def shifted(y):\n    return y + 1", "d")
    assert "found 0 device bugs" in kernel.run("%devfix", "c")


def test_an_object_of_a_class_that_was_since_corrected_is_named(kernel):
    net = "class Net(nn.Module):\n    def forward(self, y):\n        return y + torch.ones(3{})"
    kernel.run(net.format(""), "a")
    kernel.run("net = Net()", "b")
    assert "the cause of this error" in kernel.run("net(x.to(device))", "c")
    kernel.run(net.format(", device=y.device"), "a")
    assert "run the cell that calls `Net(...)` again" in kernel.run("net(x.to(device))", "c")


def test_a_correction_shows_only_lines_that_the_user_wrote(kernel):
    assert re.findall(r"\n +-(.*)", kernel.run('y = x.to("gpu")')) == ['y = x.to("gpu")']


def test_a_reset_drops_what_came_before(kernel):
    kernel.run("model(x)")
    kernel.run("%reset -f")
    assert "found 0 device bugs" in kernel.run("%devfix")


def test_a_deleted_cell_is_not_listed(kernel):
    kernel.run("x.to(device)\nprint(x)", "a")
    assert "found 1 device bug" in kernel.run("%devfix", "b")
    assert "found 0 device bugs" in kernel.run("%devfix", "b", deleted=["a"])
    assert "found 0 device bugs" in kernel.run("%devfix", "b")


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("x.to(device)\nprint(x)", "x = x.to(device)"),
        ("out = model(torch.ones(4, 3))", "out = model(torch.ones(4, 3).to(x.device).to(device))"),
    ],
)
def test_a_correction_in_a_new_cell_counts(kernel, wrong, right):
    kernel.run(wrong, "a")
    assert "found 1 device bug" in kernel.run("%devfix", "c")
    assert kernel.run(right, "b") == ""
    assert "found 0 device bugs" in kernel.run("%devfix", "c")


def test_an_error_that_cannot_be_traced_is_not_blamed_on_another_bug(kernel):
    kernel.run("def later():\n    y = torch.ones(3)\n    y.to(device)\n    return model(y)")
    shown = kernel.run("eval('model(x)')")
    assert "found no cause, but `%devfix` shows 1 other bug" in shown


def test_unloading_stops_it(kernel):
    kernel.run("%unload_ext devfix")
    assert "devfix" not in kernel.run("model(x)")
