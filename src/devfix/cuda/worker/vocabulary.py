"""All that a snippet may name, taken from the installed torch. The rest becomes a stand-in."""

from __future__ import annotations

import math
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch

# Operators and methods that reach files, raw memory, other processes, or code named by a string.
_WITHHELD = """
    from_file frombuffer storage untyped_storage storage_type set_ data_ptr share_memory
    share_memory_ as_subclass apply_ map_ map2_ compile format format_map tofile dump dumps
    ctypes setflags setfield getfield
"""
_TORCH = """
    Tensor FloatTensor DoubleTensor HalfTensor BFloat16Tensor LongTensor IntTensor ShortTensor
    ByteTensor CharTensor BoolTensor Generator Size device dtype finfo iinfo pi inf nan e newaxis
    is_tensor get_default_dtype get_default_device get_rng_state set_rng_state manual_seed
    random.get_rng_state random.set_rng_state autograd.Variable autograd.grad autocast
    cuda.is_available cuda.device_count cuda.current_device cuda.set_device cuda.synchronize
    cuda.get_rng_state cuda.set_rng_state cuda.get_rng_state_all cuda.set_rng_state_all
    cuda.FloatTensor cuda.DoubleTensor cuda.HalfTensor cuda.LongTensor cuda.IntTensor
    cuda.ByteTensor cuda.BoolTensor backends.mps.is_available mps.is_available xpu.is_available
    nn.parallel.DataParallel nn.parallel.DistributedDataParallel nn.parameter.Parameter
    nn.utils.rnn.pack_padded_sequence nn.utils.rnn.pad_packed_sequence nn.utils.rnn.pad_sequence
"""
_NUMPY = """
    array asarray asanyarray ascontiguousarray arange linspace zeros ones full eye zeros_like
    ones_like concatenate stack vstack hstack append mean average sum prod std var median
    percentile quantile min max amin amax argmin argmax argsort sort cumsum cumprod clip round
    abs all any where nonzero unique reshape transpose squeeze expand_dims repeat tile dot outer
    allclose isclose array_equal diff histogram corrcoef nanmean pi inf nan newaxis ndarray
    float16 float32 float64 int8 int16 int32 int64 uint8 bool_ linalg.norm
"""
# Fields of torch's layers, optimizers, devices and results, which their classes do not list.
_FIELDS = """
    weight bias module training in_features out_features in_channels out_channels kernel_size
    hidden_size input_size num_layers bidirectional batch_first embedding_dim num_embeddings
    num_features weight_ih_l0 weight_hh_l0 running_mean running_var device_ids param_groups state
    step eps tiny batch_sizes sample rsample log_prob manual_seed get_state set_state _orig_mod
"""


def vocabulary() -> dict[str, list[str]]:
    tensor, module = _public(torch.Tensor), _public(torch.nn.Module)
    classes = [list, dict, str, int, float, torch.device, torch.dtype, torch.optim.Optimizer]
    names = {f"torch.{name}" for name in _TORCH.split()}
    operators = [*_public(torch._C._VariableFunctions), *torch.functional.__all__]
    names.update(f"torch.{name}" for name in operators if hasattr(torch, name))
    constants = (torch.dtype, torch.memory_format, torch.layout)
    names.update(f"torch.{name}" for name, it in vars(torch).items() if type(it) in constants)
    for space in ("nn", "nn.functional", "nn.init", "linalg", "fft", "special", "optim"):
        names.update(_members(import_module(f"torch.{space}")))
    names.update(_members(torch.distributions))
    names.update(_members(math))
    names.update(("collections.OrderedDict", "copy.deepcopy"))
    if find_spec("numpy"):
        import numpy

        classes.append(numpy.ndarray)
        names.update(f"numpy.{name}" for name in _NUMPY.split())
        names.update(f"numpy.{name}" for name, it in vars(numpy).items() if type(it) is numpy.ufunc)
    withheld = set(_WITHHELD.split())
    attributes = tensor | module | set(_FIELDS.split()) | _public(*classes)
    private = {name for owner in (*classes, torch.Tensor, torch.nn.Module()) for name in dir(owner)}
    return {
        "names": sorted(name for name in names if name.rpartition(".")[2] not in withheld),
        "attributes": sorted(attributes - withheld),
        "tensor": sorted(tensor - withheld),
        "module": sorted(module - withheld),
        "withheld": sorted(withheld | (private - attributes)),
    }


def _public(*owners: object) -> set[str]:
    return {name for owner in owners for name in dir(owner) if not name.startswith("_")}


def _members(space: ModuleType) -> Iterator[str]:
    """The functions, classes and constants of a module, less what it imports from elsewhere."""
    package = space.__name__.partition(".")[0]
    for name in _public(space):
        member = getattr(space, name)
        origin = getattr(member, "__module__", None) or ""
        own = origin.startswith(package) and not origin.startswith(("torch._jit", "torch.over"))
        if isinstance(member, float) or (callable(member) and own):
            yield f"{space.__name__}.{name}"
