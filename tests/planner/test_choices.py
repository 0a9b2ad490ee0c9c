"""Of the edits that would cure a bug, the planner takes those that a maintainer would."""

import pytest
from planning import written


def test_a_value_with_several_uses_is_made_on_the_device():
    assert written("""
        shift = torch.ones(2)
        out = model(torch.ones(4, device=device))
        print(out + shift, out * shift, out - shift)
    """) == ["shift = torch.ones(2, device=device)"]


def test_a_value_that_is_needed_on_the_cpu_too_is_copied_at_its_use():
    assert written("""
        shift = torch.ones(2)
        out = model(torch.ones(4, device=device))
        print(out + shift)
        print(shift.numpy())
    """) == ["print(out + shift.to(out.device))"]


def test_a_draw_elsewhere_does_not_keep_a_value_from_being_made_on_the_device():
    assert written("""
        shift = torch.ones(2)
        out = model(torch.ones(4, device=device))
        if out.sum() > 0:
            print(out + shift)
        print(torch.rand_like(out))
    """) == ["shift = torch.ones(2, device=device)"]


def test_a_dict_batch_is_moved_once_in_its_loop():
    assert written("""
        def loss_of(batch):
            return F.cross_entropy(model(batch["x"]), batch["y"])
        for batch in DataLoader([{"x": torch.ones(4), "y": torch.tensor(1)}]):
            print(loss_of(batch), model(batch["x"]))
    """) == ["    batch = {key: value.to(device) for key, value in batch.items()}"]


def test_a_tuple_batch_is_moved_once_in_its_loop():
    assert written("""
        for batch in DataLoader(TensorDataset(torch.ones(2, 4), torch.ones(2, 2))):
            print(F.mse_loss(model(batch[0]), batch[1]))
    """) == ["    batch = [value.to(device) for value in batch]"]


def test_a_part_of_a_batch_that_numpy_reads_stays_behind():
    assert written("""
        for batch in DataLoader(TensorDataset(torch.ones(2, 4), torch.arange(2))):
            print(model(batch[0]))
            print(batch[1].numpy())
    """) == ["    print(model(batch[0].to(device)))"]


def test_a_model_is_moved_whole_where_it_is_built():
    assert written("""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.first = nn.Linear(4, 4)
                self.second = nn.Linear(4, 2)
            def forward(self, x):
                return self.first(x).sum() + self.second(x)
        net = Net()
        print(net(torch.ones(4, device=device)))
    """) == ["net = Net().to(device)"]


def test_a_model_from_before_the_device_is_moved_outside_the_loops():
    assert written(
        """
        teacher = torch.nn.Linear(4, 2)
        device = "cuda" if torch.cuda.is_available() else "cpu"
        for epoch in range(2):
            for step in range(2):
                print(teacher(torch.ones(4, device=device)))
        """,
        "import torch\n",
    ) == ["teacher.to(device)"]


def test_a_device_argument_comes_before_the_models_weights():
    assert written("""
        def predict(net, where):
            return net(torch.ones(4))
        predict(model, device)
    """) == ["    return net(torch.ones(4, device=where))"]


def test_an_accelerator_gives_its_device():
    assert written(
        """
        accelerator = Accelerator()
        model = accelerator.prepare(torch.nn.Linear(4, 2))
        print(model(torch.ones(4)))
        """,
        "import torch\nfrom accelerate import Accelerator\n",
    ) == ["print(model(torch.ones(4, device=accelerator.device)))"]


LIBRARIES = "import lightning\nimport torch\nfrom transformers import AutoModel\n"
LIGHTNING = """
class Net(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Embedding(4, 2)
    def forward(self, ids):
        return self.layer(ids)
"""
PREDICT = """
def predict(model):
    ids = torch.tensor([[1, 2]])
    return model(ids)
predict({}.to("cuda" if torch.cuda.is_available() else "cpu"))
"""


