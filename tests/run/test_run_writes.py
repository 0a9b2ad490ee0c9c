"""Which runs keep what the program does to files, and which hold it back."""

import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

OVERWRITES = Path(__file__).parents[1] / "fixtures" / "layer" / "overwrites.py"


@pytest.fixture
def precious(tmp_path):
    shutil.copy(OVERWRITES, tmp_path)
    (tmp_path / "best.pt").write_text("weeks of training")
    (tmp_path / "train.log").write_text("its log\n")

    def is_intact():
        contents = [(tmp_path / name).read_bytes() for name in ("best.pt", "train.log")]
        return contents == [b"weeks of training", b"its log\n"]

    return is_intact


@pytest.mark.parametrize("options", ["--diff", "--fix", "--max-steps 3"])
def test_a_trial_run_changes_no_file_and_says_so(devfix_run, precious, options):
    ran = devfix_run(*options.split(), "overwrites.py")
    assert len(ran.findings) == 1 and precious()
    assert "devfix: held back: writing best.pt, train.log\n" in ran.stderr


@pytest.mark.parametrize("options", ["", "--allow-writes --max-steps 3"])
def test_a_plain_run_keeps_its_effects(devfix_run, precious, options):
    ran = devfix_run(*options.split(), "overwrites.py")
    assert Path("best.pt").read_bytes().startswith(b"PK") and "held back" not in ran.stderr
    assert Path("train.log").read_text().startswith("its log\n0 ")


def test_each_run_of_a_proof_starts_from_the_same_files(devfix_run):
    Path("queue").write_text("job")
    ran = devfix_run(
        "--fix",
        text="""
        import os, torch
        print(sorted(os.listdir()))
        os.remove("queue")
        x = torch.ones(3, device="cuda")
        if not os.path.exists("cache"):
            y = torch.ones(3)
            torch.save(x + y, "cache")
        """,
    )
    assert ran.printed == ["['queue', 'train.py']\n"] * 3  # before, after, and with no GPU
    assert ran.findings[0]["proof"]["status"] == "verified"
    assert "held back: writing cache; deleting queue\n" in ran.stderr


def test_the_summary_names_a_command_that_the_layer_cannot_follow(devfix_run, precious):
    ran = devfix_run("--diff", text="import os\nos.system('echo >best.pt')\n")
    assert precious() and ": `echo >best.pt`\n" in ran.stderr


def test_the_workers_of_a_loader_write_to_the_layer(tmp_path, precious):
    (tmp_path / "train.py").write_text(
        dedent("""
        import numpy, torch

        class Cached(torch.utils.data.Dataset):
            def __len__(self):
                return 2

            def __getitem__(self, index):
                numpy.save(f"item{index}", numpy.full(1, index))
                torch.save(index, "best.pt")
                return torch.ones(1)

        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                loader = torch.utils.data.DataLoader(
                    Cached(), num_workers=1, multiprocessing_context=method
                )
                print(sum(loader).item(), numpy.load("item1.npy"), torch.load("best.pt"))
                open("best.pt", "w").close()
        """)
    )
    before = sorted(tmp_path.iterdir())
    command = [sys.executable, "-m", "devfix", "run", "--python", sys.executable]
    ran = subprocess.run(
        [*command, "--max-steps", "1", "train.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (ran.returncode, ran.stdout) == (0, "2.0 [1] 1\n" * 2), ran.stderr
    assert precious() and sorted(tmp_path.iterdir()) == before
    assert "held back: writing best.pt, item0.npy, item1.npy\n" in ran.stderr
