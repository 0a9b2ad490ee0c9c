from pathlib import Path

import pytest

START = """
        import torch
        x = torch.ones(3, device="cuda")
"""


def test_a_correct_program_keeps_its_own_status(devfix_run):
    ran = devfix_run(text=f"{START}        raise SystemExit(3)")
    assert (ran.status, ran.findings) == (3, [])


def test_one_run_shows_each_bug_once_however_often_it_strikes(devfix_run):
    ran = devfix_run(
        text=f"""{START}
        for _ in range(5):
            mask = torch.ones(3)
            y = x * mask
            z = x - mask
        print(y.numpy(), z.device)
        """
    )
    assert ran.places() == [("factory-on-cpu", 5), ("cuda-to-numpy", 8)]
    assert (ran.status, ran.printed) == (1, ["[1. 1. 1.] cuda:0\n"])


def test_strict_raises_as_cuda_would_with_no_frame_of_devfix(devfix_run):
    ran = devfix_run("--strict", text=f"{START}        x + torch.ones(3)\n        print(x.numpy())")
    assert (ran.status, ran.places(), ran.printed) == (1, [("factory-on-cpu", 3)], [""])
    assert "RuntimeError: Expected all tensors" in ran.stderr
    assert "devfix/cuda" not in ran.stderr


@pytest.mark.parametrize(
    "guarded",
    [
        "try:\n    x.numpy()\nexcept TypeError:\n    print('caught')",
        "try:\n    fail()\nexcept (OSError, Exception):\n    print('caught')",
        "try:\n    fail()\nexcept TypeError as e:\n"
        "    if 'numpy' not in str(e):\n        raise\n    print('caught')",
        "import contextlib\nwith contextlib.suppress(TypeError):\n"
        "    fail()\n    print('missed')\nprint('caught')",
    ],
    ids=["here", "in a caller", "by its message", "suppressed"],
)
def test_an_error_that_is_caught_on_purpose_is_raised_and_is_no_finding(devfix_run, guarded):
    ran = devfix_run(
        text=f"import torch\nx = torch.ones(3).cuda()\ndef fail(): x.numpy()\n{guarded}"
    )
    assert (ran.status, ran.findings, ran.printed) == (0, [], ["caught\n"])


@pytest.mark.parametrize(
    "handler",
    [
        "except ValueError:\n    pass",
        "except Exception:\n    print('cleaning up')\n    raise",
        "except RuntimeError as e:\n"
        "    if 'out of memory' in str(e):\n        pass\n    else:\n        raise",
        "except Exception:\n    sys.exit(1)",
        "finally:\n    pass",
    ],
    ids=["another type", "raised again", "only for memory", "exits", "finally"],
)
def test_a_handler_that_would_not_keep_the_error_does_not_stop_the_run(devfix_run, handler):
    body = "try:\n    torch.ones(3).cuda() + torch.ones(3)"
    ran = devfix_run(text=f"import sys, torch\n{body}\n{handler}\nprint('end')")
    assert (ran.places(), ran.printed) == ([("factory-on-cpu", 3)], ["end\n"])


def test_an_error_that_escapes_its_handler_is_a_finding(devfix_run):
    ran = devfix_run(
        text=f"""{START}
        try:
            x + torch.ones(3)
        except RuntimeError:
            if x.numel():
                raise
        """
    )
    assert (ran.status, ran.places()) == (1, [("factory-on-cpu", 5)])


def test_training_is_cut_short_after_some_steps(devfix_run):
    ran = devfix_run(
        "--max-steps",
        "2",
        text=f"""{START}
        optimizer = torch.optim.SGD([x], lr=1)
        while True:
            print("step")
            optimizer.step()
        """,
    )
    assert (ran.status, ran.printed) == (0, ["step\nstep\n"])
    assert "stopped after 2 optimizer steps" in ran.stderr


