"""Names, factories, layers and optimizers."""

import inspect
import io

import numpy
import torch
from checking import (
    IS_DESCRIBED,
    IS_OLD,
    attempt,
    check,
    find,
    is_on_gpu,
    present,
    raises,
    spellings,
)
from torch import nn

from devfix.libraries import numpy as numpy_library
from devfix.libraries import pytorch, pytorch_operations
from devfix.libraries.effects import NeedsCpu

TABLES = {
    name: table
    for name, table in (vars(pytorch) | vars(pytorch_operations)).items()
    if name.isupper() and isinstance(table, (dict, frozenset))
}
# Backends that a plug-in names when it is imported.
PLUG_IN_DEVICES = {"npu", "mlu", "musa"}
FACTORY_ARGUMENTS = {
    "full": ((2, 3), 1.0),
    "randint": (5, (2, 3)),
    "normal": (0.0, 1.0, (2, 3)),
    **dict.fromkeys(["zeros", "ones", "empty", "rand", "randn"], (2, 3)),
    **dict.fromkeys(["range", "tril_indices", "triu_indices"], (2, 3)),
    **dict.fromkeys(["tensor", "as_tensor", "asarray"], ([[1.0]],)),
    **dict.fromkeys(["linspace", "logspace"], (0, 1, 3)),
}
TRANSFORMERS = {
    "Transformer": lambda: nn.Transformer(2, 2, 1, 1, 2),
    "TransformerEncoder": lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(2, 2), 1),
    "TransformerDecoder": lambda: nn.TransformerDecoder(nn.TransformerDecoderLayer(2, 2), 1),
}


def make(name, **kwargs):
    return find(name)(*FACTORY_ARGUMENTS.get(name.removeprefix("torch."), (4,)), **kwargs)


def build(name):
    """A layer, with 2 for each size."""
    if special := TRANSFORMERS.get(name.removeprefix(pytorch.NN)):
        return special()
    layers = (attempt(find(name), *sizes) for sizes in ([], [2], [2, 2], [2, 2, 2], [1, (2, 2)]))
    return next(layer for layer in layers if isinstance(layer, nn.Module))


@check
def dotted_names_exist():
    for title, table in {**TABLES, "NumPy": numpy_library.EFFECTS}.items():
        for name in table:
            if name.startswith(("torch.", "numpy.")) and "*" not in name:
                yield (title, name), IS_OLD or find(name) is not None


@check
def an_alias_is_the_same_object():
    for alias, name in pytorch.ALIASES.items():
        found, meant = find(alias), find(name)
        if inspect.ismodule(found):
            yield alias, found.__name__.startswith(f"{meant.__name__}.")
        else:
            yield alias, found is meant or issubclass(found, meant)


@check
def device_types_parse():
    for name in pytorch.MISSPELT_DEVICES.values():
        yield name, not raises(torch.device, name)
    if not IS_DESCRIBED:
        return
    for name in pytorch.DEVICE_TYPES - PLUG_IN_DEVICES:
        yield name, not raises(torch.device, name)
    listed = str(attempt(torch.device, "gpu")).partition("one of ")[2].partition(" device type")[0]
    for name in listed.split(", "):
        yield f"{name} is missing", name in pytorch.DEVICE_TYPES


@check
def factories_take_a_device_and_give_their_rank():
    for name, rank in pytorch.FACTORIES.items():
        yield name, make(name).is_cpu and is_on_gpu(attempt(make, name, device="cuda"))
        yield f"rank of {name}", make(name).dim() == (rank if isinstance(rank, int) else 2)


@check
def the_random_factories_are_those_that_draw():
    for name in {*pytorch.FACTORIES, *pytorch.RANDOM_FACTORIES}:
        state = torch.get_rng_state()
        make(name)
        yield name, state.equal(torch.get_rng_state()) != (name in pytorch.RANDOM_FACTORIES)


@check
def like_factories_and_new_methods_follow_their_source():
    source = torch.ones(2, device="cuda")
    for name in pytorch.LIKE_FACTORIES:
        rest = [3] * (name in ("torch.full_like", "torch.randint_like"))
        yield name, find(name)(source, *rest).is_cuda
    for name in pytorch.NEW_METHODS:
        yield name, getattr(source, name)([2], *[1.0] * (name == "new_full")).is_cuda


