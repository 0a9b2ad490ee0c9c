"""Mixed precision. Each function runs as a program on two GPUs, and must not raise."""

import sys

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

HALF, BFLOAT, FLOAT = torch.float16, torch.bfloat16, torch.float32


def gpu(*size, **options):
    return torch.ones(*size, device="cuda", **options)


def autocast_acts_only_on_its_own_device():
    layer = nn.Linear(3, 3).cuda()
    with torch.autocast("cuda", dtype=BFLOAT):
        output = layer(gpu(2, 3))
        assert output.dtype == BFLOAT and output.is_cuda
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == FLOAT
        with torch.autocast("cuda", enabled=False):
            assert layer(gpu(2, 3)).dtype == FLOAT
    output.sum().backward()
    assert layer.weight.grad.dtype == FLOAT and layer.weight.grad.is_cuda
    with torch.autocast("cpu"):
        assert layer(gpu(2, 3)).dtype == FLOAT


def each_policy_gives_its_dtype():
    half, full = gpu(3, dtype=HALF), gpu(3)
    with torch.autocast("cuda"):
        assert torch.einsum("i,i", full, full).dtype == HALF
        assert (half**2).dtype == half.exp().dtype == half.norm().dtype == FLOAT
        assert half.sum(dtype=HALF).dtype == half.mean().dtype == HALF
        assert torch.addcmul(half, half, half).dtype == HALF
        assert torch.dot(half, full).dtype == FLOAT
        assert (gpu(2, 2).double() @ gpu(2, 2).double()).dtype == torch.float64
        assert gpu(3, dtype=torch.long).sum().dtype == torch.long
        assert gpu(2, 2).addmm_(gpu(2, 2), gpu(2, 2)).dtype == FLOAT


def the_layers_inside_a_call_are_cast():
    x = gpu(2, 4, 8)
    with torch.autocast("cuda"):
        assert nn.MultiheadAttention(8, 2).cuda()(x, x, x)[0].dtype == HALF
        assert nn.TransformerEncoderLayer(8, 2, 8).cuda()(x).dtype == FLOAT
        assert F.cross_entropy(gpu(2, 3, dtype=HALF), gpu(2, dtype=torch.long)).dtype == FLOAT
        stack = nn.Sequential(nn.Conv1d(4, 4, 3), nn.BatchNorm1d(4), nn.MaxPool1d(2)).cuda()
        assert stack(x).dtype == HALF
        assert torch.jit.trace(nn.Linear(8, 2).cuda(), x, check_trace=False)(x).dtype == HALF


def recurrent_layers_run_in_float16():
    layer = nn.LSTM(3, 2).cuda()
    with torch.autocast("cuda"):
        output, (hidden, cell) = layer(gpu(4, 1, 3))
    assert output.dtype == hidden.dtype == cell.dtype == HALF
    output.float().sum().backward()
    assert layer.weight_ih_l0.grad.dtype == FLOAT


def operands_are_still_checked_under_autocast():
    with torch.autocast("cuda"):
        assert (gpu(3, dtype=HALF) ** torch.tensor(2.0)).is_cuda
        with pytest.raises(RuntimeError, match="same device"):
            nn.Linear(3, 3).cuda()(torch.ones(2, 3))


def half_precision_rounds_and_overflows():
    with torch.autocast("cuda"):
        assert (gpu(1, 1) * 2049 @ gpu(1, 1)).item() == 2048
        assert (gpu(1, 2) * 300 @ (gpu(2, 1) * 300)).isinf().all()


def checkpointing_recomputes_under_autocast():
    layer = nn.Linear(3, 3).cuda()
    for reentrant in (True, False):
        with torch.autocast("cuda"):
            output = checkpoint(layer, gpu(3, requires_grad=True), use_reentrant=reentrant)
        output.float().sum().backward()
    assert layer.bias.grad.tolist() == [2, 2, 2]


def a_scaler_skips_the_step_that_overflows():
    layer = nn.Linear(1, 1).cuda()
    optimizer, scaler = torch.optim.SGD(layer.parameters(), 0.1), torch.cuda.amp.GradScaler()
    stepped = []
    for _ in range(2):
        before = layer.bias.item()
        optimizer.zero_grad()
        with torch.autocast("cuda"):
            loss = layer(gpu(1)).sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        stepped.append(layer.bias.item() != before)
    # 65536 is more than float16 holds, and half of it is not.
    assert (stepped, scaler.get_scale()) == ([False, True], 32768)


def a_scaler_refuses_weights_in_half_precision():
    for dtype, kind, message in (
        (HALF, ValueError, "Attempting to unscale FP16 gradients"),
        (BFLOAT, RuntimeError, "not implemented for 'BFloat16'"),
    ):
        layer = nn.Linear(1, 1).to("cuda", dtype)
        scaler = torch.cuda.amp.GradScaler()
        scaler.scale(layer(gpu(1, dtype=dtype)).sum()).backward()
        with pytest.raises(kind, match=message):
            scaler.step(torch.optim.SGD(layer.parameters(), 0.1))


def half_kernels_that_only_cuda_has_work():
    x = gpu(1, 1, 2, 2, 2, dtype=HALF, requires_grad=True)
    pooled = F.avg_pool3d(x, 2)
    pooled.sum().backward()
    assert pooled.dtype == x.grad.dtype == HALF and pooled.is_cuda and pooled.item() == 1


def half_kernels_that_cuda_lacks_fail():
    with pytest.raises(RuntimeError, match="not implemented for 'Half'"):
        torch.linalg.eigh(torch.eye(2, device="cuda", dtype=HALF))
    with pytest.raises(RuntimeError, match="sizes are powers of two"):
        torch.fft.rfft(gpu(6, dtype=HALF))
    assert torch.fft.irfft(torch.fft.rfft(gpu(8, dtype=HALF))).dtype == HALF


def a_dtype_that_neither_side_takes_is_the_programs_error():
    with pytest.raises(RuntimeError, match="not implemented for 'Long'") as raised:
        gpu(3, dtype=torch.long).softmax(0)
    assert "emulated" not in str(raised.value)


def integer_products_are_refused_however_they_are_written():
    square = gpu(2, 2, dtype=torch.long)
    for product in (torch.mm, F.linear, lambda a, b: torch.einsum("ij,jk", a, b)):
        with torch.inference_mode(), pytest.raises(RuntimeError, match="implemented for 'Long'"):
            product(square, square)
    assert torch.einsum("ij,ij->ij", square, square).is_cuda
    assert (square.cpu() @ square.cpu()).sum() == 8


if __name__ == "__main__":
    globals()[sys.argv[1]]()
