"""Correct programs that look like bugs, each beside the bug that it looks like."""

from textwrap import dedent

import pytest

import devfix

START = """\
import functools
import os
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

device = "cuda" if torch.cuda.is_available() else "cpu"
x = torch.ones(2, 4, device=device)
"""


def rules(*parts):
    found = devfix.check_text(START + "\n".join(map(dedent, parts))).findings
    return [each.rule for each in found]


# ---- A layer that borrows its weights

CELL = """
    gru = nn.GRU(4, 4, bias=False).to(device)
    cell = nn.GRUCell(4, 4, bias=False)
"""


@pytest.mark.parametrize(
    "borrowing",
    [
        "cell.weight_ih.data = gru.weight_ih_l0.data\ncell.weight_hh.data = gru.weight_hh_l0.data",
        "cell.weight_ih, cell.weight_hh = gru.weight_ih_l0, gru.weight_hh_l0",
        "for name in ('weight_ih', 'weight_hh'): setattr(cell, name, getattr(gru, name + '_l0'))",
        "for name, _ in cell.named_parameters(): setattr(cell, name, getattr(gru, name + '_l0'))",
        "for mine, theirs in zip(cell.parameters(), gru.parameters()): mine.data = theirs.data",
        "ih, hh = cell.weight_ih, cell.weight_hh\nih.data, hh.data = gru.all_weights[0]",
    ],
)
def test_a_cell_is_where_the_weights_are_that_it_is_given(borrowing):
    assert rules(CELL, borrowing, "cell(x)") == []


def test_attention_is_where_the_weights_are_that_it_is_given():
    program = """
        trained = nn.MultiheadAttention(4, 1, bias=False).to(device)
        twin = nn.MultiheadAttention(4, 1, bias=False)
        twin.in_proj_weight.data = trained.in_proj_weight.data
        twin.out_proj.weight.data = trained.out_proj.weight.data
        twin(x, x, x)
    """
    assert rules(program) == []


def test_a_layer_is_where_the_parts_are_that_it_is_given():
    program = """
        trained = nn.TransformerEncoderLayer(4, 1).to(device)
        twin = nn.TransformerEncoderLayer(4, 1)
        twin.self_attn, twin.norm1, twin.norm2 = trained.self_attn, trained.norm1, trained.norm2
        twin.linear1, twin.linear2 = trained.linear1, trained.linear2
        twin(x)
    """
    assert rules(program) == []


@pytest.mark.parametrize(
    "touching",
    [
        "print(cell.weight_ih.shape)",
        "nn.init.orthogonal_(cell.weight_hh)",
        "cell.weight_ih.data.copy_(gru.weight_ih_l0.data)",
        "cell.weight_ih.data = torch.zeros(12, 4)",
        "cell.weight_ih = nn.Parameter(torch.zeros(12, 4))",
        "cell.label = gru.mode",
    ],
)
def test_a_cell_that_keeps_its_weights_on_the_cpu_is_reported(touching):
    assert rules(CELL, touching, "cell(x)") == ["model-not-moved"]


# ---- A call that does not fit its function

PROFILE = """
    def profile(model, shape):
        return model.to(device), shape
"""


@pytest.mark.parametrize("call", ["profile((2, 4))", "profile((2, 4), x, x)"])
def test_nothing_is_blamed_on_a_function_whose_call_raises_first(call):
    assert rules(PROFILE, call) == []


@pytest.mark.parametrize("call", ["profile((2, 4), x)", "profile((2, 4), *os.environ)"])
def test_a_call_that_may_fit_is_followed(call):
    assert rules(PROFILE, call) == ["move-on-non-tensor"]


def test_a_decorator_may_supply_the_missing_arguments():
    program = """
        import click

        @click.command()
        @click.option("--size", default=4)
        def train(size):
            return x + torch.ones(4)

        train()
    """
    assert rules(program) == ["factory-on-cpu"]


# ---- Arguments that reach a function through another

SHIFT = """
    def shift(x, where="cpu"):
        return x + torch.ones(4).to(where)
"""


def test_a_checkpointed_function_gets_its_keywords():
    assert rules(SHIFT, "checkpoint(shift, x, where=device, use_reentrant=False)") == []


def test_a_checkpointed_function_with_no_keywords_has_its_defaults():
    assert rules(SHIFT, "checkpoint(shift, x, use_reentrant=False)") != []


@pytest.mark.parametrize(("given", "expected"), [("**options()", []), ("", ["factory-on-cpu"])])
def test_unknown_keywords_of_a_partial_function_may_name_a_device(given, expected):
    program = f"""
        from settings import options
        ones = functools.partial(torch.ones, 4)
        print(x + ones({given}))
    """
    assert rules(program) == expected


def test_an_argument_after_an_unknown_number_of_others_may_be_moved():
    program = """
        from zoo import pretrained

        def move_all(*models):
            for model in models:
                model.to(device)

        head = nn.Linear(4, 4)
        move_all(*pretrained(), *[head])
        head(x)
    """
    assert rules(program) == []


