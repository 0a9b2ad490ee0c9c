"""Fixes to a load must leave alone what worked on a GPU."""

from devfix import check_paths, fix_paths

SAVE_WRAPPER = """\
import torch
torch.save({"model": torch.nn.DataParallel(torch.nn.Linear(2, 2)).cuda()}, "dp.pt")
"""
KEEPS_THE_GPU = 'map_location=None if torch.cuda.is_available() else "cpu"'


def fixed(folder, saver, loader):
    (folder / "save.py").write_text(saver)
    (folder / "load.py").write_text(loader)
    fix_paths(folder, verify=False)
    return (folder / "load.py").read_text()


def test_a_whole_module_stays_on_the_gpu_where_there_is_one(tmp_path):
    loader = 'import torch\nm = torch.load("dp.pt", weights_only=False)["model"]\nprint(m.module)\n'
    assert KEEPS_THE_GPU in fixed(tmp_path, SAVE_WRAPPER, loader)


def test_a_returned_tensor_stays_on_the_gpu_where_there_is_one(tmp_path):
    saver = 'import torch\ntorch.save({"table": torch.ones(2).cuda()}, "e.pt")\n'
    loader = 'import torch\ndef table():\n    return torch.load("e.pt")["table"]\n'
    assert KEEPS_THE_GPU in fixed(tmp_path, saver, loader)


def test_a_wrapper_that_moves_the_input_is_not_removed_by_a_safe_fix(tmp_path):
    loader = """\
import torch
device = "cuda" if torch.cuda.is_available() else "cpu"
m = torch.load("dp.pt", weights_only=False, map_location=device)["model"]
m(torch.ones(2, 2))
"""
    assert fixed(tmp_path, SAVE_WRAPPER, loader) == loader
    offered = [(found.rule, found.fix.safety) for found in check_paths(tmp_path).findings]
    assert offered == [("dataparallel-checkpoint", "unsafe")]
