"""Operations on tensors, as functions and as methods, by the tables in `pytorch`."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix.analysis.devices.devices import device_number
from devfix.analysis.devices.factories import check_generator, new_method
from devfix.analysis.devices.iteration import lower_rank
from devfix.analysis.devices.meetings import (
    elementwise,
    meet,
    require_cpu,
    used_as_tensor,
    whereabouts,
)
from devfix.analysis.devices.moves import destination, move_tensor, retype
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import on_cpu, pin, unknown_call
from devfix.analysis.devices.values import ARRAY, SHAPE, At, Opaque, Tensor, Weight
from devfix.analysis.python.interpreter import LIBRARY, METHODS
from devfix.analysis.python.names import bind
from devfix.analysis.python.values import (
    NONE,
    NUMBER,
    UNKNOWN,
    Argument,
    Call,
    Const,
    Method,
    Ref,
    Seq,
    Value,
    is_none,
)
from devfix.facts import Meeting
from devfix.libraries import pytorch
from devfix.libraries.pytorch import SOME

_TENSORS = (Tensor, Weight, Opaque)


def operate(run: Run, name: str, call: Call) -> Value | None:
    """The result of torch's operation `name`; None for one that the analysis does not know."""
    in_place = name.endswith("_") and not name.endswith("__")
    plain = name.removesuffix("_")
    if "out" in call.keywords or (call.spread and plain != "meshgrid"):
        return None
    if plain in pytorch.EXTREMES and _is_other_tensor(call.get(1, "other")):
        plain = "maximum"
    elif plain in pytorch.EXTREMES and len(call.arguments) > 1:
        second = call.arguments[1].value
        if second is not NUMBER and not isinstance(second, Const):
            return None  # a dimension or another tensor
    if plain == "where" and len(call.arguments) == 1 and not call.keywords:
        plain = "unbind"
    if plain == "einsum":
        return _together(run, plain, call, _flat(run, call.arguments[1:]), "combine")
    signature = pytorch.ELEMENTWISE.get(plain) or pytorch.EXACT.get(plain)
    if signature is None:
        return _single(run, plain, call)
    operands: list[Argument] = []
    weights: list[Argument] = []
    for position, parameter in enumerate(signature):
        argument = call.get(position, parameter.lstrip("?")) if parameter != "_" else None
        if argument is not None and not is_none(argument.value):
            if not parameter.startswith("?"):
                used_as_tensor(argument.value, surely=parameter != "tensors")
            is_weight = plain in pytorch.LOSS_FUNCTIONS and parameter in pytorch.LOSS_WEIGHTS
            (weights if is_weight else operands).append(argument)
    if signature == ("tensors",):
        operands = _flat(run, operands)
    result = _together(run, plain, call, operands, "update" if in_place else "combine")
    for weight in weights if operands else ():
        meet(
            run,
            call.node,
            (Argument(result, operands[0].node), weight),
            "weight",
            plain in pytorch.EXACT,
        )
    return UNKNOWN if plain in pytorch.PREDICATES else result


def _is_other_tensor(argument: Argument | None) -> bool:
    value = argument and argument.value
    return isinstance(value, (Tensor, Weight)) or (
        isinstance(value, Opaque) and bool(value.tensor_level())
    )


def _flat(run: Run, arguments: list[Argument]) -> list[Argument]:
    """The tensors of a list argument, each with its expression if the list is written out."""
    flat = []
    for argument in arguments:
        if not isinstance(argument.value, Seq):
            flat.append(argument)
            continue
        held = argument.value.items.members
        written = getattr(argument.node, "elts", ())
        aligned = argument.value.items.exact and len(written) == len(held)
        flat.extend(map(run.offer, held, written if aligned else [argument.node] * len(held)))
    for argument in flat:
        used_as_tensor(argument.value)
    return flat


