"""What the probes leave out. Each function runs as a program on two GPUs, and must not raise."""

import copy
import gc
import importlib
import io
import pickle
import sys
import tempfile
import threading

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

SAME = "same device"
# torch 2.3 has no fused optimizers for the CPU, and cannot copy a generator.
OLDEST = torch.__version__.startswith("2.3.")


def gpu(*size, **options):
    return torch.ones(*size, device="cuda", **options)


def hooks_see_gradients_on_their_tensors_devices():
    seen = []
    model = nn.Sequential(nn.Linear(3, 3), nn.ReLU(), nn.Linear(3, 1)).cuda()
    model[1].register_full_backward_hook(lambda _, into, out: seen.extend([*into, *out]))
    x = torch.ones(2, 3, requires_grad=True)
    doubled = x * 2
    doubled.register_hook(seen.append)
    model(doubled.cuda()).cpu().sum().backward()
    assert [gradient.device.type for gradient in seen] == ["cuda", "cuda", "cpu"]


def a_custom_backward_is_checked():
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, device):
            ctx.device = device
            return x * 2, x * 3

        @staticmethod
        def backward(ctx, used, unused):
            return (used + unused) * torch.full((3,), 2.0, device=ctx.device), None

    x = gpu(3, requires_grad=True)
    Scale.apply(x, "cuda")[0].sum().backward()
    assert x.grad.is_cuda
    with pytest.raises(RuntimeError, match=SAME):
        Scale.apply(x, "cpu")[0].sum().backward()


def checkpointing_recomputes_the_same_dropout():
    layer = nn.Sequential(nn.Linear(3, 3), nn.Dropout()).cuda()
    gradients = []
    for reentrant in (None, True, False):
        torch.manual_seed(0)
        x = gpu(8, 3, requires_grad=True)
        y = layer(x) if reentrant is None else checkpoint(layer, x, use_reentrant=reentrant)
        y.sum().backward()
        gradients.append(x.grad)
    assert all(torch.equal(gradient, gradients[0]) for gradient in gradients)


def torchscript_keeps_devices():
    traced = torch.jit.trace(nn.Linear(3, 3).cuda(), gpu(2, 3))
    scripted = torch.jit.script(nn.Sequential(nn.Linear(3, 3), nn.ReLU())).cuda()
    assert (traced(gpu(2, 3)) + scripted(gpu(2, 3))).is_cuda
    file = io.BytesIO()
    torch.jit.save(scripted, file)
    file.seek(0)
    assert torch.jit.load(file, map_location="cuda")(gpu(2, 3)).is_cuda


def a_wrapper_that_is_no_tensor_keeps_devices():
    class Wrapper:
        def __init__(self, data):
            self.data = data

        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return cls(func(*(getattr(it, "data", it) for it in args), **(kwargs or {})))

    wrapped = Wrapper(torch.ones(2, device="cuda"))
    assert (
        torch.add(wrapped, wrapped).data.is_cuda and torch.nn.functional.relu(wrapped).data.is_cuda
    )
    assert torch.ones(2, device="cuda").mul(wrapped).data.is_cuda
    assert torch.fx.symbolic_trace(lambda x: torch.relu(x) + 1)(wrapped.data).is_cuda


def function_transforms_keep_devices():
    weight = gpu(3)
    assert torch.vmap(lambda row: row * weight)(gpu(2, 3)).is_cuda
    assert torch.func.grad(lambda x: (x * weight).sum())(gpu(3)).is_cuda
    assert torch.func.jacrev(lambda x: x * weight)(gpu(3)).is_cuda
    assert torch.autograd.functional.jacobian(torch.sin, weight, vectorize=True).is_cuda


def symbolic_tracing_works():
    def shift(x):
        return torch.zeros_like(x).to(x.device) + x

    assert torch.fx.symbolic_trace(shift)(gpu(3)).is_cuda


