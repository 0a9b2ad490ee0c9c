"""One rewrite is right or wrong by what else the program does with the value."""

from textwrap import dedent, indent

import pytest
from witnesses import ANYWHERE, DEVICE, GPU, ON_CPU, ON_GPU, module, rewrite

from devfix.data.known import Known

KNOWN = {"x": ON_CPU, "base": ON_CPU, "host": ON_CPU, "w": ON_GPU, "device": DEVICE}


def function(*parts):
    body = "\n".join(dedent(it).strip("\n") for it in parts)
    head = "import numpy as np\nimport torch\n\ndef f(given, host, w, device, flag):\n"
    return head + indent(body, "    ") + "\n"


FRESH = "x = torch.rand(2, 2)"
VIEW = "base = torch.rand(2, 2)\nx = base.view(-1)"


@pytest.mark.parametrize(
    ("above", "below", "status"),
    [
        pytest.param(FRESH, "print(x.sum().item(), x.shape)", "verified", id="only read"),
        pytest.param(FRESH, "np.sum(x.cpu().numpy())", "verified", id="brought back first"),
        pytest.param(FRESH, "x.mul_(2)\nprint(x)", "verified", id="updated with no alias"),
        pytest.param(VIEW, "print(x.sum(), base.sum())", "verified", id="alias never updated"),
        pytest.param(FRESH, "x = host\nx.numpy()", "verified", id="rebound before the use"),
        pytest.param(FRESH, "[x.numpy() for x in given]", "verified", id="another x"),
        pytest.param(FRESH, "y = x + host", "refuted", id="meets a CPU tensor"),
        pytest.param(FRESH, "assert (x + host).shape", "refuted", id="only its shape is used"),
        pytest.param(FRESH, "y = x * 2\nif flag:\n    y.numpy()", "refuted", id="on a branch"),
        pytest.param(FRESH, "rows = [x]\nnp.stack(rows)", "refuted", id="through a list"),
        pytest.param(FRESH, "print(torch.rand_like(x))", "refuted", id="another generator"),
        pytest.param(VIEW, "x.zero_()\nprint(base)", "refuted", id="view updated"),
        pytest.param(VIEW, "base += 1\nprint(x)", "refuted", id="base updated"),
        pytest.param(VIEW, "x.relu_()\nprint(base)", "refuted", id="update of negatives"),
        pytest.param(VIEW, "x.clamp_(max=99)\nprint(base)", "unverified", id="update of outliers"),
        pytest.param("x = given", "x.add_(1)", "unverified", id="caller's tensor updated"),
        pytest.param(FRESH, "draw(x)", "unverified", id="handed on"),
        pytest.param(FRESH, "print(draw(x).size(0))", "unverified", id="handed on for a size"),
        pytest.param(FRESH, "yield x * 2", "unverified", id="yielded"),
        pytest.param(FRESH, "given.append(x)", "unverified", id="left in the caller's list"),
        pytest.param(FRESH, "return lambda: x.numpy()", "unverified", id="closed over"),
    ],
)
def test_a_move_in_a_program_that_works(prove, above, below, status):
    source = function(above, "x.to(device)", below)
    stops = [("dropped", "x.to(device)")]
    proof = prove(source, ("x.to(", "x = x.to("), stops, KNOWN, "placed", subject="x")
    assert proof.status == status, proof.reason
    assert proof.cured == (status != "refuted")


@pytest.mark.parametrize(
    ("use", "status"), [("x += 1", "unverified"), ("print(x + 1)", "verified")]
)
def test_an_argument_may_come_from_the_cpu(prove, use, status):
    source = f"def f(x, device):\n    x.to(device)\n    {use}\n"
    stops, known = [("dropped", "x.to(device)")], {"x": ANYWHERE, "device": DEVICE}
    proof = prove(source, ("x.to(", "x = x.to("), stops, known, "placed", subject="x")
    assert proof.status == status, proof.reason


@pytest.mark.parametrize(
    ("between", "status"),
    [
        pytest.param("print(x.mean())", "verified", id="read"),
        pytest.param("x.numpy()", "refuted", id="needs the CPU sooner"),
        pytest.param("if flag:\n    return x + host", "refuted", id="a branch that worked"),
        pytest.param("if flag:\n    return x", "unverified", id="a branch that escapes"),
    ],
)
def test_a_fix_at_the_cause_meets_every_use(prove, between, status):
    stops = [("made", "torch.rand(2, 2)"), ("fails", "x * w")]
    change = "rand(2, 2)", "rand(2, 2).to(device)"
    proof = prove(function(FRESH, between, "return x * w"), change, stops, KNOWN)
    assert proof.status == status, proof.reason