def _together(
    run: Run, name: str, call: Call, operands: list[Argument], meeting: Meeting
) -> Tensor:
    exact = name not in pytorch.ELEMENTWISE
    result = elementwise(run, call.node, operands, meeting, exact)
    at, rank = getattr(result, "at", None), getattr(result, "rank", None)
    if name in pytorch.LOSS_FUNCTIONS:
        return Tensor(at, None if "reduction" in call.keywords else 0)
    if name in pytorch.SHRINKING or name == "einsum":
        return Tensor(at, None if on_cpu(at) else SOME)
    ranks = {getattr(argument.value, "rank", None) for argument in operands}
    if name in ("cat", "stack") and len(ranks) == 1 and (known := ranks.pop()) and known != SOME:
        return Tensor(at, known + (name == "stack"))
    return Tensor(at, SOME if exact else rank)


def _single(run: Run, name: str, call: Call) -> Value | None:
    """An operation whose result is where its first argument is."""
    source = call.value(0, "input")
    if name == "meshgrid":
        operands = _flat(run, [*call.arguments, *(Argument(item, None) for item in call.extra)])
        return run.sequence(
            "tuple", [Tensor(meet(run, call.node, operands, exact=True), SOME)], False
        )
    at = whereabouts(source) if isinstance(source, _TENSORS) else None
    rank = source.rank if isinstance(source, _TENSORS) else None
    result: Value
    if name in pytorch.SAME_RANK:
        result = Tensor(
            at, rank, getattr(source, "dtype", None) if name in ("clone", "detach") else None
        )
    elif name in pytorch.RESHAPING:
        result = Tensor(at, _reshaped_rank(name, rank, call))
    elif name in pytorch.REDUCTIONS:
        result = Tensor(at, _reduced_rank(name, at, rank, call))
    elif name in pytorch.EXTREMES:
        result = Tensor(at, _reduced_rank(name, at, rank, call))
        if call.get(1, "dim"):
            result = run.sequence("tuple", (result, result))
    elif name in pytorch.SPLITTING:
        part = Tensor(at, lower_rank(rank) if name == "unbind" and on_cpu(at) else SOME)
        result = run.sequence("tuple", [part], False)
    elif name in ("nonzero", "unique", "argwhere") and not call.keywords:
        result = Tensor(at, SOME)
    elif name in pytorch.ANY_RANK:
        result = Tensor(at, None if on_cpu(at) or len(call.arguments) < 2 else SOME)
    else:
        return None
    used_as_tensor(source or UNKNOWN, surely=_is_function(run, call))
    check_generator(run, name, call, at)
    if name == "repeat_interleave":
        for argument in call.arguments[1:2]:
            pin(run, getattr(argument.value, "at", None))
    return result


def _is_function(run: Run, call: Call) -> bool:
    """`torch.sum(x)` takes only a tensor, while `x.sum()` may be an array's."""
    return isinstance(call.node, ast.Call) and isinstance(run.seen(call.node.func), Ref)


def _reshaped_rank(name: str, rank: int | None, call: Call) -> int | None:
    if name == "unsqueeze" and rank is not None and rank != SOME:
        return rank + 1
    sizes = [argument.value for argument in call.arguments[1:]]
    if len(sizes) == 1 and isinstance(sizes[0], Seq) and sizes[0].items.exact:
        sizes = list(sizes[0].items.members)
    elif len(sizes) < 2:
        return SOME
    return len(sizes) if name in ("view", "reshape", "expand", "repeat") else SOME


def _reduced_rank(name: str, at: At | None, rank: int | None, call: Call) -> int | None:
    dim = call.value(None if name == "norm" else 1, "dim") or call.value(None, "axis")
    if dim is None:
        return 0 if len(call.arguments) < 3 and "keepdim" not in call.keywords else None
    keep = call.value(2, "keepdim")
    if isinstance(keep, Const) and keep.value:
        return rank
    if not isinstance(dim, Const) or keep is not None:
        return None
    # A batch keeps a dimension; a CPU tensor has to be sure of it before it can clash.
    keeps_one = dim.value not in (0, -1) or (dim.value == -1 and not on_cpu(at))
    return lower_rank(rank) if rank != SOME and rank else SOME if keeps_one else None