@pytest.mark.parametrize("verify", [False, True], ids=["unproved", "proved"])
@pytest.mark.parametrize(
    "program",
    [PREDICT.format('AutoModel.from_pretrained("bert")'), LIGHTNING + PREDICT.format("Net()")],
    ids=["transformers", "lightning"],
)
def test_a_model_that_has_a_device_is_asked_for_it(program, verify):
    assert written(program, LIBRARIES, verify) == [
        "    ids = torch.tensor([[1, 2]], device=model.device)"
    ]


def test_a_lightning_module_inside_a_plain_one_does_not_know_its_device():
    program = """
whole = torch.nn.Sequential(Net())
whole.to("cuda" if torch.cuda.is_available() else "cpu")
def predict(part):
    return part(torch.tensor([[1, 2]]))
predict(whole[0])
"""
    (line,) = written(LIGHTNING + program, LIBRARIES)
    assert "part.device" not in line


def test_a_plain_module_is_asked_through_its_parameters():
    assert written(PREDICT.format("torch.nn.Embedding(4, 2)"), LIBRARIES) == [
        "    ids = torch.tensor([[1, 2]], device=next(model.parameters()).device)"
    ]


def test_a_forward_pass_follows_its_input_and_not_the_global():
    assert written("""
        class Net(nn.Module):
            def forward(self, x):
                return x + torch.ones(4)
        Net()(torch.ones(4, device=device))
    """) == ["        return x + torch.ones(4, device=x.device)"]


SAMPLER = """
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 2)
    def sample(self):
        return self.layer(torch.ones(4))
def probe(net):
    return net.layer(torch.zeros(4))
net = Net().to("cuda" if torch.cuda.is_available() else "cpu")
net.sample()
probe(net)
"""


def test_a_layers_weight_is_named_only_inside_its_module():
    assert written(SAMPLER, "import torch\n") == [
        "        return self.layer(torch.ones(4, device=self.layer.weight.device))",
        "    return net.layer(torch.zeros(4, device=next(net.parameters()).device))",
    ]


def test_a_model_that_is_sent_to_cuda_follows_the_programs_device():
    assert written("net = nn.Linear(4, 2).cuda()\n") == ["net = nn.Linear(4, 2).to(device)"]


def test_a_discarded_move_whose_device_may_be_the_cpu_is_assigned():
    assert written("""
        x = torch.ones(4)
        x.to("cuda" if torch.cuda.is_available() else "cpu")
        print(model(x))
    """) == ['x = x.to("cuda" if torch.cuda.is_available() else "cpu")']


def test_a_helper_that_always_gets_a_model_on_the_device_moves_its_batch():
    assert written("""
        other = nn.Linear(4, 2).to(device)
        def evaluate(net, loader):
            for x, in loader:
                print(net(x))
        evaluate(model, DataLoader(TensorDataset(torch.ones(2, 4))))
        evaluate(other, DataLoader(TensorDataset(torch.zeros(2, 4))))
    """) == ["        x = x.to(device)"]


def test_an_attribute_that_is_only_given_tensors_becomes_a_buffer():
    assert written("""
        class Centre(nn.Module):
            def __init__(self):
                super().__init__()
                self.mean = torch.zeros(4)
            def forward(self, x):
                updated = 0.9 * self.mean + 0.1 * x
                self.mean = updated.detach()
                return x - self.mean
        print(Centre().to(device)(torch.ones(4, device=device)))
    """) == ['        self.register_buffer("mean", torch.zeros(4), persistent=False)']


def test_an_array_that_is_only_saved_is_copied():
    assert written("""
        import numpy as np
        out = torch.ones(4, device=device)
        np.savetxt("out.txt", out.numpy())
        print(out)
    """) == ['np.savetxt("out.txt", out.detach().cpu().numpy())']


def test_the_parts_of_a_state_are_tensors_whatever_other_layers_there_are():
    assert written("""
        cell, gru = nn.LSTMCell(4, 3).to(device), nn.GRU(4, 3)
        x, h = torch.ones(1, 4, device=device), torch.zeros(1, 3)
        print(cell(x, (h, torch.zeros(1, 3, device=device))))
        print(h.numpy())
    """) == ["print(cell(x, (h.to(x.device), torch.zeros(1, 3, device=device))))"]