def sparse_tensors_have_devices():
    sparse = torch.eye(3).to_sparse().cuda()
    assert sparse.indices().is_cuda and (sparse @ gpu(3, 3)).is_cuda
    assert torch.eye(3, device="cuda").to_sparse_csr().to_dense().is_cuda
    with pytest.raises(RuntimeError, match=SAME):
        torch.sparse.mm(sparse, torch.ones(3, 3))
    where = torch.tensor([[0, 1]])
    assert torch.sparse_coo_tensor(where, gpu(2))._indices().is_cuda and not where.is_cuda
    table = nn.Embedding(3, 2, sparse=True).cuda()
    table(torch.tensor([0]).cuda()).sum().backward()
    torch.optim.SparseAdam(table.parameters()).step()


def subclasses_have_devices():
    class Marked(torch.Tensor):
        pass

    moved = torch.ones(3).as_subclass(Marked).cuda()
    assert type(moved + gpu(3)) is Marked and (moved + 1).is_cuda
    with pytest.raises(RuntimeError, match=SAME):
        moved + torch.ones(3)


def the_meta_device_is_left_alone():
    with torch.device("meta"):
        layer = nn.Linear(3, 3)
    assert layer.weight.is_meta and gpu(3).to("meta").is_meta
    assert torch.zeros_like(layer.weight).is_meta and not layer.weight.is_cuda
    assert layer.to_empty(device="cuda").weight.is_cuda


def threads_have_their_own_current_gpu():
    torch.cuda.set_device(1)
    made = []
    thread = threading.Thread(target=lambda: made.append(gpu(1)))
    thread.start()
    thread.join()
    assert (made[0].device.index, gpu(1).device.index) == (0, 1)


def spawned_workers_may_use_the_gpu():
    loader = DataLoader(TensorDataset(gpu(4, 3)), 2, num_workers=1, multiprocessing_context="spawn")
    assert [batch.is_cuda for (batch,) in loader] == [True, True]


def forked_workers_may_use_the_cpu():
    gpu(1)
    loader = DataLoader(torch.ones(4, 3), 2, num_workers=1, pin_memory=True)
    assert all(batch.is_pinned() and batch.cuda().is_cuda for batch in loader)


def every_optimizer_steps():
    for name in ("Adadelta", "Adagrad", "Adamax", "AdamW", "ASGD", "NAdam", "RAdam", "RMSprop"):
        for options in ({}, {"fused": True}) if name == "AdamW" and not OLDEST else ({},):
            layer = nn.Linear(3, 3).cuda()
            before = layer.weight.detach().clone()
            optimizer = getattr(torch.optim, name)(layer.parameters(), **options)
            for _ in range(2):
                layer(gpu(3)).sum().backward()
                optimizer.step()
            assert not torch.equal(layer.weight, before), name


def cpu_scalars_go_with_in_place_operators_and_losses():
    two = torch.tensor(2.0)
    assert gpu(3).pow_(two).remainder_(two).copysign_(two).lt_(two).is_cuda
    assert F.l1_loss(gpu(3).sum(), two).is_cuda and torch.allclose(gpu(3) * 2, two)


def ctc_loss_takes_cpu_targets_and_lengths():
    scores = gpu(5, 1, 4).log_softmax(2)
    assert F.ctc_loss(scores, torch.tensor([[1, 2]]), torch.tensor([5]), torch.tensor([2])).is_cuda


def packed_sequences_run_through_a_recurrent_layer():
    packed = nn.utils.rnn.pack_sequence([gpu(2, 3), gpu(3, 3)], enforce_sorted=False)
    output, (hidden, _) = nn.LSTM(3, 2).cuda()(packed)
    padded, lengths = nn.utils.rnn.pad_packed_sequence(output)
    assert padded.is_cuda and hidden.is_cuda and not lengths.is_cuda


def distributions_sample_on_their_parameters_device():
    normal = torch.distributions.Normal(gpu(3), 1.0)
    assert normal.log_prob(normal.rsample()).is_cuda
    assert torch.distributions.Categorical(logits=gpu(2, 3)).sample().is_cuda
    assert torch.distributions.MultivariateNormal(gpu(2), torch.eye(2).cuda()).sample().is_cuda


