"""Bugs that are silent, or that need a history or a file, show in their own scenarios."""

import pytest
from witnesses import ANYWHERE, CPU, DEVICE, GPU, ON_CPU, ON_GPU, module

from devfix.data.known import Known, Place

WRAPPER = module(GPU, name="torch.nn.DataParallel")


@pytest.mark.parametrize(
    ("fixed", "status"), [("x = x.to(y.device)", "verified"), ("z = x.to(y.device)", "refuted")]
)
def test_a_silent_dropped_move_ends_in_an_assertion(prove, fixed, status):
    source = "def f(x, y):\n    x.to(y.device)\n    print(x)\n"
    stops, known = [("dropped", "x.to(y.device)")], {"x": ANYWHERE, "y": ANYWHERE}
    proof = prove(source, ("x.to(y.device)", fixed), stops, known, "placed", subject="x")
    assert (proof.status, proof.by_assertion) == (status, True)


def test_a_move_that_breaks_a_later_conversion_is_refuted(prove):
    source = "def f(x, device):\n    x.to(device)\n    plot(x.numpy())\n"
    stops, known = [("dropped", "x.to(device)")], {"x": ON_CPU, "device": DEVICE}
    proof = prove(source, ("x.to(", "x = x.to("), stops, known, "placed", subject="x")
    assert proof.status == "refuted"
    assert "tensor to numpy" in proof.reason


@pytest.mark.parametrize(("changes", "status"), [({"dtype"}, "verified"), (set(), "refuted")])
def test_a_change_of_dtype_must_be_declared(prove, changes, status):
    source = "def f(x):\n    x.to(torch.float64)\n    return x\n"
    stops = [("dropped", "x.to(torch.float64)")]
    change = "x.to(", "x = x.to("
    proof = prove(
        source, change, stops, {"x": ANYWHERE}, "placed", subject="x", changes=frozenset(changes)
    )
    assert proof.status == status


@pytest.mark.parametrize(
    ("fixed", "status"),
    [
        ("nn.Parameter(torch.zeros(1).to(device))", "verified"),
        ("torch.zeros(1, requires_grad=True, device=device)", "refuted"),
    ],
)
def test_a_moved_parameter_must_be_a_registered_leaf(prove, fixed, status):
    move = "nn.Parameter(torch.zeros(1)).to(device)"
    source = (
        f"class Net(nn.Module):\n    def __init__(self, device):\n        self.offset = {move}\n"
    )
    known = {"self": module(CPU), "device": DEVICE}
    proof = prove(source, (move, fixed), [("moved", move)], known, "trained", subject="self.offset")
    assert proof.status == status


RESUME = """
    net = build()
    other = build()
    optimizer = torch.optim.Adam(groups(net), lr=args.lr)
    if args.resume:
        optimizer.load_state_dict(torch.load(args.resume)["optimizer"])
    net.to(device)
    optimizer.step()
"""


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (
            ("if args.resume:\n", "net.to(device)\nif args.resume:\n", "net.to(device)\n", ""),
            "verified",
        ),
        (
            (
                "optimizer.step()\n",
                "optimizer.load_state_dict(optimizer.state_dict())\noptimizer.step()\n",
            ),
            "verified",
        ),
        (("if args.resume:\n", "other.to(device)\nif args.resume:\n"), "refuted"),
        (
            (
                "optimizer.step()\n",
                "optimizer = torch.optim.Adam(net.parameters())\noptimizer.step()\n",
            ),
            "refuted",
        ),
    ],
    ids=["moved earlier", "state reloaded", "another module", "state thrown away"],
)
def test_a_resumed_optimizer_keeps_its_state(prove, change, status):
    stops = [
        ("built", "torch.optim.Adam(groups(net), lr=args.lr)"),
        ("restored", 'optimizer.load_state_dict(torch.load(args.resume)["optimizer"])'),
        ("moved", "net.to(device)"),
        ("fails", "optimizer.step()", {"net": module(GPU)}),
    ]
    known = {
        "net": module(CPU),
        "other": module(CPU, 2),
        "device": DEVICE,
        "optimizer": Known("optimizer", identity=3),
    }
    assert prove(RESUME, change, stops, known, "resume").status == status


@pytest.mark.parametrize(
    ("machine", "target", "status"),
    [(0, "'cpu'", "verified"), (1, "'cpu'", "verified"), (0, "'cuda'", "refuted")],
)
def test_a_checkpoint_comes_from_a_gpu_that_this_machine_lacks(prove, machine, target, status):
    source = "net.load_state_dict(torch.load(path)['model'])\n"
    change = "path)", f"path, map_location={target})"
    proof = prove(source, change, [("loaded", "torch.load(path)")], {}, "checkpoint", machine)
    assert proof.status == status
    assert "Attempting to deserialize" in proof.before_result


def test_a_pickled_wrapper_is_unwrapped(prove):
    source = """
        saved = torch.load(path, map_location="cpu", weights_only=False)
        net = saved["model"]
        net = net.to(device)
        print(net(x))
    """
    stops = [
        ("loaded", 'torch.load(path, map_location="cpu", weights_only=False)'),
        ("bound", 'saved["model"]'),
        ("fails", "net(x)"),
    ]
    unwrap = "if isinstance(net, torch.nn.DataParallel):\n    net = net.module\n"
    change = "net = net.to(device)\n", unwrap + "net = net.to(device)\n"
    saved = Known("mapping", items={"model": WRAPPER})
    proof = prove(source, change, stops, {"net": WRAPPER, "x": ON_GPU}, "checkpoint", saved=saved)
    assert proof.status == "verified"


