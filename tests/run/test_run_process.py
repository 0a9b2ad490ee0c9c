"""`devfix run` as a real process: the program must not be able to tell it from `python`."""

import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from textwrap import dedent

import psutil
import pytest

DEVFIX = [sys.executable, "-m", "devfix", "run", "--python", sys.executable]
BUG = "torch.ones(2, device='cuda') + torch.ones(2)"


def test_arguments_streams_and_status_are_as_with_python(tmp_path):
    (tmp_path / "my tools").mkdir()
    (tmp_path / "my tools" / "neighbour.py").write_text("NAME = 'neighbour'\n")
    (tmp_path / "my tools" / "tool.py").write_text(
        dedent("""
        import atexit, sys, __main__, neighbour
        atexit.register(print, "at exit")
        print(sys.argv, __name__, __file__, sys.path, __main__.neighbour.NAME, input())
        print("to stderr", file=sys.stderr)
        sys.exit(7)
        """)
    )
    program = ["my tools/tool.py", "--fix", "-m", "a b", "--", "--help"]
    plain, traced = (
        subprocess.run(
            [*start, *program], cwd=tmp_path, input="typed\n", capture_output=True, text=True
        )
        for start in ([sys.executable], DEVFIX)
    )
    assert (traced.returncode, traced.stdout) == (7, plain.stdout)
    assert traced.stderr.startswith(plain.stderr)


def test_an_interrupted_run_still_reports(tmp_path):
    (tmp_path / "train.py").write_text(
        f"import time, torch\n{BUG}\nprint('training', flush=True)\ntime.sleep(60)\n"
    )
    with subprocess.Popen(
        [*DEVFIX, "train.py"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == "training\n"
        process.send_signal(signal.SIGINT)
        _, stderr = process.communicate(timeout=30)
    assert process.returncode == 130
    assert "KeyboardInterrupt" in stderr and "train.py:2:" in stderr


def test_a_patch_is_alone_on_stdout_and_each_run_gets_the_input(tmp_path):
    text = "import torch\nx = torch.ones(int(input()), device='cuda')\nprint(x + torch.ones(2))\n"
    (tmp_path / "train.py").write_text(text)
    ran = subprocess.run(
        [*DEVFIX, "--diff", "-m", "train"],
        cwd=tmp_path,
        input="2\n",
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 1 and (tmp_path / "train.py").read_text() == text
    assert ran.stderr.count("tensor([2., 2.]") == 2
    subprocess.run(["git", "apply"], cwd=tmp_path, input=ran.stdout, text=True, check=True)
    assert "torch.ones(2, device=x.device)" in (tmp_path / "train.py").read_text()


@contextmanager
def started(folder, *options):
    """devfix, with the processes beneath it, once train.py has said that it waits."""
    with subprocess.Popen(
        [*DEVFIX, *options, "train.py"],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert "waiting\n" in process.stdout
        family = psutil.Process(process.pid).children(recursive=True)
        try:
            yield process, family
        finally:
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.kill()


@pytest.mark.parametrize(("option", "in_proof"), [("--fix", True), ("--diff", False)])
def test_ctrl_c_ends_a_repair_with_130_and_no_change(tmp_path, option, in_proof):
    text = dedent(f"""
        import inspect, sys, time, torch
        x = torch.ones(2, device="cuda")
        x + torch.ones(2)
        if ("device=x" + ".device" in inspect.getsource(sys.modules[__name__])) == {in_proof}:
            print("waiting", flush=True)
            time.sleep(600)
        """)
    (tmp_path / "train.py").write_text(text)
    with started(tmp_path, option) as (process, _):
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate(timeout=60)
    assert process.returncode == 130 and "no file was changed" in output
    assert (tmp_path / "train.py").read_text() == text


@pytest.mark.parametrize(
    ("number", "options", "status"),
    [(signal.SIGTERM, (), 143), (signal.SIGKILL, ("--fix",), -9)],
    ids=["SIGTERM", "SIGKILL"],
)
def test_killing_devfix_stops_the_program_and_its_workers(
    tmp_path, monkeypatch, number, options, status
):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    (tmp_path / "train.py").write_text(
        dedent("""
        import multiprocessing, signal, subprocess, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,)).start()
        subprocess.Popen(["sleep", "600"], start_new_session=True)
        print("waiting", flush=True)
        time.sleep(600)
        """)
    )
    with started(tmp_path, *options) as (process, family):
        assert len(family) >= 3
        process.send_signal(number)
        process.communicate(timeout=60)  # each of them holds the pipe for as long as it lives
    assert process.returncode == status
    assert not list(temporary.glob("devfix-*"))


@pytest.mark.parametrize("mask", ["", "-1"])
def test_a_program_can_hide_the_emulated_gpu(mask, tmp_path):
    (tmp_path / "main.py").write_text(
        f"import os, torch\nos.environ['CUDA_VISIBLE_DEVICES'] = {mask!r}\n"
        "print(torch.cuda.is_available())\n"
    )
    ran = subprocess.run([*DEVFIX, "main.py"], cwd=tmp_path, capture_output=True, text=True)
    assert ran.stdout == "False\n"