@pytest.mark.parametrize(
    "uses", [("y = x + w", "z = x * w"), ("z = x * w", "y = x + w")], ids=["sooner", "later"]
)
def test_a_fix_at_one_of_two_uses_is_no_cure(prove, uses):
    stops = [("made", "torch.rand(2, 2)"), ("fails", "x * w")]
    proof = prove(function(FRESH, *uses), ("x * w", "x.to(device) * w"), stops, KNOWN)
    assert (proof.status, proof.still_fails, proof.cured) == ("unverified", True, False)


@pytest.mark.parametrize(
    ("above", "status"),
    [
        pytest.param("x = w * 2", "verified", id="always a tensor"),
        pytest.param("x = w * 2 if flag else 0", "refuted", id="a number on one side"),
        pytest.param("x = w.sum().item()\nif flag:\n    x = w", "refuted", id="a number before"),
        pytest.param("y = [1, 2]\nx = y\nif flag:\n    x = w", "refuted", id="by another name"),
        pytest.param("x = 0\nx = w * 2", "verified", id="the number is overwritten"),
        pytest.param(
            "x = w if flag else 0\nassert torch.is_tensor(x)", "verified", id="ruled out by a test"
        ),
    ],
)
def test_what_a_rewrite_asks_of_a_value_must_exist_on_each_kind(prove, above, status):
    source, stops = function(above, "return np.array(x)"), [("fails", "np.array(x)")]
    proof = prove(source, ("array(x)", "array(x.cpu())"), stops, {"x": ON_GPU})
    assert proof.status == status, proof.reason


@pytest.mark.parametrize(
    "other", [Known("constant"), Known("number"), Known("array")], ids=lambda it: it.kind
)
def test_each_kind_of_a_union_is_tried(prove, other):
    source, stops = function("return np.array(given)"), [("fails", "np.array(given)")]
    known = {"given": Known("tensor", GPU, others=(other,))}
    statuses = [
        prove(source, ("array(given)", f"array({it})"), stops, known).status
        for it in ("given.cpu()", "given.cpu() if torch.is_tensor(given) else given")
    ]
    assert statuses == ["refuted", "verified"]


def test_a_recurrent_state_of_doubles(prove):
    state = "torch.zeros(2, 5, dtype=torch.double)"
    source = function(f"h = {state}", "return given(w, (h, host))")
    known = {"given": module(GPU, name="torch.nn.LSTMCell"), "w": ON_GPU, "host": ON_GPU}
    stops = [("made", state), ("fails", "given(w, (h, host))")]
    proof = prove(source, (state, state + ".to(w.device)"), stops, known)
    assert proof.status == "verified", proof.reason


def test_a_further_use_never_runs_the_projects_code(prove, tmp_path):
    mark = tmp_path / "ran"
    source = f"def touch(x):\n    open({str(mark)!r}, 'w')\n" + function(
        FRESH,
        "x.to(device)",
        f"touch(x)\ntorch.save(x, {str(mark)!r})\nx.numpy().tofile({str(mark)!r})",
    )
    stops = [("dropped", "x.to(device)")]
    proof = prove(source, ("x.to(", "x = x.to("), stops, KNOWN, "placed", subject="x")
    assert proof.status == "refuted"
    assert "handed" in proof.after
    assert [it for it in ("touch(", "torch.save", "tofile", str(mark)) if it in proof.after] == []


def test_a_use_that_another_rewrite_moves_is_proved_with_it(verifier):
    source = function(FRESH, "y = torch.ones(2, 2)", "z = x + y", "return x * w, y * w")
    known = {**KNOWN, "y": ON_CPU}
    pairs = [
        rewrite(source, (call, f"{call}.to(device)"), [("made", call), ("fails", use)], known)
        for call, use in (("torch.rand(2, 2)", "x * w"), ("torch.ones(2, 2)", "y * w"))
    ]
    rewrites, codes = [made for made, _ in pairs], pairs[0][1]
    both = [(it.status, it.joint) for it in verifier.prove(rewrites, codes)]
    assert both == [("verified", True)] * 2
    assert [it.status for it in verifier.prove(rewrites[:1], codes)] == ["refuted"]
