"""A rewrite is verified only for what its snippets ran, and refuted only for its own faults."""

import pytest
from witnesses import DEVICE, ON_CPU, ON_GPU, rewrite

from devfix.data.known import Known

CURE = "ones(2)", "ones(2, device=x.device)"
STOPS = [("made", "torch.ones(2)"), ("fails", "x + ones")]


def function(*lines):
    body = ["ones = torch.ones(2)", *lines, "return x + ones"]
    return "def f(x, y, net):\n" + "".join(f"    {line}\n" for line in body)


@pytest.mark.parametrize(
    ("line", "change"),
    [
        pytest.param("net(x, lambda: y * 3)", ("y * 3", "y * 4"), id="in a lambda"),
        pytest.param("(y * 3).mine", ("y * 3", "y * 4"), id="under an unknown attribute"),
        pytest.param("y.mine()", ("mine", "other"), id="in the name of an unknown method"),
        pytest.param("net(x, y * 3)", ("y * 3", "y * 4"), id="in an argument that is left out"),
        pytest.param("@wrap(3)\n    def g(): pass", ("wrap(3)", "wrap(4)"), id="in a decorator"),
        pytest.param("pass", ("    pass\n", "    pass\n    if net:\n        del x\n"), id="del"),
        pytest.param(
            "pass",
            ("    pass\n", "    pass\n    with nowhere():\n        z = 1\n"),
            id="a new context manager",
        ),
    ],
)
def test_a_cure_does_not_vouch_for_a_change_that_no_snippet_runs(prove, line, change):
    proof = prove(function(line), (*CURE, *change), STOPS, {"x": ON_GPU, "y": ON_GPU})
    assert proof.status == "unverified"
    assert "no snippet runs what the rewrite changes at train.py:" in proof.reason


@pytest.mark.parametrize(
    ("cast", "status"),
    [
        ("net.to(device, torch.float32)", "verified"),
        ("net.to(device, torch.half)", "refuted"),
        ("net.to(device, nowhere)", "refuted"),
    ],
)
def test_the_cast_that_replaces_one_to_half_precision_is_run(prove, cast, status):
    old = "net.to(device, torch.float16)"
    more = {"changes": frozenset({"format"})}
    proof = prove(f"{old}\n", (old, cast), [("fails", old)], {"device": DEVICE}, "scaled", **more)
    assert proof.status == status, proof.reason


@pytest.mark.parametrize(
    ("device", "status"), [("'cuda'", "verified"), ("f'cuda:{0}'", "refuted"), ("here", "refuted")]
)
def test_the_device_that_a_rank_is_given_is_run(prove, device, status):
    stops = [("fails", "'cuda:0'")]
    proof = prove("x.to('cuda:0')\n", ("'cuda:0'", device), stops, {}, "own gpu", 2)
    assert proof.status == status, proof.reason


def test_a_proof_that_leans_on_a_rewrite_in_the_same_operation_says_so(verifier):
    source = "def f(x):\n    return torch.stack([x, torch.ones(2), torch.zeros(2)])\n"
    fails = ("fails", source.partition("return ")[2].strip())
    pairs = [
        rewrite(source, (call, f"{call}.to(x.device)"), [("made", call), fails], {"x": ON_GPU})
        for call in ("torch.ones(2)", "torch.zeros(2)")
    ]
    proofs = verifier.prove([made for made, _ in pairs], pairs[0][1])
    assert [(it.status, it.joint) for it in proofs] == [("verified", True)] * 2


@pytest.mark.parametrize(
    ("device", "more"),
    [("y.device", "pass"), ("x.device", "z = ones + other + x")],
    ids=["a device of unknown place", "another use still fails"],
)
def test_a_second_doubt_does_not_let_a_use_out_of_sight_through(prove, device, more):
    source = function("other = torch.zeros(2)", "if net:", "    return draw(ones)", more)
    known = {"x": ON_GPU, "y": Known("tensor"), "other": ON_CPU}
    proof = prove(source, ("ones(2)", f"ones(2, device={device})"), STOPS, known)
    # `fix` holds a safe fix back when its proof is unverified and `cured`.
    assert (proof.status, proof.cured) == ("unverified", True)
    assert "`draw`" in proof.reason


def test_a_buffer_whose_name_is_no_identifier_is_no_syntax_error(prove):
    source = """
        class Net(nn.Module):
            def forward(self, x):
                ones = torch.ones(2)
                self.register_buffer("last seen", ones)
                if self.training:
                    return x + ones
    """
    proof = prove(source, CURE, STOPS, {"x": ON_GPU})
    assert proof.status != "refuted", proof.reason


def test_a_stand_in_that_swallows_the_change_refutes_nothing(found):
    (proof,) = found("""
        import torch
        from torchvision.models import vgg16

        features = vgg16().features.eval()
        features(torch.ones(1, 3, 32, 32, device="cuda"))
    """)
    assert proof.status == "unverified"
    assert "no snippet runs what the rewrite changes at before.py:5" in proof.reason


def test_a_file_that_is_saved_with_keywords(prove):
    call = "torch.save(obj=net, f=path)"
    known = {"net": Known("module", ON_GPU.place, "torch.nn.DataParallel", identity=1)}
    change, more = ("=net", "=net.module.state_dict()"), {"changes": frozenset({"format"})}
    proof = prove(f"{call}\n", change, [("saved", call)], known, "checkpoint", 2, **more)
    assert proof.status == "verified", proof.reason
