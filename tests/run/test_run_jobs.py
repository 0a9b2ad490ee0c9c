"""Jobs of several ranks, mixed precision and compiled models under `devfix run`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import devfix
from devfix.run.launchers import launch_of

TRAINING = Path(__file__).parents[1] / "fixtures" / "training"
CASES = sorted(it.parent for it in TRAINING.glob("*/case.json"))
JOB = """
import os, sys, time, torch, torch.distributed as dist
rank = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(rank)
dist.init_process_group("nccl")
x = torch.ones(2).cuda()
"""


def case_of(folder):
    case = json.loads((folder / "case.json").read_text())
    return case, ("--gpus", case["machine"][-1]), case["ranks"] if case["ranks"] > 1 else 0


@pytest.mark.parametrize("folder", CASES, ids=lambda it: it.name)
def test_a_reported_bug_is_shown_and_repaired_by_running(devfix_run, folder):
    case, gpus, ranks = case_of(folder)
    text = (folder / "before.py").read_text()
    ran = devfix_run(*gpus, "--fix", "--unsafe-fixes", text=text, ranks=ranks)
    [finding] = ran.findings
    assert finding["line"] in case["lines"]
    assert (ran.status, finding["proof"]["status"]) == (0, "verified"), ran.stderr


@pytest.mark.parametrize("folder", CASES, ids=lambda it: it.name)
def test_a_reported_bug_is_found_by_reading_and_its_repair_is_not(folder):
    [finding] = devfix.check_paths(folder, possible=True).findings
    assert finding.location.path.endswith("before.py")
    assert finding.location.line in case_of(folder)[0]["lines"]
    assert finding.severity != "possible"


def test_reading_finds_three_faults_of_a_job():
    found = devfix.check_paths(TRAINING / "ddp_static.py").findings
    assert [(it.rule, it.location.line) for it in found] == [
        ("cpu-tensor-in-collective", 7),
        ("ddp-module-misplaced", 8),
        ("input-not-moved", 9),
    ]


def test_one_run_shows_both_faults_of_half_precision(devfix_run):
    ran = devfix_run("--fix", text=(TRAINING / "autocast.py").read_text())
    assert ran.places() == [("half-overflow", 12), ("bce-under-autocast", 13)]
    assert [it["proof"]["status"] for it in ran.findings] == ["verified"] * 2


def test_both_bugs_of_a_job_are_repaired(devfix_run):
    text = (TRAINING / "two_ranks.py").read_text()
    ran = devfix_run("--gpus", "2", "--fix", text=text, ranks=2)
    assert ran.places() == [("ranks-share-gpu", 11), ("cpu-tensor-in-collective", 14)]
    assert ran.status == 0, ran.stderr
    assert devfix_run("--gpus", "2", "--strict", "train.py", ranks=2).status == 0


def test_a_finding_names_only_the_ranks_that_hit_it(devfix_run):
    text = JOB + "if rank == 1:\n    x + torch.ones(2)\n"
    [finding] = devfix_run("--gpus", "2", text=text, ranks=2).findings
    assert finding["message"].endswith("(rank 1)")


def test_a_job_that_works_without_set_device_gets_a_remark_and_no_finding(devfix_run):
    text = JOB.replace("torch.cuda.set_device(rank)", "").replace("cuda()", "to(rank)")
    ran = devfix_run("--gpus", "2", text=text + "dist.all_reduce(x)\n", ranks=2)
    assert (ran.status, ran.findings) == (0, [])
    assert "no `torch.cuda.set_device` goes with `init_process_group` at train.py:4" in ran.stderr


def test_a_fix_names_the_gpu_as_the_program_does(devfix_run):
    text = """
        import argparse, torch
        args = argparse.Namespace(gpu=0)
        model = torch.nn.DataParallel(torch.nn.Linear(2, 2).to(args.gpu))
        for x, y in torch.utils.data.DataLoader([(torch.ones(2), torch.ones(2))]):
            x = x.to(args.gpu)
            print((model(x) - y).sum().item())
    """
    devfix_run("--fix", text=text)
    assert "y = y.to(args.gpu)" in Path("train.py").read_text()


def test_a_variable_may_have_the_name_of_a_field_of_the_trace(devfix_run):
    text = "import torch\nposition = scope = 1\nx = torch.ones(2).cuda()\nx + torch.ones(2)\n"
    assert devfix_run(text=text).places() == [("factory-on-cpu", 4)]


@pytest.mark.parametrize(
    ("statement", "rule"),
    [
        ("DDP(net).weight", "dataparallel-misuse"),
        ("DDP(net, device_ids=[0, 1])", "ddp-module-misplaced"),
        ("torch.cuda.set_device(torch.device('cuda'))", "bad-device-expression"),
        ("torch.save(x, 'x.pt'); torch.load('x.pt', map_location=rank)", "bad-device-expression"),
    ],
)
def test_a_mistake_that_ends_a_rank_is_a_finding(devfix_run, statement, rule):
    start = "DDP, net = torch.nn.parallel.DistributedDataParallel, torch.nn.Linear(2, 2).cuda()\n"
    ran = devfix_run("--gpus", "2", text=JOB + start + statement, ranks=1)
    assert ran.places() == [(rule, 7)]


def test_a_run_gives_operands_the_precision_of_what_they_meet(devfix_run):
    text = """
        import torch
        device = "cuda" if torch.cuda.is_available() else "cpu"
        net = torch.nn.Linear(2, 2).to(device, torch.float16 if device == "cuda" else None)
        x = torch.ones(2, 2, device=device)
        y = net(x)
        print((y @ x).shape)
    """
    assert devfix_run("--fix", "--unsafe-fixes", text=text).status == 0
    repaired = Path("train.py").read_text()
    assert "net(x.to(next(net.parameters()).dtype))" in repaired and "y @ x.to(y.dtype)" in repaired


def test_an_option_that_names_one_gpu_for_all_ranks_is_set_for_each(devfix_run):
    text = """
        import argparse, torch, torch.distributed as dist
        args = argparse.Namespace(gpu=0)
        dist.init_process_group("nccl")
        dist.all_reduce(torch.ones(2).cuda(args.gpu))
    """
    ran = devfix_run("--gpus", "2", "--fix", "--unsafe-fixes", text=text, ranks=2)
    assert ran.status == 0, ran.stderr
    assert "args.gpu = dist.get_rank() % torch.cuda.device_count()" in Path("train.py").read_text()


def test_the_rank_that_fails_is_named_with_its_line(devfix_run):
    text = JOB + "if rank == 1:\n    raise ValueError('bad shard')\ndist.all_reduce(x)\n"
    ran = devfix_run("--gpus", "2", text=text, ranks=2)
    assert (ran.status, ran.findings) == (1, [])
    assert "rank 1 failed at train.py:7: ValueError: bad shard" in ran.stderr


def test_ranks_that_wait_for_each_other_are_stopped(devfix_run):
    text = JOB + "if rank:\n    dist.broadcast(x, 0)\nelse:\n    dist.all_reduce(x)\n"
    ran = devfix_run("--gpus", "2", text=text, ranks=2)
    assert ran.status != 0
    places = "rank 0 waits in all_reduce at train.py:9; rank 1 waits in broadcast at train.py:7"
    assert places in ran.stderr


def test_a_rank_may_take_its_time_while_the_others_wait(devfix_run):
    text = JOB + "dist.barrier()\ntime.sleep(6 * rank)\ndist.all_reduce(x, async_op=True).wait()\n"
    assert devfix_run("--gpus", "2", text=text, ranks=2).status == 0


@pytest.mark.parametrize(
    "start",
    [
        "subprocess.run([sys.executable, '-I', 'child.py'])",
        "os.system(f'env -i {sys.executable} child.py')",
    ],
)
def test_a_child_that_escapes_is_not_counted_as_clean(devfix_run, start):
    Path("child.py").write_text("print('away')\n")
    ran = devfix_run(text=f"import os, subprocess, sys\n{start}\n")
    assert ran.status == 2
    assert "ran outside emulation" in ran.stderr and "no device errors" not in ran.stderr


def test_children_that_have_no_use_for_torch_are_no_news(devfix_run):
    text = """
        import os, subprocess, sys
        os.system("echo hello")
        subprocess.run([sys.executable, "-I", "-c", "print(1)"])
        subprocess.run([sys.executable, "-c", "import sys; print('torch' in sys.modules)"])
    """
    ran = devfix_run(text=text)
    assert (ran.status, ran.printed) == (0, ["hello\n1\nFalse\n"])


def test_a_child_with_an_environment_of_its_own_is_emulated(devfix_run):
    Path("child.py").write_text("import torch\nx = torch.ones(2).cuda()\nx + torch.ones(2)\n")
    text = "import subprocess, sys\nsubprocess.run([sys.executable, 'child.py'], env={})\n"
    [finding] = devfix_run(text=text).findings
    assert (finding["path"], finding["line"]) == ("child.py", 3)


@pytest.mark.parametrize(
    ("command", "ranks"),
    [
        ("torchrun --nproc_per_node 4 train.py", 4),
        ("/venv/bin/torchrun --nproc-per-node=2 train.py", 2),
        ("torchrun --nproc_per_node gpu train.py", None),
        ("accelerate launch --num_processes 3 train.py", 3),
    ],
)
def test_a_launcher_says_how_many_gpus_it_needs(command, ranks):
    program, *arguments = command.split()
    assert launch_of(program, False, arguments).ranks == ranks


def devfix_in_a_process(tmp_path, *arguments):
    command = [sys.executable, "-m", "devfix", "run", "--output-format", "concise", *arguments]
    variables = {**os.environ, "TMPDIR": str(tmp_path)}  # torchrun leaves a folder there
    return subprocess.run(
        command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=300
    )


def test_torchrun_starts_each_rank_under_emulation(tmp_path):
    (tmp_path / "train.py").write_text(JOB + "print(x.device)\ndist.all_reduce(torch.ones(1))\n")
    ran = devfix_in_a_process(
        tmp_path, "torchrun", "--standalone", "--nproc_per_node", "2", "train.py"
    )
    assert ran.returncode == 1
    assert "cuda:0" in ran.stdout and "cuda:1" in ran.stdout
    assert "train.py:8:17 error[cpu-tensor-in-collective]" in ran.stderr
    assert "(ranks 0 and 1)" in ran.stderr


def test_spawned_ranks_are_emulated(devfix_run):
    text = """
        import os, torch, torch.distributed as dist

        def work(rank, store):
            dist.init_process_group("nccl", f"file://{store}", rank=rank, world_size=2)
            dist.all_reduce(torch.ones(2).cuda())

        if __name__ == "__main__":
            torch.multiprocessing.spawn(work, (os.path.abspath("store"),), nprocs=2)
    """
    [finding] = devfix_run("--gpus", "2", text=text).findings
    assert (finding["rule"], finding["line"]) == ("ranks-share-gpu", 5)
    assert finding["message"].endswith("(ranks 0 and 1)")
