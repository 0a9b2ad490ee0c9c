"""`devfix run` as a real process: the program must not be able to tell it from `python`."""

import signal
import subprocess
import sys
from textwrap import dedent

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
    assert process.returncode == 1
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
