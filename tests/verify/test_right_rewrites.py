"""Challenges leave right rewrites verified, in each form that a repair takes."""

import pytest
from witnesses import CPU, DEVICE, GPU, ON_CPU, ON_GPU, module

from devfix.data.known import Known

RESTORE = """
    def restore(path, net, x):
        saved = torch.load(path)
        net.load_state_dict(saved["net"])
        report(saved["epoch"])
        return x - saved["mean"]
"""


@pytest.mark.parametrize(
    ("place", "status"),
    [
        ("None if torch.cuda.is_available() else 'cpu'", "verified"),
        ("'cpu' if torch.cuda.is_available() else None", "refuted"),
        ("'cpu'", "refuted"),
    ],
)
def test_a_load_that_changes_only_without_a_gpu(prove, place, status):
    change = "load(path)", f"load(path, map_location={place})"
    stops = [("loaded", "torch.load(path)")]
    proof = prove(RESTORE, change, stops, {"x": ON_GPU}, "checkpoint", machine=0)
    assert proof.status == status, proof.reason


TRAIN = """
    def main(device, loader, rate):
        model = {build}
        optimizer = torch.optim.SGD(model.parameters(), lr=rate)
        model.train()
        for x in loader:
            x = x.to(device)
            loss = model(x).sum()
            loss.backward()
            optimizer.step()
        evaluate(model)
        torch.save(model.state_dict(), "model.pt")
"""


@pytest.mark.parametrize("build", ["Net(3)", "nn.Linear(3, 1)", "build_model(rate)"])
@pytest.mark.parametrize(
    ("move", "status"), [("model.to(device)", "verified"), ("model.to('cpu')", "refuted")]
)
def test_a_move_inserted_after_the_model_is_built(prove, build, move, status):
    line = f"    model = {build}\n"
    stops = [("built", build), ("fails", "model(x)")]
    model = module(CPU, name="torch.nn.Linear" if "Linear" in build else None)
    known = {"model": model, build: model, "x": ON_GPU, "device": DEVICE}
    proof = prove(TRAIN.format(build=build), (line, f"{line}    {move}\n"), stops, known)
    assert proof.status == status, proof.reason


LOOP = """
    import torch
    import torch.nn.functional as F

    def train(model, loader, device):
        total = 0
        for {target} in loader:
            out = {forward}
            loss = F.mse_loss(out, {label})
            loss.backward()
            total += loss.item() * len({label})
        return total
"""
PAIR = {"x": ON_CPU, "y": ON_CPU}
MAPPING = {"batch": Known("mapping", items={"x": ON_CPU, "y": ON_CPU})}
ALIKE = {"batch": Known("mapping", items={"*": ON_CPU})}
TUPLE = {"batch": Known("sequence", name="list", items={0: ON_CPU, 1: ON_CPU})}
EACH_VALUE = "batch = {k: v.to(device) for k, v in batch.items()}"


def batch_proof(prove, target, forward, label, known, move, asides=()):
    source = LOOP.format(target=target, forward=forward, label=label)
    line = f"        out = {forward}\n"
    stops = [("batch", f"for «{target}» in"), ("fails", forward)]
    known = {"model": module(GPU), "device": DEVICE, **known}
    return prove(source, (line, f"        {move}\n{line}"), stops, known, asides=asides)


@pytest.mark.parametrize(
    "case",
    [
        ("x, y", "model(x)", "y", PAIR, "x, y = x.to(device), y.to(device)"),
        ("i, (x, y)", "model(x)", "y", PAIR, "x, y = x.to(device), y.to(device)"),
        ("batch", "model(batch['x'])", "batch['y']", MAPPING, EACH_VALUE),
        ("batch", "model(batch['x'])", "batch['y']", ALIKE, EACH_VALUE),
        ("batch", "model(**batch)", "batch['y']", MAPPING, EACH_VALUE),
        ("batch", "model(batch)", "batch['y']", MAPPING, EACH_VALUE),
        ("batch", "model(batch[0])", "batch[1]", TUPLE, "batch = [t.to(device) for t in batch]"),
        ("batch", "model(*batch)", "batch[1]", TUPLE, "batch = [t.to(device) for t in batch]"),
    ],
    ids=lambda case: f"{case[0]}: {case[1]}",
)
def test_a_batch_moved_first_in_its_loop(prove, case):
    proof = batch_proof(prove, *case)
    assert proof.status == "verified", proof.reason


