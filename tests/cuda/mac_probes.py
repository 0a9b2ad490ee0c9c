"""What a Mac does, by PyTorch's source: one probe a function. No Mac was used."""

import io
import os
import sys
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from devfix.cuda import emulate

DOUBLE = "Cannot convert a MPS Tensor to float64 dtype"
MISSING = "is not currently implemented for the MPS device"
NO_CUDA = "Torch not compiled with CUDA enabled"


def _ones(*shape):
    return torch.ones(shape, device="mps")


def _saved(value):
    file = io.BytesIO()
    torch.save(value, file)
    return io.BytesIO(file.getvalue())


def _ctc(device):
    scores = torch.randn(5, 1, 3, device=device, requires_grad=True).log_softmax(-1)
    return F.ctc_loss(scores, torch.ones(1, 2, dtype=torch.long, device=device), [5], [2])


def one_mps_device_and_no_cuda():
    assert torch.backends.mps.is_available() and torch.backends.mps.is_built()
    assert torch.cuda.device_count() == 0
    if hasattr(torch.mps, "device_count"):  # torch 2.3 has none
        assert torch.mps.device_count() == 1
    assert not torch.cuda.is_available() and torch.version.cuda is None
    x = torch.ones(2).to("mps") * 2
    assert (str(x.device), x.is_mps, x.is_cuda, x.is_cpu) == ("mps:0", True, False, False)
    assert repr(x) == "tensor([2., 2.], device='mps:0')"
    assert not x.cpu().is_mps and not hasattr(torch.mps, "set_device")


def other_machines_have_no_mps():
    emulate(1)
    assert not torch.backends.mps.is_available() and not torch.backends.mps.is_built()
    assert not torch.ones(1).cuda().is_mps


def the_accelerator_is_mps():
    if hasattr(torch, "accelerator"):
        assert torch.accelerator.is_available() and torch.accelerator.device_count() == 1
        assert torch.accelerator.current_accelerator().type == "mps"
        torch.accelerator.synchronize()
        assert torch.accelerator.current_stream().device.type == "mps"
        torch.Event().record()
    assert torch.ones(1).to(0).is_mps and nn.Linear(1, 1).to(0).weight.is_mps


def torch_mps_answers():
    torch.mps.synchronize()
    torch.mps.empty_cache()
    start, end = torch.mps.Event(enable_timing=True), torch.mps.Event(enable_timing=True)
    start.record()
    end.record()
    assert start.elapsed_time(end) >= 0 == torch.mps.current_allocated_memory()


def the_default_device_may_be_mps():
    with torch.device("mps"):
        assert nn.Linear(1, 1).weight.is_mps
    torch.set_default_device("mps")
    assert torch.arange(3).is_mps


def no_route_leads_to_float64():
    wide = torch.from_numpy(np.ones(2))
    for route in (
        lambda: wide.to("mps"),
        lambda: wide.to(_ones(1).device, non_blocking=True),
        lambda: torch.tensor(np.ones(2), device="mps"),
        lambda: torch.as_tensor(wide, device="mps"),
        lambda: torch.zeros(2, dtype=torch.float64, device="mps"),
        lambda: torch.zeros(2, dtype=torch.complex128, device="mps"),
        lambda: torch.zeros_like(wide, device="mps"),
        lambda: _ones(2).new_zeros(2, dtype=torch.double),
        lambda: _ones(2).double(),
        lambda: _ones(2).to(float),
        lambda: _ones(2).type(torch.float64),
        lambda: _ones(2).sum(dtype=torch.float64),
        lambda: torch.mul(_ones(2).sum(), wide.sum()),
        lambda: torch.float_power(_ones(2), 2),
        lambda: nn.Linear(1, 1).double().to("mps"),
        lambda: nn.Linear(1, 1).to("mps").double(),
        lambda: torch.load(_saved(wide), map_location="mps"),
    ):
        with pytest.raises(TypeError, match=DOUBLE):
            route()


def float64_may_be_narrowed_on_the_way():
    wide = torch.from_numpy(np.ones(2))
    for narrow in (
        wide.to("mps", torch.float32),
        wide.to(_ones(1)),
        wide.type_as(_ones(1)),
        torch.tensor(np.ones(2), dtype=torch.float32, device="mps"),
        _ones(2).copy_(wide),
        _ones(2) * wide.sum(),
        _ones(2).clamp(max=wide.sum().float()),
    ):
        assert (narrow.dtype, narrow.is_mps) == (torch.float32, True)
    assert _ones(2).cpu().double().dtype == torch.float64