def test_an_error_that_no_rule_takes_is_still_reported(devfix_run, tmp_path):
    package = tmp_path / "env" / "site-packages"
    package.mkdir(parents=True)
    (package / "tool.py").write_text("import torch\ntorch.ones(2).cuda() + torch.ones(2)\n")
    ran = devfix_run("--fix", str(package / "tool.py"))
    (finding,) = ran.findings
    assert (ran.status, finding["line"], finding["fix"]) == (1, 2, None)
    assert "same device" in finding["message"]


def test_a_missing_gpu_from_an_argument_is_one_finding(devfix_run):
    Path("train.py").write_text(
        "import sys, torch\na = torch.ones(1).to(sys.argv[1])\nb = torch.ones(1).to(sys.argv[1])\n"
    )
    assert devfix_run("train.py", "cuda:1").places() == [("wrong-gpu-index", 2)]
    assert devfix_run("--gpus", "0", "train.py", "cuda").places() == [("hardcoded-cuda", 2)]
    assert devfix_run("--gpus", "2", "train.py", "cuda:1").status == 0


def test_errors_in_threads_and_workers_are_seen(devfix_run):
    ran = devfix_run(
        "--gpus",
        "2",
        text="""
        import torch
        class Shift(torch.nn.Linear):
            def forward(self, x):
                return x + torch.ones(3)
        torch.nn.DataParallel(Shift(3, 3).cuda())(torch.ones(4, 3))
        def collate(rows):
            return torch.stack(rows).cuda()
        loader = torch.utils.data.DataLoader(torch.ones(2, 3), num_workers=1, collate_fn=collate)
        for batch in loader:
            batch + torch.ones(3, device="cuda")
        """,
    )
    assert [rule for rule, _ in ran.places()] == ["factory-on-cpu", "cuda-in-dataloader"]


@pytest.mark.parametrize(
    "use",
    [
        "torch.cuda.CUDAGraph()",
        "raise RuntimeError('x must be a CUDA tensor')",
    ],
)
def test_what_is_not_emulated_is_no_finding(devfix_run, use):
    ran = devfix_run(text=f"{START}        {use}")
    assert (ran.status, ran.findings) == (2, [])
    assert "through no fault of the program" in ran.stderr


def test_a_comment_silences_a_finding(devfix_run):
    ran = devfix_run(text=f"{START}        x.numpy()  # devfix: ignore[cuda-to-numpy]")
    assert (ran.status, ran.findings) == (0, [])
    assert "1 device error with 1 emulated GPU, suppressed" in ran.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.py"], "missing.py: no such file"),
        (["--fix", "--diff", "."], "cannot be used together"),
        (["--python", "no-such-python", "."], "is not an interpreter"),
    ],
)
def test_wrong_usage_is_explained(devfix_run, arguments, message):
    ran = devfix_run(*arguments)
    assert ran.status == 2 and message in ran.stderr


def test_a_file_that_is_spoilt_during_the_run_still_gives_its_error(devfix_run):
    ran = devfix_run(text=f"{START}        x.numpy()\n        open(__file__, 'w').write('(')")
    assert ran.status == 2
    assert "train.py:3" in ran.stderr and "device type tensor to numpy" in ran.stderr


def test_a_missing_gpu_is_not_reported_as_a_bug_that_needs_that_gpu(devfix_run):
    ran = devfix_run(
        text="""
        import torch
        a = torch.ones(2, device="cuda:1")
        print(a + torch.ones(2).cuda())
        """
    )
    assert ran.places() == [("wrong-gpu-index", 2)]


def test_a_call_with_no_cuda_kernel_gets_advice_and_the_run_goes_on(devfix_run):
    ran = devfix_run(
        "--fix",
        text=f"""{START}
        print((x.long() @ x.long()).item())
        torch.histogram(x, 2)
        torch.histogram(x, 3)  # devfix: ignore[kernel-missing-on-cuda]
        """,
    )
    assert ran.places() == [("kernel-missing-on-cuda", 4), ("kernel-missing-on-cuda", 5)]
    assert ran.findings[0]["message"].endswith("not implemented for 'Long'")
    assert [finding["fix"] for finding in ran.findings] == [None, None]
    assert (ran.status, ran.printed) == (1, ["3\n"])