def test_every_clash_of_a_group_must_be_cured(prove):
    asides = [("fails", "F.mse_loss(out, y)", {"out": ON_GPU})]
    part, whole = (
        batch_proof(prove, "x, y", "model(x)", "y", PAIR, move, asides)
        for move in ("x = x.to(device)", "x, y = x.to(device), y.to(device)")
    )
    assert (part.status, part.still_fails) == ("unverified", True)
    assert "train.py:9" in part.reason
    assert whole.status == "verified", whole.reason


@pytest.mark.parametrize(("label", "status"), [("y", "verified"), ("out", "unverified")])
def test_a_label_of_unknown_kind_is_a_tensor_if_a_loss_takes_it(prove, label, status):
    move = "x, y = x.to(device), y.to(device)"
    assert batch_proof(prove, "x, y", "model(x)", label, {"x": ON_CPU}, move).status == status


def test_a_batch_that_holds_a_list_has_no_blind_move(prove):
    known = {
        "batch": Known("mapping", items={"x": ON_CPU, "names": Known("sequence", name="list")})
    }
    proof = batch_proof(prove, "batch", "model(batch['x'])", "out", known, EACH_VALUE)
    assert proof.status == "refuted"
    assert "no attribute 'to'" in proof.reason


def test_a_batch_of_unknown_items_needs_a_guarded_move(prove):
    known = {"batch": Known("mapping", CPU), "batch['x']": ON_CPU}
    guarded = EACH_VALUE.replace("(device)", "(device) if torch.is_tensor(v) else v")
    proofs = [
        batch_proof(prove, "batch", "model(batch['x'])", "out", known, move)
        for move in (EACH_VALUE, guarded)
    ]
    assert [it.status for it in proofs] == ["unverified", "verified"]


@pytest.mark.parametrize(
    ("layers", "container", "key"),
    [
        ("[Gate() for _ in range(count)]", "nn.ModuleList", "i"),
        ("{'a': Gate(), 'b': Gate()}", "nn.ModuleDict", "'a'"),
    ],
)
def test_a_container_of_the_users_own_modules(found, layers, container, key):
    (proof,) = found(f"""
        import torch
        from torch import nn

        class Gate(nn.Module):
            def __init__(self):
                super().__init__()
                self.conv = nn.Sequential(nn.Conv2d(2, 1, 1), nn.Sigmoid())

            def forward(self, x):
                return x * self.conv(torch.stack([x.amax(1), x.mean(1)], dim=1))

        class Summariser(nn.Module):
            def __init__(self, count):
                super().__init__()
                self.gates = {layers}

            def forward(self, x):
                return torch.stack([self.gates[{key}](x) for i in range(2)])

        model = nn.Sequential(nn.Conv2d(3, 4, 3), Summariser(3)).cuda()
        model(torch.randn(2, 3, 6, 6).cuda())
    """)
    assert proof.status == "verified", proof.reason
    assert container in proof.after


@pytest.mark.parametrize(
    ("build", "change"),
    [
        ("nn.Sequential(nn.Linear(2, 2))", "net[0] = nn.Linear(2, 3)"),
        ("nn.Sequential(nn.Linear(2, 2))", "net.add_module('head', nn.Linear(2, 3))"),
        ("models.resnet18()", "net.fc = nn.Linear(2, 3)"),
        ("models.vgg16()", "net.classifier[6] = nn.Linear(2, 3)"),
    ],
)
def test_a_head_that_is_added_after_the_move(found, build, change):
    (proof,) = found(f"""
        import torch
        from torch import nn
        from torchvision import models

        net = {build}.cuda()
        {change}
        net(torch.ones(1, 2).cuda())
    """)
    assert proof.status == "verified", proof.reason


def test_a_move_of_a_batchs_own_attribute(prove):
    source = "def f(batch, x):\n    return x + batch.labels\n"
    known = {"batch": Known("mapping", items={"labels": ON_CPU}), "batch.labels": ON_CPU}
    change, stops = ("labels", "labels.to(x.device)"), [("fails", "x + batch.labels")]
    proof = prove(source, change, stops, {"x": ON_GPU, **known})
    assert proof.status == "verified", proof.reason


def test_keys_that_are_stripped_from_a_state_dict_in_a_variable(prove):
    call = "net.load_state_dict(saved)"
    stripped = "({key.removeprefix('module.'): it for key, it in saved.items()})"
    stops, known = [("restored", call)], {"net": module(GPU)}
    proof = prove(f"{call}\n", ("(saved)", stripped), stops, known, "checkpoint")
    assert proof.status == "verified", proof.reason


