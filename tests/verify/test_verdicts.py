"""Right rewrites are verified and wrong ones refuted, from the user's own statements."""

import pytest
import torch
from witnesses import ANYWHERE, CPU, DEVICE, GPU, ON_CPU, ON_GPU, module, rewrite

from devfix.data.known import Known

RAMP = """
    import torch

    def shifted(x, low, high, bias):
        ramp = torch.arange(low, high, dtype=torch.float32)
        later = x.device
        return (x + ramp).sum() + report(x)
"""
RAMP_CALL = "torch.arange(low, high, dtype=torch.float32)"
RAMP_STOPS = [("made", RAMP_CALL), ("fails", "x + ramp", {"later": DEVICE})]
NUMBER = Known("number")
RAMP_KNOWN = {"x": ANYWHERE, "low": NUMBER, "high": NUMBER, "bias": ON_CPU}


@pytest.fixture
def ramp(prove):
    return lambda call: prove(RAMP, (RAMP_CALL, call), RAMP_STOPS, RAMP_KNOWN)


@pytest.mark.parametrize(
    "call",
    ["torch.arange(low, high, dtype=torch.float32, device=x.device)", RAMP_CALL + ".to(x.device)"],
)
def test_a_right_rewrite_is_verified_on_the_users_statements(ramp, call):
    proof = ramp(call)
    assert (proof.status, proof.reason) == ("verified", None)
    assert proof.cuda == ("real" if torch.cuda.is_available() else "emulated")
    assert f"ramp = {RAMP_CALL}\n" in proof.before
    assert f"ramp = {call}\n" in proof.after
    assert proof.after.endswith("# train.py:7\nresult = x + ramp\n")
    assert "same device" in proof.before_result
    assert proof.after_result == "runs"
    assert not (proof.by_assertion or proof.stand_in_fails or proof.never_failed)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        pytest.param(RAMP_CALL + ".to(bias.device)", "same device", id="wrong device"),
        pytest.param(RAMP_CALL + ".cuda()", "with no GPU", id="needs a GPU now"),
        pytest.param(
            RAMP_CALL + ".to('cuda:0' if x.is_cuda else 'cpu')", "second GPU", id="first GPU only"
        ),
        pytest.param(RAMP_CALL + ".to(x.device).double()", "dtype of `ramp`", id="changed dtype"),
        pytest.param(RAMP_CALL + ".to(x)", "with float64", id="dtype follows the partner"),
        pytest.param(RAMP_CALL + ".to(x.device, where=1)", "TypeError", id="unknown keyword"),
        pytest.param(RAMP_CALL + ".to(device)", "NameError", id="unbound name"),
        pytest.param(RAMP_CALL + ".to(later)", "NameError", id="name bound later"),
        pytest.param(
            "torch.arange(high, dtype=torch.float32, device=x.device)", "", id="dropped argument"
        ),
        pytest.param(RAMP_CALL + ".to(x.device).flip(0)", "values of `ramp`", id="changed values"),
        pytest.param(RAMP_CALL + ".to(x.device).requires_grad_()", "requires_grad", id="gradients"),
        pytest.param(RAMP_CALL + ".to(torch.rand_like(x).device)", "generator", id="extra draw"),
        pytest.param(RAMP_CALL + ".to(x.add_(1).device)", "values of", id="mutated input"),
        pytest.param(
            RAMP_CALL[:-1] + ", dtype=x.dtype)", "keyword argument repeated", id="keyword twice"
        ),
        pytest.param(RAMP_CALL + ".to(x.device", "does not parse", id="bad syntax"),
    ],
)
def test_a_wrong_rewrite_is_refuted(ramp, call, reason):
    proof = ramp(call)
    assert proof.status == "refuted"
    assert reason in proof.reason


def test_a_rewrite_that_needs_a_missing_import_is_refuted(prove):
    source = "from torch import ones\ndef f(x):\n    return x + ones(2)\n"
    change = "ones(2)", "torch.ones(2, device=x.device)"
    proof = prove(source, change, [("made", "ones(2)"), ("fails", "x + ones(2)")], {"x": ON_GPU})
    assert proof.status == "refuted"
    assert "NameError" in proof.reason