@check
def legacy_types_and_casts_give_their_dtype():
    for name, dtype in pytorch.LEGACY_TYPES.items():
        constructor = getattr(torch, name)
        yield name, constructor([1]).dtype == getattr(torch, dtype) and constructor([1]).is_cpu
        yield f"{name} refuses a GPU", raises(constructor, [1], device="cuda")
    for name, dtype in pytorch.CAST_METHODS.items():
        cast = getattr(torch.ones(1, device="cuda"), name)()
        yield name, cast.dtype == getattr(torch, dtype) and cast.is_cuda
    for name in pytorch.DTYPES:
        yield name, isinstance(find(name), torch.dtype)


@check
def methods_belong_to_the_types_that_they_stand_for():
    for name in pytorch.TENSOR_ONLY_METHODS:
        # `ndarray.view` takes a dtype, and is as good as unused.
        elsewhere = hasattr(nn.Module, name) or (hasattr(numpy.ndarray, name) and name != "view")
        yield name, hasattr(torch.Tensor, name) and not elsewhere
    for name in pytorch.MODULE_ONLY_METHODS:
        yield name, hasattr(nn.Module, name) and not hasattr(torch.Tensor, name)
    for name in pytorch.MOVE_HOOKS | pytorch.SELF_METHODS:
        yield name, hasattr(nn.Module, name)
    for name in pytorch.SELF_METHODS:
        layer = nn.Linear(2, 2)
        yield f"{name} gives self", getattr(layer, name)() is layer and layer.weight.is_cpu
    for name in (
        *pytorch.TENSOR_LIKE_METHODS,
        *pytorch.SHARED_METHODS,
        *pytorch_operations.FILLING,
        *pytorch.MOVE_METHODS,
        *pytorch.TENSOR_ATTRIBUTES,
        *pytorch.PLAIN_ATTRIBUTES,
    ):
        yield name, hasattr(torch.Tensor, name)
    for name in pytorch.NUMBER_METHODS:
        yield name, isinstance(getattr(torch.ones(1), name)(), (int, float))


@check
def cpu_arguments_are_where_the_table_says():
    for name, (position, parameter) in pytorch.CPU_ARGUMENTS.items():
        yield name, list(inspect.signature(find(name)).parameters)[position] == parameter


@check
def numpy_refuses_gpu_tensors():
    def refuses(name, value):
        calls = ([value], [[value]], [value, value], [value, 50], [io.BytesIO(), value])
        return any("to numpy" in str(attempt(find(name), *arguments)) for arguments in calls)

    tensor = torch.ones(2, 2, device="cuda")
    for name, effect in numpy_library.EFFECTS.items():
        if name.startswith("numpy.") and isinstance(effect, NeedsCpu):
            yield name, refuses(name, [tensor, tensor] if effect.lists_only else tensor)


@check
def layers_have_weights_or_none():
    for name in present(pytorch.WEIGHTED_LAYERS):
        layer = build(name)
        yield name, bool(list(layer.parameters()))
        has_attribute = torch.is_tensor(getattr(layer, "weight", None))
        yield f"{name}.weight", has_attribute != (name in pytorch.LAYERS_WITHOUT_WEIGHT_ATTRIBUTE)
    for name in (*pytorch.PLAIN_LAYERS, *pytorch.LOSS_LAYERS):
        yield name, not build(name).state_dict()


@check
def pair_layers_give_tuples():
    for name in pytorch.RECURRENT_LAYERS | pytorch.PAIR_LAYERS:
        inputs = [torch.ones(3, 2, device="cuda")] * (3 if "Attention" in name else 1)
        result = build(name).cuda()(*inputs)
        yield name, isinstance(result, tuple) if name in pytorch.PAIR_LAYERS else is_on_gpu(result)


@check
def a_loss_layer_calls_its_function():
    for name, function in pytorch.LOSS_LAYERS.items():
        calls = f"F.{function}(" in inspect.getsource(find(name).forward)
        is_loss = pytorch_operations.MIXING[function].result == "loss"
        yield name, calls and is_loss and bool(spellings(function))


@check
def optimizers_make_state_when_the_table_says():
    def has_state(optimizer):
        return any(torch.is_tensor(it) for each in optimizer.state.values() for it in each.values())

    for name in present(pytorch.OPTIMIZERS):
        layer = nn.Embedding(2, 2, sparse="Sparse" in name)
        optimizer = find(name)(layer.parameters())
        yield f"{name} built", has_state(optimizer) == (name in pytorch.STATE_AT_CONSTRUCTION)
        layer(torch.tensor([0])).sum().backward()
        optimizer.step(lambda: 0.0)
        yield f"{name} stepped", has_state(optimizer) != (name in pytorch.STATE_ONLY_WITH_MOMENTUM)