# ---- A default device that is chosen inside a `with` statement


@pytest.mark.parametrize(
    ("context", "statement", "expected"),
    [
        ("open('settings.json')", "torch.set_default_device(device)", []),
        ("torch.no_grad()", "torch.set_default_device(device)", []),
        ("torch.device(device)", "pass", ["factory-on-cpu"]),
        ("ExitStack() as stack", "stack.enter_context(torch.device(device))", ["factory-on-cpu"]),
    ],
)
def test_only_a_device_context_takes_the_default_back(context, statement, expected):
    program = f"""
        from contextlib import ExitStack

        def main():
            with {context}:
                {statement}
            print(x + torch.ones(4))

        main()
    """
    assert rules(program) == expected


# ---- A test on a string


@pytest.mark.parametrize(("start", "expected"), [(", 4", []), ("", ["factory-on-cpu"])])
def test_startswith_heeds_its_start(start, expected):
    program = f"""
        bias = torch.ones(4)
        if "run_fast".startswith("fast"{start}):
            bias = bias.to(device)
        print(x + bias)
    """
    assert rules(program) == expected


# ---- Callbacks that cannot be read

LEARNER = """
    from torch.utils.data import DataLoader, TensorDataset
    from plugins import load_callbacks

    class Learner:
        def __init__(self, model):
            self.model, self.callbacks = model, load_callbacks()
            for callback in self.callbacks:
                {introduce}

        def fire(self, event):
            for callback in self.callbacks:
                {notify}

        def fit(self, loader):
            for batch in loader:
                self.batch = batch
                self.fire("before_batch")
                self.model(self.batch[0])

    Learner(nn.Linear(4, 1).to(device)).fit(DataLoader(TensorDataset(torch.ones(8, 4))))
"""


@pytest.mark.parametrize("notify", ["getattr(callback, event)()", "callback.before_batch()"])
@pytest.mark.parametrize("introduce", ["callback.learner = self", "callback.attach(self)"])
def test_a_callback_that_has_the_trainer_may_move_its_batch(introduce, notify):
    assert rules(LEARNER.format(introduce=introduce, notify=notify)) == []


@pytest.mark.parametrize(
    ("introduce", "notify"),
    [("callback.reset()", "callback.before_batch()"), ("callback.learner = self", "print(event)")],
)
def test_a_batch_stays_unless_a_callback_has_the_trainer_and_is_called(introduce, notify):
    assert rules(LEARNER.format(introduce=introduce, notify=notify)) == ["input-not-moved"]


# ---- A program that hides the GPUs from itself


@pytest.mark.parametrize(("visible", "expected"), [("", []), ("0", ["factory-on-cpu"])])
def test_hidden_gpus_are_seen_after_another_empty_variable(visible, expected):
    program = f"""
        import os
        os.environ["HTTP_PROXY"] = ""
        os.environ["CUDA_VISIBLE_DEVICES"] = "{visible}"
    """
    found = devfix.check_text(dedent(program) + START + "print(x + torch.ones(4))").findings
    assert [each.rule for each in found] == expected


# ---- Globals that change


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        ("globals()['b'] = b.to(device)", []),
        ("for name in ['b']: globals()[name] = globals()[name].to(device)", []),
        ("globals().update(b=b.to(device))", []),
        ("globals().update({'rate': 1}, steps=2)", ["factory-on-cpu"]),
        ("for n in range(3): globals()[f'layer{n}'] = n", ["factory-on-cpu"]),
        ("globals()['c'] = b.to(device)", ["factory-on-cpu"]),
        ("print('b' in globals(), globals()['b'])", ["factory-on-cpu"]),
    ],
)
def test_a_write_through_globals(write, expected):
    assert rules("b = torch.ones(2, 4)", write, "print(x + b)") == expected


CALLBACK = """
    def answer(count):
        noise = torch.ones(count, 4)
        return model(noise.to(device))

    callbacks = [answer]
"""


def test_a_callback_may_run_before_its_global_gets_another_value():
    placed, left = "model = nn.Linear(4, 2).to(device)", "model = nn.Linear(4, 2)"
    assert rules(placed, CALLBACK, left) == []
    assert rules(CALLBACK, left, "model = model.eval()") == ["model-not-moved"]
    assert rules(placed, left, CALLBACK) == rules(CALLBACK, left) == ["model-not-moved"]


# ---- A trainer that insists on a GPU


@pytest.mark.parametrize(
    ("accelerator", "expected"),
    [
        ("'gpu'", []),
        ("'cuda'", []),
        ("'auto'", ["hardcoded-cuda"]),
        ("'gpu' if torch.cuda.is_available() else 'cpu'", ["hardcoded-cuda"]),
    ],
)
def test_a_trainer_that_needs_a_gpu_makes_the_program_gpu_only(accelerator, expected):
    text = f"import torch, lightning\nlightning.Trainer(accelerator={accelerator}).fit(model)\n"
    found = devfix.check_text(text + "print(torch.ones(2).to('cuda'))\n").findings
    assert [each.rule for each in found] == expected


