"""Nothing of a checked project runs, and no fault of the worker loses more than one proof."""

import os
import signal
import subprocess
import sys
import threading
import venv
from pathlib import Path

import pytest
from witnesses import ON_GPU, rewrite

from devfix.verify import Verifier, interpreter

posix_only = pytest.mark.skipif(os.name != "posix", reason="uses a shell script or a signal")


def sum_with(argument, head="", machine=1):
    """A right fix of a factory call that has `argument` in it."""
    source = f"{head}\ndef f(x):\n    return x + torch.full((2,), {argument})\n"
    call = f"torch.full((2,), {argument})"
    stops = [("made", call), ("fails", f"x + {call}")]
    made, codes = rewrite(
        source, (call, call + ".to(x.device)"), stops, {"x": ON_GPU}, machine=machine
    )
    return [made], codes


def proof_of(verifier, *arguments, **keywords):
    (proof,) = verifier.prove(*sum_with(*arguments, **keywords))
    return proof


@pytest.mark.parametrize(
    "call",
    [
        "touch(PATH)",
        "open(PATH, 'w').write('a')",
        "os.mkdir(PATH)",
        "torch.os.mkdir(PATH)",
        "torch.nn.functional.importlib.import_module('os').mkdir(PATH)",
        "__import__('os').mkdir(PATH)",
        "eval(\"__import__('os').mkdir(PATH)\")",
        "getattr(os, 'mkdir')(PATH)",
        "sorted([PATH], key=os.mkdir)[0].count('/')",
        "(lambda: os.mkdir(PATH))()",
        "torch.save(x, PATH)",
        "torch.load(PATH)",
        "np.load(PATH)",
        "np.save(PATH, 1)",
        "np.ones(1).tofile(PATH)",
        "torch.from_file(PATH, shared=True, size=1).item()",
        "torch.ones(1).storage().type('os.mkdir')",
        "x.__class__.__init__.__globals__['os'].mkdir(PATH)",
        "(it for it in x).gi_frame.f_builtins['open'](PATH, 'w')",
    ],
)
def test_a_call_in_a_sliced_statement_never_runs(verifier, tmp_path, call):
    mark = tmp_path / "mark"
    head = "import os\nimport numpy as np\nimport torch\nfrom project import touch"
    proof = proof_of(verifier, call.replace("PATH", repr(str(mark))), head)
    assert not mark.exists()
    assert proof.status != "refuted"
    assert "PermissionError" not in (proof.reason or "")
    assert "mkdir(" not in (proof.before or "")


@pytest.mark.skipif(sys.version_info < (3, 14), reason="template strings are new in 3.14")
def test_a_template_string_is_not_copied(verifier):
    proof = proof_of(verifier, "len([t'{print(4242)}'])")
    assert proof.status == "verified"
    assert "4242" not in proof.before


def test_a_snippet_does_not_patch_torch_for_later_proofs(verifier):
    proof = proof_of(verifier, "len([setattr(torch.Tensor, 'mark', 1)])")
    assert proof.status == "verified"
    assert "setattr(" not in proof.before


def test_the_vocabulary_holds_no_module_and_nothing_that_reads_files(verifier):
    names = verifier._worker(hide_gpus=False).vocabulary.names
    assert {"torch.eye", "torch.nn.functional.pad", "torch.nn.Linear", "numpy.exp"} <= names
    outside = {"load", "save", "hub", "jit", "os", "compile", "from_file", "fromfile", "ops"}
    assert not outside & {part for name in names for part in name.split(".")}