@LIBRARY.on("torch.autograd.grad")
def _gradient(run: Run, name: str, call: Call) -> Value:
    outputs, seeds = call.get(0, "outputs"), call.get(2, "grad_outputs")
    if outputs is not None and seeds is not None and not is_none(seeds.value):
        for output, seed in zip(_flat(run, [outputs]), _flat(run, [seeds]), strict=False):
            meet(run, call.node, (output, seed))
    inputs = call.value(1, "inputs")
    at = whereabouts(inputs) if isinstance(inputs, _TENSORS) else None
    return run.sequence("tuple", [Tensor(None if on_cpu(at) else at)], False)


@METHODS.on(Tensor, Weight)
def _method(run: Run, tensor: Tensor | Weight, method: Method, call: Call) -> Value:
    # A parameter comes back as itself from whatever does not change it.
    is_parameter = isinstance(tensor, Weight) and tensor.parent is None
    if method.name in pytorch.MOVE_METHODS:
        moved = move_tensor(run, tensor, destination(run, method.name, call), call)
        return tensor if is_parameter and on_cpu(moved.at) and on_cpu(tensor.at) else moved
    if is_parameter and method.name in ("float", "contiguous", "type"):
        return tensor
    result = tensor_method(run, tensor, method, call)
    if result is None:
        run.escape(Tensor(whereabouts(tensor)))
        return unknown_call(run, call)
    return result


def tensor_method(
    run: Run, tensor: Tensor | Weight | Opaque, method: Method, call: Call
) -> Value | None:
    name = method.name
    if name == "size":
        return NUMBER if call.arguments or call.keywords else SHAPE
    if name == "get_device":
        return device_number(run, tensor.at, call.node)
    if name in pytorch.NUMBER_METHODS:
        return NUMBER
    if name in pytorch.CAST_METHODS:
        return Tensor(whereabouts(tensor), tensor.rank, pytorch.CAST_METHODS[name])
    if name in pytorch.NEW_METHODS:
        return new_method(run, tensor, name, call)
    if name in ("type", "type_as"):
        return retype(run, tensor, name, call)
    if name == "numpy":
        if "force" not in call.keywords:
            require_cpu(run, call.node, Argument(tensor, method.node), tensor, "numpy()", "numpy")
        return ARRAY
    if name == "tolist":
        return run.sequence("list", [UNKNOWN], False) if tensor.rank not in (0, None) else UNKNOWN
    if name == "backward":
        if gradient := call.get(0, "gradient"):
            meet(run, call.node, (Argument(tensor, method.node), gradient))
        return NONE
    if name in pytorch.FILLING:
        return _fill(run, tensor, method, call)
    if name == "pin_memory":
        pin(run, tensor.at)
    receiver = Argument(tensor, method.node)
    arguments = [receiver, *call.arguments]
    if name == "where" and call.arguments:
        arguments[:2] = call.arguments[0], receiver
    spread = call.spread and name not in pytorch.RESHAPING and name not in pytorch.SAME_RANK
    if call.spread and not spread:
        arguments = [receiver]
    return operate(run, name, Call(call.node, arguments, call.keywords, spread))


def _fill(run: Run, tensor: Tensor | Weight | Opaque, method: Method, call: Call) -> Value:
    check_generator(run, method.name, call, tensor.at)
    if method.name == "share_memory_" or "generator" in call.keywords:
        pin(run, tensor.at)
    if method.name != "requires_grad_" or not isinstance(tensor, Tensor) or tensor.copied:
        return tensor
    wanted = call.value(0, "requires_grad")
    leaf = replace(tensor, trainable=wanted is None or getattr(wanted, "value", None) is True)
    if name := getattr(method.node, "id", None):
        bind(run, name, leaf)
    return leaf