def test_a_name_that_only_another_function_has_is_unbound(prove):
    source = "def main(device):\n    print(device)\ndef f(x):\n    return x + torch.ones(2)\n"
    change = "ones(2)", "ones(2, device=device)"
    proof = prove(source, change, [("fails", "x + torch.ones(2)")], {"x": ON_GPU})
    assert proof.status == "refuted"
    assert "NameError" in proof.reason


def test_assigning_to_a_global_in_a_function_is_refuted(prove):
    source = "x = load()\ndef f(y, device):\n    x.to(device)\n    return x + y\n"
    stops = [("dropped", "x.to(device)"), ("fails", "x + y")]
    known = {"x": ON_CPU, "y": ON_GPU, "device": DEVICE}
    proof = prove(source, ("x.to(device)", "x = x.to(device)"), stops, known)
    assert proof.status == "refuted"
    assert "NameError" in proof.reason


def test_a_finding_that_never_fails_is_in_doubt(prove):
    source = "def f(x):\n    return x + torch.tensor(1.0)\n"
    stops = [("made", "torch.tensor(1.0)"), ("fails", "x + torch.tensor(1.0)")]
    proof = prove(source, ("1.0)", "1.0, device=x.device)"), stops, {"x": ON_GPU})
    assert (proof.status, proof.never_failed, proof.before_result) == ("unverified", True, "runs")


def test_a_failure_ahead_of_the_expected_one_counts_if_it_is_cured(prove):
    source = "def f(x, y):\n    a = torch.ones(2)\n    b = a * y\n    return x + b\n"
    stops = [("made", "torch.ones(2)"), ("bound", "a * y"), ("fails", "x + b")]
    proof = prove(
        source,
        ("ones(2)", "ones(2, device=x.device)"),
        stops,
        {"x": ON_GPU, "y": Known("tensor", GPU, rank=1)},
    )
    assert proof.status == "verified"


def test_a_further_use_and_an_unknown_flag_are_run(prove):
    source = """
        def f(x, edges, flag):
            low = torch.ones(2) if edges is None else edges
            if flag:
                return torch.bucketize(x, low, right=flag)
            return torch.cat([x, low])
    """
    stops = [("made", "torch.ones(2)"), ("fails", "torch.bucketize(x, low, right=flag)")]
    known = {"x": ON_GPU, "edges": ON_GPU}
    first = "low, right", "low.to(x.device), right"
    assert prove(source, (*first, "low]", "low.to(x.device)]"), stops, known).status == "verified"
    assert prove(source, (*first, "low]", "low.to(nowhere)]"), stops, known).status == "refuted"


def test_a_list_gets_the_gpu_tensor_that_other_statements_add(prove):
    source = """
        def f(x, parts):
            parts.append(torch.ones(2))
            parts.append(mask_of(x))
            return torch.stack(parts)
    """
    stops = [("stored", "torch.ones(2)"), ("fails", "torch.stack(parts)")]
    known = {"x": ON_GPU, "parts": Known("sequence", name="list")}
    proof = prove(source, ("ones(2)", "ones(2, device=x.device)"), stops, known, fellow=ON_GPU)
    assert proof.status == "verified"


def test_statements_that_cannot_run_are_unverified(prove):
    source = "def f(x):\n    return x + torch.ones(2).view(3)\n"
    stops = [("made", "torch.ones(2)"), ("fails", "x + torch.ones(2).view(3)")]
    proof = prove(source, ("ones(2)", "ones(2, device=x.device)"), stops, {"x": ON_GPU})
    assert (proof.status, proof.never_failed, proof.cuda) == ("unverified", False, None)
    assert "no stand-ins" in proof.reason


def test_a_device_of_unknown_place_proves_nothing(prove):
    source = "def f(x, other):\n    return x + torch.ones(2)\n"
    stops = [("made", "torch.ones(2)"), ("fails", "x + torch.ones(2)")]
    known = {"x": ON_GPU, "other": Known("tensor")}
    proof = prove(source, ("ones(2)", "ones(2, device=other.device)"), stops, known)
    assert proof.status == "unverified"
    assert "not known where `other`" in proof.reason