@pytest.mark.parametrize(
    ("fixed", "status"), [("net.module.state_dict()", "verified"), ("net.state_dict()", "refuted")]
)
def test_a_saved_file_holds_no_wrapper(prove, fixed, status):
    source = "state = {'model': net}\ntorch.save(state, path)\n"
    stops = [("saved", "torch.save(state, path)")]
    proof = prove(
        source,
        ("net", fixed),
        stops,
        {"net": WRAPPER},
        "checkpoint",
        2,
        changes=frozenset({"format"}),
    )
    assert (proof.status, proof.by_assertion) == (status, True)


@pytest.mark.parametrize("strict", ["", ", strict=False"])
def test_weights_arrive_under_the_right_keys(prove, strict):
    call = f"net.load_state_dict(saved['weights']{strict})"
    source = f"saved = torch.load(path, map_location='cpu')\n{call}\n"
    stops = [("restored", call)]
    change = "net.load", "net.module.load"
    proof = prove(
        source, change, stops, {"net": WRAPPER}, "checkpoint", 2, changes=frozenset({"values"})
    )
    assert proof.status == "verified"


@pytest.mark.parametrize(
    ("moved", "status"), [("    rows = rows.to(device)\n", "verified"), ("", "refuted")]
)
def test_batches_still_reach_the_gpu_when_samples_stay_on_the_cpu(prove, moved, status):
    source = """
        class Readings(Dataset):
            def __getitem__(self, index):
                return torch.from_numpy(self.rows[index]).to(device)

        for rows in DataLoader(Readings(), num_workers=1):
            model(rows)
    """
    stops = [("moved", "torch.from_numpy(self.rows[index]).to(device)"), ("batch", "for «rows» in")]
    change = ").to(device)", ")", "    model(rows)\n", moved + "    model(rows)\n"
    assert (
        prove(source, change, stops, {"device": DEVICE, "rows": ON_GPU}, "loader").status == status
    )


def test_a_bare_move_of_a_list_is_given_a_name(prove):
    known = {"boxes": Known("sequence", name="list", items={"*": ON_CPU}), "device": DEVICE}
    change = "boxes.to(device)", "boxes = [box.to(device) for box in boxes]"
    proof = prove("boxes.to(device)\n", change, [("fails", "boxes.to(device)")], known)
    assert proof.status == "verified"


def test_an_optimizer_has_no_move(prove):
    change = "to(device)", "load_state_dict(optimizer.state_dict())"
    known = {"optimizer": Known("optimizer"), "device": DEVICE}
    proof = prove("optimizer.to(device)\n", change, [("fails", "optimizer.to(device)")], known)
    assert proof.status == "verified"
    assert "'Adam' object has no attribute 'to'" in proof.before_result


def test_a_list_is_moved_item_by_item(prove):
    known = {"boxes": Known("sequence", name="list", items={"*": ON_CPU}), "device": DEVICE}
    change = "boxes.to(device)", "[box.to(device) for box in boxes]"
    proof = prove("boxes = boxes.to(device)\n", change, [("fails", "boxes.to(device)")], known)
    assert proof.status == "verified"
    assert "'list' object has no attribute 'to'" in proof.before_result


@pytest.mark.parametrize("inner", ["net.module", "getattr(net, 'module', net)"])
def test_an_attribute_is_reached_through_the_wrapper(prove, inner):
    change = "net.encode", f"{inner}.encode"
    proof = prove(
        "y = net.encode(x)\n", change, [("fails", "net.encode")], {"net": WRAPPER}, machine=2
    )
    assert proof.status == "verified"
    assert "'DataParallel' object has no attribute" in proof.before_result


def test_a_bare_cuda_call_misses_the_second_gpu(prove):
    source = "def f(x, rest):\n    rest = rest.cuda()\n    return x - rest\n"
    stops = [("moved", "rest.cuda()"), ("fails", "x - rest")]
    for place in (Place("caller"), Place("gpu", 1)):
        known = {"x": Known("tensor", place), "rest": ON_CPU}
        assert (
            prove(source, ("cuda()", "to(x.device)"), stops, known, machine=2).status == "verified"
        )


def test_a_misspelt_device_fails_where_there_is_no_gpu(prove):
    source = "device = 'cuda' if torch.cuda.is_available() else 'CPU'\nx.to(device)\n"
    stops = [("made", "'CPU'"), ("fails", "x.to(device)")]
    proof = prove(source, ("CPU", "cpu"), stops, {"x": ON_CPU}, machine=0)
    assert proof.status == "verified"
    assert "device string" in proof.before_result


@pytest.mark.parametrize(
    ("fixed", "status"), [("is_available()", "verified"), ("is_available() or 1", "refuted")]
)
def test_an_uncalled_query_is_held_to_its_answer(prove, fixed, status):
    source = "if torch.cuda.is_available:\n    net.cuda()\n"
    stops = [("fails", "torch.cuda.is_available")]
    proof = prove(source, ("is_available", fixed), stops, {}, machine=0)
    assert (proof.status, proof.by_assertion) == (status, True)
