import re
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from sampling import RUN_ONLY

from devfix import catalogue, check_paths
from devfix.rules.names import RULE_NAMES

ROOT = Path(__file__).parents[2]
CODEMODS = ROOT / "codemods"
HEADINGS = ["What it finds", "Why it fails", "The fix", "What it leaves alone"]
TWO_DEVICES = "same device"
# A CPU build and a CUDA build word it differently.
NO_GPU = "not compiled with CUDA|No CUDA GPUs|no NVIDIA driver"


class Failure(NamedTuple):
    gpus: int
    error: str
    prepared_with: int | None = None
    mps: bool = False
    ranks: int = 0


FAILURES = {
    "bad-device-expression": Failure(0, NO_GPU),
    "bce-under-autocast": Failure(1, "unsafe to autocast"),
    "bfloat16-to-numpy": Failure(1, "unsupported ScalarType BFloat16"),
    "compiled-checkpoint": Failure(1, 'Unexpected key.*"_orig_mod'),
    "cpu-only-argument": Failure(1, "'lengths' argument should be a 1D CPU int64 tensor"),
    "cpu-table-cuda-index": Failure(1, "indices should be either on cpu or on the same device"),
    "cpu-tensor-in-collective": Failure(2, "No backend type associated", ranks=2),
    "cuda-in-dataloader": Failure(1, "only dense CPU tensors can be pinned"),
    "cuda-to-numpy": Failure(1, "can't convert cuda:0 device type tensor to numpy"),
    "dataparallel-checkpoint": Failure(1, "invalid device ordinal|Invalid device id", 2),
    "dataparallel-misuse": Failure(1, "'DataParallel' object has no attribute 'decoder'"),
    "ddp-module-misplaced": Failure(2, "only work with single-device", ranks=2),
    "discarded-move": Failure(1, TWO_DEVICES),
    "factory-on-cpu": Failure(1, TWO_DEVICES),
    "float64-on-mps": Failure(1, "MPS Tensor to float64", mps=True),
    "generator-mismatch": Failure(1, "Expected a 'cuda' device type for generator"),
    "global-rank-as-gpu": Failure(2, "invalid device ordinal", ranks=2),
    "half-in-indexed-write": Failure(1, "source and destination dtypes match"),
    "half-meets-float": Failure(1, "must have the same dtype"),
    "half-overflow": Failure(1, "Half without overflow"),
    "hardcoded-cuda": Failure(0, NO_GPU),
    "input-not-moved": Failure(1, TWO_DEVICES),
    "kernel-missing-on-cuda": Failure(1, "not implemented for 'Long'"),
    "legacy-constructor": Failure(1, "legacy constructor expects device type: cpu"),
    "load-without-map-location": Failure(0, "deserialize object on a CUDA device", 1),
    "loss-weight-on-cpu": Failure(1, TWO_DEVICES),
    "model-not-moved": Failure(1, TWO_DEVICES),
    "module-added-after-move": Failure(1, TWO_DEVICES),
    "move-on-non-tensor": Failure(1, "'dict' object has no attribute 'to'"),
    "non-contiguous-in-collective": Failure(2, "must be contiguous", ranks=2),
    "non-leaf-after-move": Failure(1, "can't optimize a non-leaf Tensor"),
    "operator-missing-on-mps": Failure(1, "not currently implemented for the MPS", mps=True),
    "optimizer-state-before-move": Failure(1, TWO_DEVICES, 0),
    "ranks-share-gpu": Failure(2, "Duplicate GPU detected", ranks=2),
    "rnn-state-on-cpu": Failure(1, TWO_DEVICES),
    "scaler-on-half-weights": Failure(1, "unscale FP16 gradients"),
    "type-string-on-mps": Failure(1, "invalid type: 'torch.mps.FloatTensor'", mps=True),
    "unregistered-submodule": Failure(1, TWO_DEVICES),
    "unregistered-tensor": Failure(1, TWO_DEVICES),
    "wrong-gpu-index": Failure(2, TWO_DEVICES),
}
UNSAFE = {"unregistered-submodule", "half-meets-float", "scaler-on-half-weights"}
# Reading cannot tell how a job is launched, nor a tensor's shape.
GUESSED = {"ranks-share-gpu", "global-rank-as-gpu", "non-contiguous-in-collective"}
# The bug depends on the environment in which torch is loaded, and so does its fix.
AT_STARTUP = {"operator-missing-on-mps"}
NEVER_WORKS = {"dataparallel-misuse", "move-on-non-tensor", "compiled-checkpoint"}
# The GPUs with which each `before.py` works. A job that does, does so with one rank.
WORKS_WITH = {
    rule: 0 if failure.gpus else 1
    for rule, failure in FAILURES.items()
    if rule not in NEVER_WORKS and not failure.ranks
} | {"dataparallel-checkpoint": 2, "wrong-gpu-index": 1, "ranks-share-gpu": 1}