def mixed_devices_fail_in_each_kernels_words():
    tokens = torch.zeros(1, dtype=torch.long)
    for call, message in (
        (lambda: nn.Embedding(2, 2).to("mps")(tokens), "Placeholder storage has not been alloc"),
        (lambda: torch.cat([_ones(2), torch.ones(2)]), "Passed CPU tensor to MPS op"),
        (lambda: nn.Conv2d(1, 1, 1).to("mps")(torch.ones(1, 1, 1, 1)), r"mps: input\(device='cpu'"),
        (lambda: nn.Linear(2, 2).to("mps")(torch.ones(1, 2)), "argument input is on cpu"),
        (lambda: nn.Linear(2, 2)(_ones(1, 2)), "argument weight is on cpu"),
        (lambda: _ones(2) + torch.ones(2), "two devices, mps:0 and cpu"),
    ):
        with pytest.raises(RuntimeError, match=message):
            call()
    with pytest.raises(TypeError, match="can't convert mps:0 device type tensor to numpy"):
        _ones(2).numpy()


def the_limits_of_cuda_do_not_hold():
    integers = torch.ones(2, 2, dtype=torch.long, device="mps")
    assert (integers @ integers).is_mps and torch.histogram(_ones(3), 2).hist.is_mps
    nn.LSTM(1, 1).to("mps").eval()(_ones(1, 1, 1))[0].sum().backward()


def a_missing_operator_raises():
    for call in (
        lambda: _ctc("mps"),
        lambda: torch.linalg.eig(_ones(2, 2)),
        lambda: torch.linalg.lstsq(_ones(2, 2), _ones(2, 2)),
        lambda: nn.AdaptiveAvgPool3d(2)(_ones(1, 1, 4, 4, 4)),
    ):
        with pytest.raises(NotImplementedError, match=MISSING):
            call()
    assert _ctc("cpu").is_cpu
    assert nn.AdaptiveAvgPool3d(1)(_ones(1, 1, 4, 4, 4)).is_mps  # this is a mean


def the_fallback_is_read_when_torch_loads():
    os.environ["PYTORCH_ENABLE_MPS_FALLBACK"] = "1"
    with pytest.raises(NotImplementedError, match=MISSING):
        _ctc("mps")
    emulate(1, mps=True)
    with pytest.warns(UserWarning, match="will fall back to run on the CPU"):
        assert _ctc("mps").is_mps
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        _ctc("mps").backward()


def svd_always_falls_back():
    with pytest.warns(UserWarning, match="linalg_svd.*will fall back to run on the CPU"):
        assert torch.linalg.svd(_ones(2, 2)).S.is_mps


def a_generator_must_be_of_its_device():
    with pytest.raises(RuntimeError, match="a 'mps' device type for generator but found 'cpu'"):
        torch.randn(2, device="mps", generator=torch.Generator())
    assert torch.randn(2, device="mps", generator=torch.Generator("mps")).is_mps


def mps_has_a_random_state_of_its_own():
    torch.manual_seed(1)
    state, first = torch.mps.get_rng_state(), torch.rand(3, device="mps")
    assert state.numel() == 44 and not torch.equal(first.cpu(), torch.rand(3))
    torch.manual_seed(1)
    assert torch.equal(first, torch.rand(3, device="mps"))
    torch.mps.set_rng_state(state)
    assert torch.equal(first, torch.rand(3, device="mps"))
    with pytest.raises(RuntimeError, match="RNG state is wrong size"):
        torch.mps.set_rng_state(torch.zeros(16, dtype=torch.uint8))


def a_loader_does_not_pin():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        [batch] = torch.utils.data.DataLoader([torch.ones(1)], pin_memory=True)
    assert not batch.is_pinned()
    assert torch.__version__ < "2.13" or "not supported on MPS now" in str(caught[0].message)


