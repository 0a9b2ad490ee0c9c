import pytest

from devfix.run.comparing import compare
from devfix.run.launching import Outcome


def printing(*lines):
    return Outcome(0, [{"event": "printed", "text": line, "draws": {}} for line in lines])


def stepping(*sizes):
    step = {"event": "stepped", "process": "main", "draws": {}}
    return Outcome(0, [{**step, "step": n, "sums": [[s, s]]} for n, s in enumerate(sizes, 1)])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("tensor([1.], grad_fn=<A0>)", "tensor([1.], device='cuda:0', grad_fn=<ToCopyBackward0>)"),
        (
            "device(type='cpu') torch.FloatTensor",
            "device(type='cuda', index=1) torch.cuda.FloatTensor",
        ),
        ("Using GPU 3", "Using CPU"),
        ("2025-01-01 10:00:01,5 epoch 1, 3.1s, 9it/s", "2025-01-02 9:00:02,7 epoch 1, 12s, 2it/s"),
        ("{'batch_time': 0.25}", "{'batch_time': 0.75}"),
        ("loss 0.1234", "loss 0.1235"),
        ("loss nan", "loss nan"),
    ],
)
def test_what_is_no_result_may_differ(old, new):
    assert not compare(printing(old), printing(new)).differences


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("loss 0.1234", "loss 0.1237"),
        ("accuracy 0.5", "accuracy 0.6"),
        ("loss 1.0e-05", "loss 2.0e-05"),
        ("loss 0.5", "loss nan"),
        ("100000 right", "100001 right"),
        ("cuda 0.25", "cuda 0.75"),
        ("3 steps", "4 steps"),
        ("cat", "dog"),
        ("True", "False"),
        ("[1, 2]", "[1, 2, 3]"),
    ],
)
def test_a_result_may_not(old, new):
    assert compare(printing(old), printing(new)).differences


def test_a_run_that_crashed_is_compared_as_far_as_it_went():
    crashed = Outcome(1, [*printing("1").events, {"event": "crash"}])
    assert not compare(crashed, printing("1", "2")).differences
    assert compare(crashed, printing("2", "2")).differences


def test_rounding_that_grows_is_told_from_a_sudden_change():
    meant = stepping(1.0, 1.0, 1.0)
    grown = compare(meant, stepping(1.0, 1.000001, 1.0001))
    assert not grown.differences and "rounding" in grown.gap
    assert compare(meant, stepping(1.0, 1.0, 1.0001)).differences
    assert compare(meant, stepping(1.0, 1.000001, 1.5)).differences
    assert compare(meant, stepping(1.0, 1.0)).differences