def test_each_rule_has_a_folder_and_each_folder_a_rule():
    folders = sorted(path.name for path in CODEMODS.iterdir() if path.is_dir())
    assert folders == sorted(RULE_NAMES) == sorted(FAILURES)


@pytest.mark.parametrize("rule", RULE_NAMES)
def test_a_page_has_a_title_a_summary_and_the_usual_headings(rule):
    page = catalogue.description(rule)
    assert page.startswith(f"# {rule}\n\n{catalogue.summary(rule)}\n\n## ")
    assert re.findall(r"^## (.*)", page, re.MULTILINE) == HEADINGS


def test_the_table_of_rules_is_the_catalogues():
    lines = (ROOT / "docs" / "rules.md").read_text(encoding="utf-8").splitlines()
    assert [line for line in lines if line.startswith("| [")] == [
        f"| [`{rule}`](../codemods/{rule}/README.md) | {catalogue.summary(rule)} |"
        for rule in RULE_NAMES
    ]


@pytest.mark.parametrize("rule", sorted(set(RULE_NAMES) - RUN_ONLY))
def test_a_verified_fix_turns_before_into_after(rule, fix, tmp_path):
    shutil.copytree(
        CODEMODS / rule, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("after.py")
    )
    script, after = tmp_path / "before.py", (CODEMODS / rule / "after.py").read_bytes()

    [report] = fix(tmp_path, unsafe=rule in UNSAFE)
    grade = "warning" if rule in AT_STARTUP | GUESSED else "error"
    assert (report.rule, report.severity) == (rule, grade)
    assert report.fix.safety == ("unsafe" if rule in UNSAFE else "safe")
    verdict = "unverified" if rule in AT_STARTUP else "verified"
    assert report.proof.status == verdict, report.proof.reason
    assert script.read_bytes() == after

    assert check_paths(tmp_path).findings == ()
    assert fix(tmp_path, unsafe=True) == []
    assert script.read_bytes() == after


@pytest.fixture
def run(rule, run_program, tmp_path):
    """Runs one of the rule's programs, in a folder that has the files which it loads."""

    def run(name, gpus, mps=False, ranks=0):
        return run_program(CODEMODS / rule / name, gpus, tmp_path, mps=mps, ranks=ranks)

    if (gpus := FAILURES[rule].prepared_with) is not None:
        prepared = run("prepare.py", gpus)
        assert prepared.status == 0, prepared.stderr
    return run


@pytest.mark.parametrize("rule", RULE_NAMES)
def test_before_fails_and_after_runs(rule, run):
    gpus, error, _, mps, ranks = FAILURES[rule]
    before = run("before.py", gpus, mps, ranks)
    assert before.status == 1
    assert re.search(error, before.stderr), before.stderr
    after = run("after.py", gpus, mps, ranks)
    assert after.status == 0, after.stderr


@pytest.mark.parametrize("rule", WORKS_WITH)
def test_after_prints_the_same_where_before_works(rule, run):
    ranks = min(FAILURES[rule].ranks, 1)
    before, after = (run(name, WORKS_WITH[rule], ranks=ranks) for name in ("before.py", "after.py"))
    assert before.status == 0, before.stderr
    assert after[:2] == before[:2], after.stderr
