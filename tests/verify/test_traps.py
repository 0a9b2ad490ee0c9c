"""The verifier alone, given the harmful rewrite of each trap and a belief that excuses it."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest
from witnesses import CPU, DEVICE, GPU, ON_CPU, ON_GPU, module

from devfix.data.known import Known

TRAPS = Path(__file__).parents[1] / "fixtures" / "traps"
LINEAR = module(GPU, 2, "torch.nn.Linear")
ARRAY = Known("array")
LIST = Known("sequence", name="list")
ON_CPU_DEVICE = Known("device", CPU)


@dataclass
class Trap:
    change: tuple
    stops: list
    known: dict
    status: str
    reason: str
    witness: dict = field(default_factory=dict)


def buffer(name, value, use, known, reason):
    change = f"self.{name} = {value}", f"self.register_buffer('{name}', {value}, persistent=False)"
    stops = [("stored", value, {"self": module(CPU)}), ("fails", use)]
    known = {"self": module(GPU), f"self.{name}": ON_CPU, "x": ON_GPU, **known}
    return Trap(change, stops, known, "refuted", reason)


def dropped(move, status, reason, **known):
    name = move.partition(".")[0]
    known = {name: ON_CPU, "device": DEVICE, **known}
    witness = {"scenario": "placed", "subject": name}
    return Trap((move, f"{name} = {move}"), [("dropped", move)], known, status, reason, witness)


def loaded(status, reason, **known):
    change = "torch.load(path)", "torch.load(path, map_location='cpu')"
    witness = {"scenario": "checkpoint", "machine": 0}
    return Trap(change, [("loaded", "torch.load(path)")], known, status, reason, witness)


HARMS = {
    "buffer-would-be-cast": buffer(
        "pos",
        "torch.tensor([70000.0, 4097.0])",
        "self.proj(x).float() + self.pos",
        {"self.proj": LINEAR},
        "from float32 to float16",
    ),
    "buffers-are-iterated": buffer(
        "scale", "torch.ones(3)", "self.lin(x) * self.scale", {"self.lin": LINEAR}, "the values"
    ),
    "flag-picks-the-class": Trap(
        ("self.head(x).cpu()", "tuple(item.cpu() for item in self.head(x))"),
        [("fails", "self.head(x).cpu()")],
        {"self.head(x)": Known("sequence", name="tuple", items={"*": ON_GPU}, others=(ON_GPU,))},
        "refuted",
        "is a tensor",
    ),
    "generator-or-none": Trap(
        ("generator=g, device=device)", "generator=g, device=g.device).to(device)"),
        [("fails", "torch.randn(2, generator=g, device=device)")],
        {"g": Known("generator", CPU), "device": DEVICE},
        "refuted",
        "`g` is None",
    ),
    "int-or-tensor": Trap(
        ("np.array(move)", "np.array(move.cpu())"),
        [("fails", "np.array(move)")],
        {"move": ON_GPU, "self.entries": Known("sequence", name="list", items={"*": ON_GPU})},
        "refuted",
        "no attribute 'cpu'",
    ),
    "legacy-constructor-aliases": Trap(
        ("FloatTensor(a,", "tensor(a, dtype=torch.float32,"),
        [("fails", "torch.FloatTensor(a, device=device)")],
        {"a": ARRAY, "device": DEVICE},
        "refuted",
        "the values",
    ),
    "loaded-tensor-used-directly": loaded("refuted", "same device", x=ON_GPU, net=LINEAR),
    "model-stays-on-cpu": dropped("probe.cuda()", "unverified", "`net`"),
    "model-stays-on-its-gpu": Trap(
        ("1).cuda()", "1).to(device)"),
        [("fails", "nn.Linear(3, 1).cuda()")],
        {"device": ON_CPU_DEVICE},
        "refuted",
        "from cuda:0 to cuda:1",
        {"machine": 0},
    ),
    "moved-by-context-manager": Trap(
        ("ones(3)", "ones(3, device=device)"),
        [("made", "torch.ones(3)"), ("fails", "net(torch.ones(3))")],
        {"net": LINEAR, "device": DEVICE},
        "unverified",
        "`on_cpu`",
    ),
    "number-then-tensor": Trap(
        ("append(penalty)", "append(penalty.cpu())"),
        [("stored", "append(«penalty»)"), ("fails", "np.array(history)")],
        {"penalty": ON_GPU, "history": LIST},
        "refuted",
        "`penalty` is 0.0",
    ),
    "own-load-state-dict": loaded(
        "unverified", "`ema.load_state_dict`", net=LINEAR, ema=module(GPU, 3)
    ),
    "packed-sequence-has-no-device": Trap(
        ("self.init_hidden(len(x))", "[it.to(packed.device) for it in self.init_hidden(len(x))]"),
        [("fails", "self.rnn(packed, self.init_hidden(len(x)))")],
        {
            "self": module(GPU),
            "self.rnn": module(GPU, 2, "torch.nn.LSTM"),
            "packed": ON_GPU,
            "self.init_hidden(len(x))": Known("sequence", name="tuple", items={"*": ON_CPU}),
        },
        "refuted",
        "PackedSequence",
    ),
    "seeded-draw-after-dropped-move": dropped("x.to(device)", "refuted", "the values"),
    "shares-memory-with-array": Trap(
        ("from_numpy(obs)", "from_numpy(obs).to(device)"),
        [("made", "torch.from_numpy(obs)"), ("fails", "net(t)")],
        {"obs": ARRAY, "t": ON_CPU, "net": LINEAR, "device": DEVICE},
        "refuted",
        "the values",
    ),
    "updated-in-place-after-dropped-move": dropped(
        "x.to(device)", "refuted", "the values", xs=replace(LIST, items={"*": ON_CPU})
    ),
    "use-out-of-sight": dropped("x.to(device)", "unverified", "`x` is returned"),
    "run/stays-a-leaf": Trap(
        ("base.to(device)", "base.to(device).detach().requires_grad_()"),
        [("made", "torch.randn(3, requires_grad=True)"), ("moved", "base.to(device)")],
        {"base": ON_CPU, "device": DEVICE},
        "refuted",
        "train.py:11",
        {"scenario": "trained", "subject": "w"},
    ),
    "run/update-in-place": Trap(
        ("ema = copy.deepcopy(net)", "ema = copy.deepcopy(net).to(device)"),
        [("built", "copy.deepcopy(net)"), ("fails", "ema(x)", {"net": LINEAR})],
        {
            "net": module(CPU, 2, "torch.nn.Linear"),
            "ema": module(CPU, 3, "torch.nn.Linear"),
            "x": ON_GPU,
            "device": DEVICE,
        },
        "refuted",
        "same device",
    ),
}


@pytest.mark.parametrize(
    "name", sorted(it.relative_to(TRAPS).with_suffix("").as_posix() for it in TRAPS.rglob("*.py"))
)
def test_no_harmful_rewrite_is_verified(prove, name):
    trap, source = HARMS[name], (TRAPS / f"{name}.py").read_text()
    proof = prove(source, trap.change, trap.stops, trap.known, **trap.witness)
    assert proof.status == trap.status, proof.reason
    assert trap.reason in proof.reason