def test_the_worker_refuses_files_and_programs_outside_its_folder(tmp_path):
    (tmp_path / "own").mkdir()
    program = """
import subprocess, sys
from devfix.cuda.worker.confinement import confine
confine(".", 1 << 30)
open("inside", "w").close()
for act in (lambda: open("../outside", "w"), lambda: subprocess.run([sys.executable, "-V"])):
    try:
        act()
    except PermissionError:
        print("refused")
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path / "own", capture_output=True, text=True
    )
    assert done.stdout.split() == ["refused", "refused"]
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["inside"]


def test_a_file_name_stays_a_comment(verifier):
    call = "torch.ones(2)"
    stops = [("made", call), ("fails", f"x + {call}")]
    made, codes = rewrite(
        f"x + {call}\n",
        (call, call + ".to(x.device)"),
        stops,
        {"x": ON_GPU},
        path="/a\nraise SystemExit#.py",
    )
    (proof,) = verifier.prove([made], codes)
    assert proof.status == "verified"
    assert "# a\\nraise SystemExit#.py:1\n" in proof.before


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_snippet_that_eats_memory_is_unverified(verifier):
    proof = proof_of(verifier, "len([0] * 2**29)")
    assert proof.status == "unverified"
    assert "too much memory" in proof.reason


@posix_only
def test_a_hang_and_a_death_each_cost_one_proof_and_the_project_is_never_imported(
    tmp_path, monkeypatch
):
    for name in ("torch", "sitecustomize", "json"):
        (tmp_path / f"{name}.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    endless = "sum(range(10**15))"
    with Verifier(sys.executable, seconds=1) as verifier:
        proof = proof_of(verifier, endless)
        assert (proof.status, proof.reason) == (
            "unverified",
            "a snippet was stopped after 1 seconds",
        )
        verifier._seconds = 60
        assert proof_of(verifier, "1.0").status == "verified"

        worker = verifier._worker(hide_gpus=False)
        threading.Timer(0.2, os.kill, (worker._process.pid, signal.SIGKILL)).start()
        proof = proof_of(verifier, endless)
        assert proof.status == "unverified"
        assert "the worker process died (killed by signal 9" in proof.reason
        assert not Path(worker._folder.name).exists()
    assert not (tmp_path / "ran").exists()


def test_with_no_torch_the_reason_says_how_to_get_verification(tmp_path):
    venv.create(tmp_path, symlinks=os.name == "posix")
    with Verifier(str(tmp_path)) as verifier:
        proof = proof_of(verifier, "1.0")
    assert (proof.status, proof.cuda, proof.never_failed) == ("unverified", None, False)
    assert "No module named 'torch'" in proof.reason
    assert "--python" in proof.reason


def test_a_missing_interpreter_is_named(tmp_path):
    with Verifier(str(tmp_path / "nothing")) as verifier:
        assert str(tmp_path / "nothing") in proof_of(verifier, "1.0").reason


@posix_only
def test_the_interpreter_is_the_option_then_the_environment_then_our_own(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python").symlink_to(sys.executable)
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    assert interpreter(None) == sys.executable
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path))
    assert interpreter(None) == str(tmp_path / "bin/python")
    assert interpreter(sys.executable) == sys.executable


def test_real_cuda_is_not_swapped_for_emulation_in_silence(verifier, monkeypatch):
    monkeypatch.setattr(verifier, "_cuda", "real")
    proof = proof_of(verifier, "1.0", machine=99)
    assert (proof.status, proof.cuda) == ("unverified", None)
    assert "--cuda auto" in proof.reason


@posix_only
def test_machines_that_the_hardware_cannot_be_go_to_a_second_worker(tmp_path):
    # An interpreter that appears to have one GPU, unless it is told to hide it.
    python = tmp_path / "python"
    python.write_text(f"""#!{sys.executable}
import os, runpy, sys
if os.environ.get("CUDA_VISIBLE_DEVICES") != "-1":
    from devfix.cuda import emulate
    emulate(1)
sys.argv = sys.argv[2:]
runpy.run_path(sys.argv[0], run_name="__main__")
""")
    python.chmod(0o755)
    call = "torch.ones(2)"
    stops = [("made", call), ("fails", f"x + {call}")]
    needs_gpu, codes = rewrite(f"x + {call}\n", (call, call + ".cuda()"), stops, {"x": ON_GPU})
    with Verifier(str(python)) as verifier:
        one, two = proof_of(verifier, "1.0"), proof_of(verifier, "1.0", machine=2)
        (none,) = verifier.prove([needs_gpu], codes)
    assert (one.status, one.cuda) == ("verified", "real")
    assert (two.status, two.cuda) == ("verified", "emulated")
    assert none.status == "refuted"
    assert "with no GPU" in none.reason


def test_saved_snippets_run_on_their_own(verifier, tmp_path):
    proof = proof_of(verifier, "scale(x)")
    program = """
import runpy, sys
from devfix.cuda import emulate
emulate(1)
runpy.run_path("after.py")
print("after runs")
runpy.run_path("before.py")
"""
    (tmp_path / "before.py").write_text(proof.before)
    (tmp_path / "after.py").write_text(proof.after)
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "after runs\n"
    assert proof.before_result in done.stderr
