"""Operations on tensors, as functions and as methods, by the tables in `pytorch_operations`."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix.analysis.devices.device_expressions import device_number
from devfix.analysis.devices.factories import check_generator, new_method
from devfix.analysis.devices.iteration import lower_rank
from devfix.analysis.devices.meetings import (
    dimensions,
    meet,
    require_cpu,
    used_as_tensor,
    whereabouts,
)
from devfix.analysis.devices.moves import destination, move_tensor, retype
from devfix.analysis.devices.operands import (
    combine,
    is_evident_tensor,
    operands_of,
    takes_cpu_scalar,
    tensors_of,
    write_by_index,
)
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import on_cpu, pin, unknown_call
from devfix.analysis.devices.values import ARRAY, SHAPE, TENSOR_LIKE, At, Opaque, Tensor, Weight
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
    is_number_or_constant,
)
from devfix.libraries import pytorch
from devfix.libraries import pytorch_operations as tables
from devfix.libraries.pytorch import SOME


def operate(run: Run, name: str, call: Call) -> Value | None:
    """The result of torch's operation `name`; None for one that the analysis does not know."""
    in_place = name.endswith("_") and not name.endswith("__")
    plain = name.removesuffix("_")
    if "out" in call.keywords or (call.spread and plain != "meshgrid"):
        return None
    if plain in tables.EXTREMES and is_evident_tensor(call.value(1, "other")):
        plain = "maximum"
    elif plain in tables.EXTREMES and len(call.arguments) > 1:
        second = call.arguments[1].value
        if not is_number_or_constant(second):
            return None  # a dimension or another tensor
    if plain == "where" and len(call.arguments) == 1 and not call.keywords:
        plain = "unbind"
    operation = tables.MIXING.get(plain)
    if operation is None:
        return _single(run, plain, call)
    if plain in tables.INDEXED_WRITES:
        return _put(run, operation, call)
    if operation.result == "first":
        return _beside_first(run, plain, call, in_place)
    return _mix(run, plain, call, in_place)


def _mix(run: Run, name: str, call: Call, in_place: bool) -> Value:
    kind = tables.MIXING[name].result
    operands = operands_of(run, name, call)
    weights = [o for o in operands if kind == "loss" and o.parameter.name in pytorch.LOSS_WEIGHTS]
    operands = [each for each in operands if each not in weights]
    joint = combine(run, call.node, operands, in_place)
    at = getattr(joint, "at", None)
    ranks = {getattr(each.argument.value, "rank", None) for each in operands}
    if kind == "bool":
        return UNKNOWN
    if kind in ("tuple", "grids"):
        rank = None if kind == "tuple" and on_cpu(at) else SOME
        return run.sequence("tuple", [Tensor(at, rank)], False)
    if kind == "broadcast":
        return Tensor(at, getattr(joint, "rank", None))
    if kind == "loss":
        loss = Tensor(at, None if "reduction" in call.keywords else 0)
        for weight in weights if operands else ():
            pair = Argument(loss, operands[0].argument.node), weight.argument
            meet(run, call.node, pair, "weight", not takes_cpu_scalar(weight, operands))
        return loss
    # Scalars that are put together gain a dimension; one that is only indexed does not.
    stays_scalar = ranks == {0} and not any(each.parameter.is_list for each in operands)
    if kind == "any" or stays_scalar or (kind == "follows" and not all(ranks)):
        return Tensor(at, None if on_cpu(at) else SOME)
    if name in ("cat", "stack") and len(ranks) == 1 and (known := ranks.pop()) and known != SOME:
        return Tensor(at, known + (name == "stack"))
    return Tensor(at, SOME)


def _beside_first(run: Run, name: str, call: Call, in_place: bool) -> Value | None:
    """An operation on one tensor, whose other arguments are far more often numbers than tensors."""
    result = _single(run, name, call)
    operands = []
    for each in operands_of(run, name, call):
        if is_evident_tensor(each.argument.value):
            operands.append(each)
        else:
            pin(run, getattr(each.argument.value, "at", None))
    if isinstance(result, Tensor) and len(operands) > 1:
        result.at = getattr(combine(run, call.node, operands, in_place), "at", None)
    return result


def _put(run: Run, operation: tables.Operation, call: Call) -> Value | None:
    target, values = (call.get(each.position, each.name) for each in operation.parameters)
    if target is None or values is None or not isinstance(target.value, TENSOR_LIKE):
        return None
    write_by_index(run, call.node, target, values)
    return Tensor(whereabouts(target.value), target.value.rank)


def _single(run: Run, name: str, call: Call) -> Value | None:
    """An operation whose result is where its first argument is."""
    source = call.value(0, "input")
    at = whereabouts(source) if isinstance(source, TENSOR_LIKE) else None
    rank = source.rank if isinstance(source, TENSOR_LIKE) else None
    result: Value
    if name in tables.SAME_RANK:
        result = Tensor(
            at, rank, getattr(source, "dtype", None) if name in ("clone", "detach") else None
        )
    elif name in tables.RESHAPING:
        result = Tensor(at, _reshaped_rank(name, rank, call))
    elif name in tables.REDUCTIONS:
        result = Tensor(at, _reduced_rank(name, at, rank, call))
    elif name in tables.EXTREMES:
        result = Tensor(at, _reduced_rank(name, at, rank, call))
        if call.get(1, "dim"):
            result = run.sequence("tuple", (result, result))
    elif name in tables.SPLITTING:
        part = Tensor(at, lower_rank(rank) if name == "unbind" and on_cpu(at) else SOME)
        result = run.sequence("tuple", [part], False)
    elif name in ("nonzero", "unique", "argwhere") and not call.keywords:
        result = Tensor(at, SOME if name == "unique" else 2)
    elif name in tables.ANY_RANK:
        result = Tensor(at, None if on_cpu(at) or len(call.arguments) < 2 else SOME)
    else:
        return None
    used_as_tensor(source or UNKNOWN, surely=_is_function(run, call))
    check_generator(run, name, call, at)
    if name in tables.CPU_POSITIONS:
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
        for output, seed in zip(tensors_of(run, [outputs]), tensors_of(run, [seeds]), strict=False):
            meet(run, call.node, (output, seed))
    inputs = call.value(1, "inputs")
    at = whereabouts(inputs) if isinstance(inputs, TENSOR_LIKE) else None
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
    if name in ("dim", "ndimension"):
        return dimensions(tensor)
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
    if name in tables.FILLING:
        return _fill(run, tensor, method, call)
    if name == "pin_memory":
        pin(run, tensor.at)
    receiver = Argument(tensor, method.node)
    arguments = [receiver, *call.arguments]
    if name == "where" and call.arguments:
        arguments[:2] = call.arguments[0], receiver
    spread = call.spread and name not in tables.RESHAPING and name not in tables.SAME_RANK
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