@pytest.mark.parametrize("factory", ["torch.randn(n)", "torch.empty(n)", "torch.FloatTensor(3)"])
def test_random_and_uninitialised_values_refute_nothing(prove, factory):
    source = f"def f(x, n):\n    return x + {factory}\n"
    fixed = factory + ".to(x.device)" if "Float" in factory else factory[:-1] + ", device=x.device)"
    stops = [("made", factory), ("fails", f"x + {factory}")]
    assert prove(source, (factory, fixed), stops, {"x": ANYWHERE, "n": NUMBER}).status == "verified"


def test_stand_ins_are_found_for_code_of_which_little_is_known(prove):
    source = """
        class Attention(nn.Module):
            def forward(self, q, k, past):
                b, h, n = sizes(q)
                grid = torch.arange(n + self.config.offset, dtype=self.kind)[None, :] * self.scale
                bias = grid.expand(n, -1).reshape(1, 1, n, -1)[..., past["start"] :]
                return torch.einsum("bhid,bhjd->bhij", q, rotate(k)) + bias
    """
    made = "torch.arange(n + self.config.offset, dtype=self.kind)"
    stops = [
        ("made", made),
        ("bound", "grid.expand(n, -1)"),
        ("fails", 'torch.einsum("bhid,bhjd->bhij", q, rotate(k)) + bias'),
    ]
    proof = prove(source, (made, made[:-1] + ", device=q.device)"), stops, {"q": ANYWHERE})
    assert proof.status == "verified"


def test_a_value_is_followed_out_of_one_function_and_into_another(prove):
    source = """
        def table(n):
            x = torch.eye(n)
            return x, n

        def pick(x, rows):
            return rows[x]

        def run(x):
            found, _ = table(4)
            return pick(x, rows=found)
    """
    stops = [
        ("made", "torch.eye(n)"),
        ("returned", "table(4)"),
        ("passed", "rows=«found»"),
        ("fails", "rows[x]"),
    ]
    stops[2:] = [(*stop, {"x": ON_GPU}) for stop in stops[2:]]
    proof = prove(source, ("rows=found", "rows=found.to(x.device)"), stops, {})
    assert proof.status == "verified"
    assert "x = torch.eye(n)" in proof.before
    assert "rows = found.to(x_3.device)" in proof.after


@pytest.mark.parametrize(("more", "status"), [(", persistent=False", "verified"), ("", "refuted")])
def test_a_buffer_follows_its_module_and_adds_no_key(prove, more, status):
    source = """
        class Scorer(nn.Module):
            def __init__(self):
                self.mean = torch.ones(3).view(1, 3, 1, 1)

            def forward(self, images):
                return self.conv(images - self.mean)
    """
    value = "torch.ones(3).view(1, 3, 1, 1)"
    stops = [("stored", value, {"self": module(CPU)}), ("fails", "images - self.mean")]
    change = f"self.mean = {value}", f"self.register_buffer('mean', {value}{more})"
    known = {"self": module(GPU), "images": ON_GPU}
    assert prove(source, change, stops, known).status == status


def test_a_failing_call_that_is_a_stand_in_is_named(prove):
    source = "for x, y in loader:\n    x.to(device)\n    out = net(x)\n"
    stops = [("batch", "x, y"), ("dropped", "x.to(device)"), ("fails", "net(x)")]
    known = {"x": ON_CPU, "net": module(GPU), "device": DEVICE}
    proof = prove(source, ("x.to(device)", "x = x.to(device)"), stops, known)
    assert (proof.status, proof.stand_in_fails) == ("verified", True)


def test_rewrites_that_need_each_other_are_proved_together(verifier):
    source = """
        def f(x):
            a = torch.ones(2)
            b = torch.zeros(2)
            return torch.stack([x, a, b])
    """
    known = {"x": ON_GPU, "a": ON_CPU, "b": ON_CPU}
    pairs = [
        rewrite(
            source,
            (call, call + ".to(x.device)"),
            [("made", call), ("fails", "torch.stack([x, a, b])")],
            known,
        )
        for call in ("torch.ones(2)", "torch.zeros(2)")
    ]
    rewrites, codes = [made for made, _ in pairs], pairs[0][1]
    assert [proof.status for proof in verifier.prove(rewrites, codes)] == ["verified"] * 2
    (alone,) = verifier.prove(rewrites[:1], codes)
    assert alone.status == "unverified"
    assert "another operand" in alone.reason