# ---- One option, tested twice

CHOSEN = """
    import argparse
    options = argparse.ArgumentParser().parse_args()
    if "ctc" in options.kind:
        loss = nn.CTCLoss()
    else:
        loss = nn.MSELoss()
"""


@pytest.mark.parametrize(
    ("test", "is_bug"),
    [
        ("'ctc' in options.kind", False),
        ("not 'ctc' not in options.kind", False),
        ("'ctc' not in options.kind", True),
        ("'vae' in options.kind", True),
    ],
)
def test_a_substring_of_an_option_is_known_again(test, is_bug):
    assert bool(rules(CHOSEN, f"if {test}: loss(x, torch.ones(2, 4))")) == is_bug


def test_a_call_with_more_arguments_is_meant_for_another_loss():
    losses = "loss = nn.CTCLoss() if os.getenv('CTC') else nn.CrossEntropyLoss()"
    assert rules(losses, "loss(x, x, torch.tensor([4]), torch.tensor([2]))") == []
    assert rules(losses, "loss(x, torch.tensor([0, 1]))") != []


@pytest.mark.parametrize(("method", "count"), [("__getitem__", 0), ("rows", 1)])
def test_the_index_of_a_sample_is_a_number(method, count):
    text = f"""
        import torch
        class Digits:
            def __init__(self):
                self.images = torch.zeros(9, 4)
            def {method}(self, index):
                return self.images[index]
    """
    assert len(devfix.check_text(dedent(text), possible=True).findings) == count


@pytest.mark.parametrize(
    ("test", "is_bug"),
    [
        ("y.type() == 'torch.LongTensor'", False),
        ("isinstance(y, torch.LongTensor)", False),
        ("y.dtype == torch.long", True),
    ],
)
def test_a_legacy_type_tells_the_device(test, is_bug):
    assert bool(rules("y = x.long()", f"if {test}: y -= x.type(torch.LongTensor)")) == is_bug


NOISE = """
    import torch
    from torchvision import transforms
    class Noise:
        def __call__(self, tensor):
            return tensor + torch.randn(tensor.size())
    def main():
        device = "cuda" if torch.cuda.is_available() else "cpu"
        train(torch.nn.Linear(2, 2).to(device), {})
    from trainers import train
    main()
"""


@pytest.mark.parametrize(
    ("use", "grades"),
    [("transforms.Compose([transforms.ToTensor(), Noise()])", []), ("Noise()", ["warning"])],
)
def test_a_transform_gets_its_samples_on_the_cpu(use, grades, tmp_path):
    found = devfix.check_text(dedent(NOISE.format(use)), tmp_path / "main.py", possible=True)
    assert [it.severity for it in found.findings] == grades


# ---- A run that loads what it has saved

EPOCHS = """
    import shutil, sys
    net = nn.Linear(4, 2).to(device)
    for epoch in range(9):
        if {}:
            net.load_state_dict(torch.load(f"runs/{{sys.argv[1]}}-{{epoch - 3}}.pth"))
        torch.save(net.state_dict(), f"runs/{{sys.argv[1]}}-{{epoch}}.pth")
"""
COPIED = """
    import shutil
    net = nn.Linear(4, 2).to(device)
    torch.save(net.state_dict(), "last.pth")
    shutil.copyfile({!r}, "best.pth")
    net.load_state_dict(torch.load("best.pth"))
"""


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        (EPOCHS.format("float(net(x).sum()) > 1"), []),
        (EPOCHS.format("os.path.exists('runs')"), ["load-without-map-location"]),
        (COPIED.format("last.pth"), []),
        (COPIED.format("given.pth"), ["load-without-map-location"]),
    ],
    ids=["early stopping", "resuming", "a copy of its own", "a copy of another"],
)
def test_a_runs_own_checkpoint_is_of_its_own_machine(program, expected):
    assert rules(program) == expected


@pytest.mark.parametrize(
    ("opening", "expected"),
    [
        ("from torch2trt import torch2trt", []),
        ("import cupy.linalg", []),
        ("try:\n    import cupy\nexcept ImportError:\n    pass", ["hardcoded-cuda"]),
    ],
)
def test_a_program_that_imports_a_gpu_package_is_gpu_only(opening, expected):
    assert rules(opening, "print(x + torch.ones(4).cuda())") == expected


def test_a_fallback_for_a_mac_names_nothing_that_is_bound_later():
    text = "import torch\ndevice = 'cuda'\nx = torch.ones(3).to(device)\n"
    text += "if torch.backends.mps.is_available():\n    y = torch.ones(3).to('mps')\n"
    fixed, _ = devfix.fix_text(text, verify=False)
    assert fixed.splitlines()[1].endswith('"mps" if torch.backends.mps.is_available() else "cpu"')