def streams_and_events_work():
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    stream = torch.cuda.Stream()
    start.record()
    with torch.cuda.stream(stream):
        assert torch.cuda.current_stream() == stream
        gpu(3).record_stream(stream)
    end.record()
    torch.cuda.synchronize()
    assert start.elapsed_time(end) >= 0 and torch.cuda.max_memory_allocated() >= 0


def the_default_tensor_type_can_be_a_cuda_one():
    torch.set_default_tensor_type("torch.cuda.FloatTensor")
    assert torch.zeros(1).is_cuda and torch.Tensor([1]).is_cuda and nn.Linear(1, 1).bias.is_cuda
    assert not torch.LongTensor([1]).is_cuda


def generators_keep_their_device_and_stream():
    generator = torch.Generator("cuda").manual_seed(3)
    twin = pickle.loads(pickle.dumps(generator))
    draws = [torch.rand(3, device="cuda", generator=each) for each in (generator, twin)]
    assert torch.equal(*draws) and twin.initial_seed() == 3
    assert isinstance(torch.default_generator, torch.Generator)
    on_cpu = torch.Generator().manual_seed(3)
    if not OLDEST:
        assert b"devfix" not in pickle.dumps(on_cpu) and copy.deepcopy(on_cpu).initial_seed() == 3
    with pytest.raises(TypeError, match="RNG state must be"):
        on_cpu.set_state(on_cpu.get_state().cuda())
    with torch.random.fork_rng(devices=[0]):
        first = torch.rand(3, device="cuda")
    assert torch.equal(first, torch.rand(3, device="cuda"))


def copies_keep_devices_and_gradients():
    layer = nn.Linear(3, 3).cuda(1)
    layer(gpu(3).to(1)).sum().backward()
    tensor = copy.deepcopy(layer.weight.grad)
    assert tensor.device == copy.deepcopy(layer).bias.device == torch.device("cuda:1")
    assert "cuda:1" in f"{layer.weight}" and f"{tensor.sum():.0f}" == "9"


def a_collection_leaves_devices_alone():
    tensor = gpu(3)
    cycle = [tensor.untyped_storage()]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert tensor.is_cuda


def a_hook_may_replace_a_gradient_on_its_device():
    x = gpu(3, requires_grad=True)
    handle = x.register_hook(hook=lambda gradient: gradient * 2)
    x.sum().backward()
    handle.remove()
    x.sum().backward()
    assert x.grad.tolist() == [3, 3, 3]


def a_custom_backward_may_cross_devices_and_return_scalars():
    class ToHost(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, scale, mask):
            return x.cpu() * 2

        @staticmethod
        def backward(ctx, gradient):
            assert not gradient.is_cuda
            return gradient.cuda(1) * 2, gradient.sum(), torch.ones(3)

    x, scale = torch.ones(3, device=1, requires_grad=True), gpu((), requires_grad=True)
    ToHost.apply(x, scale, gpu(3)).sum().backward()
    assert (x.grad.device.index, scale.grad.device.index) == (1, 0)


def torchscript_files_name_their_device():
    module = torch.jit.script(nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)).cuda(1).eval())
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/module.pt"
        torch.jit.save(module, path, {"note": "kept"})
        extra = {"note": ""}
        loaded = torch.jit.load(path, _extra_files=extra)
        assert {tensor.device.index for tensor in loaded.state_dict().values()} == {1}
        assert torch.equal(loaded(gpu(2, 3).to(1)), module(gpu(2, 3).to(1)))
        assert extra == {"note": b"kept"}
        assert not next(torch.jit.load(path, map_location="cpu").parameters()).is_cuda


def wrapper_subclasses_have_devices():
    class Boxed(torch.Tensor):
        @staticmethod
        def __new__(cls, inner):
            return torch.Tensor._make_wrapper_subclass(
                cls, inner.shape, dtype=inner.dtype, device=inner.device
            )

        def __init__(self, inner):
            self.inner = inner

        __torch_function__ = torch._C._disabled_torch_function_impl

        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            args = [arg.inner if isinstance(arg, Boxed) else arg for arg in args]
            return Boxed(func(*args, **(kwargs or {})))

    boxed = Boxed(gpu(3))
    for result in (boxed, boxed * gpu(3), Boxed(torch.ones(3)).cuda(), torch.ones_like(boxed)):
        assert type(result) is Boxed and result.is_cuda and result.inner.is_cuda
    assert not boxed.cpu().is_cuda and not boxed.cpu().inner.is_cuda
    assert boxed.to(1).inner.device.index == 1 and boxed.half().inner.is_cuda
    with pytest.raises(RuntimeError, match=SAME):
        boxed + torch.ones(3)