def autocast_for_mps_lowers():
    if torch.__version__ < "2.6":
        return
    layer = nn.Linear(2, 2).to("mps")
    with torch.autocast("mps"):
        assert layer(_ones(1, 2)).dtype == torch.float16
        assert F.mse_loss(layer(_ones(1, 2)), _ones(1, 2)).dtype == torch.float32
        assert nn.Linear(2, 2)(torch.ones(1, 2)).dtype == torch.float32
    with torch.autocast("mps", dtype=torch.bfloat16):
        assert layer(_ones(1, 2)).dtype == torch.bfloat16


def mixed_precision_for_cuda_turns_itself_off():
    with pytest.warns(UserWarning, match="CUDA is not available"), torch.autocast("cuda"):
        assert nn.Linear(2, 2).to("mps")(_ones(1, 2)).dtype == torch.float32
    with pytest.warns(UserWarning, match="CUDA is not available"):
        assert not torch.amp.GradScaler().is_enabled()


def a_scaler_for_mps_steps():
    if torch.__version__ < "2.13":
        return
    layer = nn.Linear(2, 1).to("mps")
    before = layer.weight.clone()
    optimizer, scaler = torch.optim.Adam(layer.parameters()), torch.amp.GradScaler("mps")
    scaler.scale(layer(_ones(1, 2)).sum()).backward()
    scaler.step(optimizer)
    scaler.update()
    assert layer.weight.grad.is_mps and not torch.equal(before, layer.weight)


def a_cuda_file_does_not_load():
    emulate(1)
    file = _saved(torch.ones(1).cuda())
    emulate(1, mps=True)
    with pytest.raises(RuntimeError, match="Attempting to deserialize object on a CUDA device"):
        torch.load(file)
    file.seek(0)
    assert torch.load(file, map_location="mps").is_mps


def an_mps_file_loads_only_on_a_mac():
    data = _saved(_ones(1)).getvalue()
    assert torch.load(io.BytesIO(data)).is_mps and b"mps:0" not in data
    for gpus in (0, 1):
        emulate(gpus)
        with pytest.raises(RuntimeError, match="Storage device not recognized: mps"):
            torch.load(io.BytesIO(data))
        assert torch.load(io.BytesIO(data), map_location="cpu").is_cpu


def cuda_is_not_compiled_in():
    for call in (
        lambda: _ones(1).cuda(),
        lambda: nn.Linear(1, 1).cuda(),
        lambda: torch.ones(1, device="cuda:0"),
        torch.cuda.synchronize,
        torch.cuda.mem_get_info,
        torch.cuda.current_stream,
        torch.cuda.get_device_name,
    ):
        with pytest.raises(AssertionError, match=NO_CUDA):
            call()
    with pytest.raises(AttributeError, match="no attribute '_cuda_setDevice'"):
        torch.cuda.set_device(0)
    with pytest.raises(RuntimeError, match="dummy base class Event"):
        torch.cuda.Event()
    torch.cuda.set_device(-1)
    torch.cuda.empty_cache()
    torch.cuda.manual_seed_all(0)
    assert torch.cuda.max_memory_allocated() == 0


def its_type_strings_name_no_type():
    x = _ones(1)
    assert x.type() == "torch.mps.FloatTensor"
    with pytest.raises(ValueError, match=r"invalid type: 'torch\.mps\.FloatTensor'"):
        torch.ones(1).type(x.type())
    assert x.type(torch.LongTensor).is_cpu and x.type(torch.long).is_mps
    assert not isinstance(x, (torch.FloatTensor, torch.cuda.FloatTensor))


def data_parallel_only_wraps():
    if torch.__version__ < "2.13":
        return
    wrapper = nn.DataParallel(nn.Linear(2, 1))
    assert wrapper(torch.ones(1, 2)).is_cpu
    with pytest.raises(RuntimeError, match="is on cpu"):
        wrapper.to("mps")(torch.ones(1, 2))


def a_fused_optimizer_steps():
    if torch.__version__ < "2.5":
        return
    layer = nn.Linear(2, 1).to("mps")
    optimizer = torch.optim.Adam(layer.parameters(), fused=True)
    layer(_ones(1, 2)).sum().backward()
    optimizer.step()
    assert optimizer.state[layer.weight]["exp_avg"].is_mps


if __name__ == "__main__":
    emulate(1, mps=True)
    globals()[sys.argv[1]]()
