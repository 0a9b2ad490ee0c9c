"""What the catalogue's pages promise beyond their examples. Each snippet is also run."""

import textwrap

import pytest

from devfix import check_text

PREAMBLE = """\
import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
x = torch.ones(2, 2, device=device)
"""

LEFT_ALONE = {
    "is_available as a callback": "checks = [torch.cuda.is_available]\nprint(checks[0]())",
    "gpu for another library": "print(dict(accelerator='gpu'))",
    "lengths in a list": "nn.utils.rnn.pack_padded_sequence(x, [2, 1])",
    "a CPU index": "x[torch.tensor([0])]",
    "an int or a list as index": "torch.eye(2)[1], torch.eye(2)[[0, 1]]",
    "GPU samples with no workers": "[x * row for (row,) in DataLoader(TensorDataset(x))]",
    "conversions that copy": "np.array(x.tolist()), np.sqrt(x.sum().item()), x.numpy(force=True)",
    "a comparison that gives a bool": "np.array([torch.allclose(x, x), torch.equal(x, x)])",
    "what every module has": "nn.DataParallel(nn.Linear(2, 2).to(device)).train().state_dict()",
    "CPU inputs to a wrapper": "nn.DataParallel(nn.Linear(2, 2).to(device))(torch.ones(2, 2))",
    "a module moves in place": "net = nn.Linear(2, 2)\nnet.to(device)\nnet(x)",
    "a bare cpu() waits for the GPU": "x.cpu()\nprint(x + x)",
    "a CPU scalar": "x * torch.tensor(2.0)",
    "a scalar pos_weight": "nn.BCEWithLogitsLoss(pos_weight=torch.tensor(2.0))(x, x)",
    "writing across devices": "x[0] = torch.ones(2)\nx.copy_(torch.ones(2, 2))",
    "a default device": "torch.set_default_device(device)\nx + torch.ones(2)",
    "a device block": "with torch.device(device):\n    nn.Linear(2, 2)(x + torch.ones(2))",
    "a draw that is moved": "x + torch.rand(2, generator=torch.Generator()).to(device)",
    "a guard in the caller": """
        def to_gpu(tensor):
            return tensor.cuda()
        if torch.cuda.is_available():
            to_gpu(torch.ones(2))
    """,
    "cuda() on a module with no weights": "nn.MSELoss().cuda()(x, x)",
    "labels beside CPU outputs": "x.argmax(1).cpu() == torch.tensor([0, 1])",
    "a legacy constructor that is moved": "x + torch.FloatTensor([1, 2]).to(device)",
    "a checkpoint of CPU tensors": """
        torch.save(nn.Linear(2, 2).state_dict(), "net.pt")
        nn.Linear(2, 2).load_state_dict(torch.load("net.pt"))
    """,
    "a loss that moves with its owner": """
        class Task(nn.Module):
            def __init__(self):
                super().__init__()
                self.loss = nn.CrossEntropyLoss(weight=torch.ones(2))
            def forward(self, scores):
                return self.loss(scores, scores.argmax(1))
        Task().to(device)(x)
    """,
    "a module with no weights": "nn.Sequential(nn.ReLU(), nn.Flatten())(x)",
    "a second move": """
        net = nn.Sequential(nn.Linear(2, 2)).to(device)
        net[0] = nn.Linear(2, 3)
        net.to(device)(x)
    """,
    "a module container moves": "nn.ModuleList([nn.Linear(2, 2)]).to(device)[0](x)",
    "the original leaf is optimised": """
        leaf = torch.ones(2, requires_grad=True)
        optimizer = torch.optim.SGD([leaf], 0.1)
        (x * leaf.to(device)).sum().backward()
        optimizer.step()
    """,
    "an optimizer with no state yet": """
        net = nn.Linear(2, 2)
        optimizer = torch.optim.Adam(net.parameters())
        net.to(device)
        net(x).sum().backward()
        optimizer.step()
    """,
    "no recurrent state": "nn.LSTM(2, 2).to(device)(x, None)",
    "a listed layer that is also registered": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.layers = [nn.Linear(2, 2), nn.ReLU()]
                self.add_module("first", self.layers[0])
                self.gain = torch.tensor(2.0)
            def forward(self, inputs):
                return self.layers[1](self.layers[0](inputs)) * self.gain
        Net().to(device)(x)
    """,
    "a model that is split on purpose": """
        if torch.cuda.device_count() > 1:
            first, second = nn.Linear(2, 2).to("cuda:0"), nn.Linear(2, 2).to("cuda:1")
            second(first(x).to("cuda:1"))
    """,
}

# The rule, the GPUs with which it fails, the snippet, a part of the repair, and its safety.
REPAIRED = {
    "a misspelt device": (
        "bad-device-expression",
        1,
        'x.to("gpu" if torch.cuda.is_available() else "cpu")',
        '.to("cuda" if',
        "safe",
    ),
    "a generator's state": (
        "cpu-only-argument",
        1,
        "state = torch.get_rng_state().to(device)\ntorch.set_rng_state(state)",
        "set_rng_state(state.cpu())",
        "safe",
    ),
    "a table that is updated on the CPU": (
        "cpu-table-cuda-index",
        1,
        """
        ones = torch.from_numpy(np.ones((2, 2)))
        table = ones.clone()
        table[0] += F.relu(ones)[0]
        table[x.argmax(1)]
        """,
        "table.to(",
        "safe",
    ),
    "a list of losses": (
        "cuda-to-numpy",
        1,
        "losses = []\nlosses.append(x.sum())\nnp.mean(losses)",
        "append(x.sum().detach().cpu())",
        "safe",
    ),
    "prefixed keys": (
        "dataparallel-checkpoint",
        1,
        """
        torch.save(nn.DataParallel(nn.Linear(2, 2)).state_dict(), "net.pt")
        net = nn.Linear(2, 2)
        net.load_state_dict(torch.load("net.pt", map_location="cpu"))
        """,
        'removeprefix("module.")',
        "safe",
    ),
    "a layer of a model that is sometimes wrapped": (
        "dataparallel-misuse",
        2,
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.decoder = nn.Linear(2, 2)
        net = Net().to(device)
        if torch.cuda.device_count() > 1:
            net = nn.DataParallel(net)
        net.decoder(x)
        """,
        'getattr(net, "module", net).decoder(x)',
        "safe",
    ),
    "a wrapper that is never moved": (
        "dataparallel-misuse",
        2,
        "net = nn.DataParallel(nn.Linear(2, 2))\nnet(x)",
        ".to(device)",
        "safe",
    ),
    "a dropped move that casts": (
        "discarded-move",
        1,
        "y = torch.ones(2)\ny.to(device, torch.float64)\nx + y",
        "y = y.to(device, torch.float64)",
        "unsafe",
    ),
    "a dropped move home": (
        "discarded-move",
        1,
        "x.cpu()\nx.numpy()",
        "x = x.cpu()",
        "safe",
    ),
    "a random factory": ("factory-on-cpu", 1, "x + torch.rand(2)", "torch.rand(2).to(", "safe"),
    "a tensor that the CPU needs too": (
        "factory-on-cpu",
        1,
        "y = torch.ones(2)\nx + y\ny.numpy()",
        "x + y.to(x.device)",
        "safe",
    ),
    "a GPU generator": (
        "generator-mismatch",
        1,
        "source = torch.Generator(device)\ntorch.rand(2, generator=source).numpy()",
        "device=source.device).cpu()",
        "safe",
    ),
    "an operand that was sent home": (
        "input-not-moved",
        1,
        "guess = x.argmax(1).cpu()\nlabels = x.argmin(1)\nguess == labels",
        "guess == labels.cpu()",
        "safe",
    ),
    "a legacy cast": (
        "legacy-constructor",
        1,
        "x + x.type(torch.LongTensor)",
        "x + x.long()",
        "safe",
    ),
    "a functional loss": (
        "loss-weight-on-cpu",
        1,
        "F.cross_entropy(x, x, weight=torch.ones(2))",
        "torch.ones(2, device=",
        "safe",
    ),
    "a dict with a name in it": (
        "move-on-non-tensor",
        1,
        "batch = {'image': torch.ones(2), 'name': 'cat'}\nbatch = batch.to(device)",
        "if torch.is_tensor(item) else item",
        "safe",
    ),
    "an optimizer is moved": (
        "move-on-non-tensor",
        1,
        "optimizer = torch.optim.Adam(nn.Linear(2, 2).parameters())\noptimizer.to(device)",
        "optimizer.load_state_dict(optimizer.state_dict())",
        "safe",
    ),
    "a parameter that its module loses": (
        "non-leaf-after-move",
        1,
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.gain = nn.Parameter(torch.ones(2)).to(device)
        assert list(Net().parameters())
        """,
        "nn.Parameter(torch.ones(2).to(device))",
        "unsafe",
    ),
    "a step before the move": (
        "optimizer-state-before-move",
        1,
        """
        net = nn.Linear(2, 2)
        optimizer = torch.optim.Adam(net.parameters())
        net(torch.ones(2)).sum().backward()
        optimizer.step()
        net.to(device)
        net(x).sum().backward()
        optimizer.step()
        """,
        "optimizer.load_state_dict(optimizer.state_dict())",
        "safe",
    ),
    "both states of an LSTM": (
        "rnn-state-on-cpu",
        1,
        "lstm = nn.LSTM(2, 2).to(device)\nlstm(x, (torch.zeros(1, 2), torch.ones(1, 2)))",
        "torch.ones(1, 2, device=",
        "safe",
    ),
    "layers in a dict": (
        "unregistered-submodule",
        1,
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.heads = {"age": nn.Linear(2, 1)}
            def forward(self, inputs):
                return self.heads["age"](inputs)
        Net().to(device)(x)
        """,
        "nn.ModuleDict(",
        "unsafe",
    ),
    "an attribute that the CPU needs too": (
        "unregistered-tensor",
        1,
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.grid = torch.ones(2)
            def forward(self, inputs):
                return inputs + self.grid
        net = Net().to(device)
        net(x)
        net.grid.numpy()
        """,
        "self.grid.to(inputs.device)",
        "safe",
    ),
    "a second GPU that may be missing": (
        "wrong-gpu-index",
        1,
        'import torch\ntorch.ones(2).to("cuda:1" if torch.cuda.is_available() else "cpu")',
        '.to("cuda" if',
        "unsafe",
    ),
}


def write(snippet, folder):
    script = folder / "snippet.py"
    preamble = "" if snippet.startswith("import") else PREAMBLE
    script.write_text(f"{preamble}{textwrap.dedent(snippet).strip()}\n")
    return script


@pytest.mark.parametrize("reason", LEFT_ALONE)
def test_right_code_is_left_alone(reason, run_program, tmp_path):
    script = write(LEFT_ALONE[reason], tmp_path)
    for gpus in (0, 2):
        status, _, stderr = run_program(script, gpus)
        assert status == 0, stderr
    result = check_text(script.read_text())
    assert (result.findings, result.problems) == ((), ())


@pytest.mark.parametrize("variant", REPAIRED)
def test_a_variant_is_repaired(variant, fix, run_program, tmp_path):
    rule, gpus, snippet, repair, safety = REPAIRED[variant]
    script = write(snippet, tmp_path)
    assert run_program(script, gpus).status == 1
    reports = fix(tmp_path, unsafe=True)
    assert {(each.rule, each.fix and each.fix.safety) for each in reports} == {(rule, safety)}
    assert [each.proof for each in reports if not each.fixed] == []
    assert repair in script.read_text()
    status, _, stderr = run_program(script, gpus)
    assert status == 0, stderr