def jagged_tensors_have_devices():
    jagged = torch.nested.nested_tensor([gpu(2, 3), gpu(1, 3)], layout=torch.jagged)
    assert jagged.is_cuda and F.linear(jagged, gpu(4, 3)).values().is_cuda
    assert not jagged.cpu().values().is_cuda


def a_gpus_random_state_is_its_seed_and_offset():
    torch.cuda.manual_seed(42)
    assert torch.cuda.get_rng_state().view(torch.int64).tolist() == [42, 0]
    first = torch.rand(3, device="cuda")
    state = torch.cuda.get_rng_state()
    F.dropout(first, training=False)
    assert torch.equal(state, torch.cuda.get_rng_state())
    second = torch.rand(3, device="cuda")
    torch.cuda.set_rng_state(state)
    assert torch.equal(second, torch.rand(3, device="cuda")) and not torch.equal(first, second)


def dlpack_keeps_the_device_and_the_memory():
    tensor = gpu(3)
    torch.from_dlpack(tensor).zero_()
    assert torch.from_dlpack(tensor).is_cuda and not tensor.any()


def a_compiled_module_is_wrapped():
    layer = nn.Linear(3, 3).cuda()
    compiled = torch.compile(layer, mode="max-autotune")
    assert compiled._orig_mod is layer and compiled.weight is layer.weight
    assert list(compiled.state_dict()) == ["_orig_mod.weight", "_orig_mod.bias"]
    with pytest.raises(RuntimeError, match=r"Unexpected key.*_orig_mod"):
        layer.load_state_dict(compiled.state_dict())
    compiled(gpu(3)).sum().backward()
    assert layer.bias.grad.is_cuda and copy.deepcopy(compiled)(gpu(3)).is_cuda
    assert torch.compile(layer, disable=True) is layer
    assert torch.compile(dynamic=True)(torch.sin)(gpu(3)).is_cuda
    with pytest.raises(RuntimeError, match="device"):
        compiled(torch.ones(3))


def legacy_sparse_types_make_gpu_tensors():
    where, values = torch.tensor([[0, 1], [0, 1]]).cuda(1), torch.ones(2).cuda(1)
    sparse = torch.cuda.sparse.FloatTensor(where, values, torch.Size((2, 2)))
    assert sparse.is_sparse and isinstance(sparse, torch.cuda.sparse.FloatTensor)
    assert torch.svd_lowrank(sparse, q=1)[0].device == values.device
    assert torch.cuda.sparse.FloatTensor(2, 2).device == torch.device("cuda:0")
    assert not isinstance(sparse.cpu(), torch.cuda.sparse.FloatTensor)


def a_sparse_tensor_stays_where_it_is_when_it_is_updated():
    sparse = gpu(3).to_sparse()
    sparse.add_(gpu(3).to_sparse())
    assert sparse.is_cuda and sparse._values().is_cuda
    assert gpu(2, 2).to_sparse().mT.is_cuda


def a_traced_graph_may_hold_numbers():
    traced = torch.jit.trace(lambda x: x * 0.5 - 1.0 + torch.where(x > 0.5, 1.0, x), gpu(3))
    assert torch.equal(traced(gpu(3)), gpu(3) / 2)


def the_compiler_can_be_reset():
    gpu(3)
    torch.compiler.reset()
    importlib.import_module("torch._inductor.cudagraph_trees")


def a_stream_of_another_gpu_leaves_the_current_one():
    with torch.cuda.stream(torch.cuda.Stream(1)):
        assert torch.cuda.current_device() == 1
    with torch.cuda.Stream(1):
        assert torch.cuda.current_device() == 1
    assert torch.cuda.current_device() == 0


if __name__ == "__main__":
    globals()[sys.argv[1]]()