def test_a_causal_mask_beside_a_padding_mask(found):
    (proof,) = found("""
        import torch
        from torch import nn

        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        net = nn.Transformer(4, 1, 1, 1, 8).to(device)
        x = torch.rand(3, 1, 4, device=device)
        pad = torch.zeros(1, 3, device=device)
        mask = nn.Transformer.generate_square_subsequent_mask(3)
        y = net(x, x, tgt_mask=mask, tgt_key_padding_mask=pad)
    """)
    assert proof.status == "verified", proof.reason


def test_a_loss_that_is_built_moved_and_called_at_once(prove):
    call = "nn.CrossEntropyLoss(weight=weights)(logits, labels)"
    source = f"def f(weights, logits, labels):\n    return {call}\n"
    known = {"weights": ON_CPU, "logits": ON_GPU, "labels": ON_GPU}
    proof = prove(source, ("weights)(", "weights).to(labels.device)("), [("fails", call)], known)
    assert proof.status == "verified", proof.reason


HANDED = """
import torch

def train(net, x):
    return net(x)

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
x = torch.ones(2, 3, device=device)
model = torch.nn.Linear(3, 1)
"""
MOVE_MODEL = "Linear(3, 1)\n", "Linear(3, 1)\nmodel.to(device)\n"


def test_a_model_that_is_handed_to_the_call_that_fails(found):
    (proof,) = found(HANDED + "train(model, x)\n", MOVE_MODEL)
    assert proof.status == "verified", proof.reason


def test_a_model_that_another_branch_hands_on(prove):
    source = HANDED + "if flag:\n    train(model, x)\nelse:\n    export(model)\n"
    stops = [("built", "torch.nn.Linear(3, 1)"), ("fails", "net(x)")]
    model = module(CPU, name="torch.nn.Linear")
    known = {"model": model, "net": model, "x": ON_GPU, "device": DEVICE}
    proof = prove(source, MOVE_MODEL, stops, known, calls=["train(model, x)"])
    assert (proof.status, proof.cured) == ("unverified", True)
    assert "`export`" in proof.reason


def test_batches_moved_in_two_functions(prove):
    source = """
        def train(net, loader):
            for batch in loader:
                print(net(batch["x"]))

        def evaluate(model, loader):
            for batch in loader:
                print(model(batch["x"]))
    """
    change = []
    for name in ("net", "model"):
        line = f'        print({name}(batch["x"]))\n'
        move = EACH_VALUE.replace("device", f"next({name}.parameters()).device")
        change += [line, f"        {move}\n{line}"]
    stops = [("batch", "for «batch» in"), ("fails", 'net(batch["x"])')]
    asides = [("fails", 'model(batch["x"])', {"model": module(GPU)})]
    proof = prove(source, change, stops, {"net": module(GPU), **MAPPING}, asides=asides)
    assert proof.status == "verified", proof.reason


@pytest.mark.parametrize(
    ("given", "status"),
    [
        ("x.to('cuda')", "verified"),
        ("x.cuda() if flag else x", "refuted"),
        ("x.to(device)", "refuted"),
    ],
)
def test_a_rewrite_may_name_the_gpu_only_where_the_program_does(prove, given, status):
    source = f"model = nn.Linear(2, 2)\nx = {given}\nmodel(x)\n"
    stops = [("built", "nn.Linear(2, 2)"), ("fails", "model(x)")]
    known = {"model": module(CPU, name="torch.nn.Linear"), "x": ON_GPU}
    proof = prove(source, ("2)\n", "2)\nmodel.cuda()\n"), stops, known)
    assert proof.status == status, proof.reason


def test_an_import_that_the_rewrite_adds_is_bound(prove):
    source = "from torch import ones\ndef f(x):\n    return x + ones(2)\n"
    change = "def f(x):\n", "import torch\ndef f(x):\n", "ones(2)", "torch.ones(2, device=x.device)"
    proof = prove(source, change, [("fails", "x + ones(2)")], {"x": ON_GPU})
    assert proof.status == "verified", proof.reason


def test_how_a_value_is_used_rules_kinds_out(prove):
    move = "batch = {k: v.to(next(net.parameters()).device) for k, v in batch.items()}"
    source = "def f(net, batch):\n    return net(batch['x'])\n"
    stops = [("fails", "net(batch['x'])")]
    known = {
        "net": module(GPU, doubtful=True),
        "batch": Known("mapping", items={"x": ON_CPU}, others=(Known("unknown"),)),
    }
    proof = prove(source, ("    return", f"    {move}\n    return"), stops, known)
    assert proof.status == "verified", proof.reason
