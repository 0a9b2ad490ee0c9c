"""The calls that move a tensor, say where it is, or take it out of torch."""

from __future__ import annotations

from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..backends import CPU, CUDA, MPS, Backend
from ..faults import Fault
from ..machine import HOST, device_at, machine, name_of
from ..precision.half_faults import for_numpy
from ..tags import copy_at, is_wrapper, storage_of, tag, type_name
from .handlers import Args, Kwargs


def move(tensor: Tensor, place: int, **options: Any) -> Tensor:
    """`tensor.to(...)`, with the device already resolved."""
    source = storage_of(tensor)
    if source._place != place:
        with machine.sending_to(place) if is_wrapper(tensor) else nullcontext():
            copy = Tensor.to(tensor, HOST, **{**options, "copy": True})
        if place == CPU and options.get("non_blocking"):
            storage_of(copy)._pinned = True
        return note_move(tensor, copy, place)
    result = Tensor.to(tensor, HOST, **options)
    return result if result is tensor else tag(result, place, source._origin)


def note_move(source: Tensor, copy: Tensor, place: int) -> Tensor:
    """Put a fresh copy at `place`, and send its gradient back to where the source is."""
    home = storage_of(source)._place

    def send_back(gradients: tuple[Tensor | None, ...], _: Any) -> tuple[Tensor | None, ...]:
        with torch._C.DisableTorchFunction():
            return tuple(None if each is None else copy_at(each, home) for each in gradients)

    with torch._C.DisableTorchFunction():
        if copy.grad_fn is not None:
            copy.grad_fn.register_hook(send_back)
    return tag(copy, place, machine.observer and machine.observer.moved(source, place))


def to(func: Any, args: Args, kwargs: Kwargs) -> Any:
    tensor, *rest = args
    options = dict(kwargs)
    keyword = next((name for name in ("device", "tensor", "other") if name in options), None)
    target = options.pop(keyword) if keyword else None
    names = ["dtype", "non_blocking", "copy"]
    if rest and not isinstance(rest[0], (torch.dtype, type)):  # `float` is a dtype too
        target = rest.pop(0)
    if isinstance(target, Tensor):
        options["dtype"] = target.dtype
        names.remove("dtype")
        place = storage_of(target)._place if target.is_cpu else None
    elif target is None:
        place = storage_of(tensor)._place if tensor.is_cpu else None
    else:
        place = machine.place(target)
    if place is None:
        return func(*args, **kwargs)
    return move(tensor, place, **options, **dict(zip(names, rest, strict=False)))


def cuda(func: Any, args: Args, kwargs: Kwargs) -> Any:
    device = args[1] if len(args) > 1 else kwargs.get("device")
    if isinstance(device, (str, torch.device)) and torch.device(device).type != "cuda":
        raise RuntimeError("Invalid device, must be cuda device")
    place = machine.place("cuda" if device is None else device)
    assert place is not None
    return move(args[0], place, memory_format=kwargs.get("memory_format"))


def cpu(func: Any, args: Args, kwargs: Kwargs) -> Any:
    return move(args[0], CPU, **kwargs)


def type_as(func: Any, args: Args, kwargs: Kwargs) -> Any:
    return to(Tensor.to, (args[0], args[1] if len(args) > 1 else kwargs["other"]), {})


def type_(func: Any, args: Args, kwargs: Kwargs) -> Any:
    tensor = args[0]
    wanted = args[1] if len(args) > 1 else kwargs.get("dtype")
    if wanted is None:
        return type_name(tensor)
    if isinstance(wanted, torch.dtype):
        return to(Tensor.to, (tensor, wanted), {})
    name = wanted if isinstance(wanted, str) else f"{wanted.__module__}.{wanted.__name__}"
    if name == "torch.Tensor" and machine.cuda_by_default:
        name = f"torch.cuda.{torch.empty(0).type().removeprefix('torch.')}"
    if machine.is_mac and ".mps." in name:
        error = ValueError(f"invalid type: '{name}'")
        machine.fail(Fault("type", error, [tensor], place=0, operation="type"))
        return move(tensor, 0, dtype=func(torch.empty(0), name.replace(".mps", "")).dtype)
    dtype = func(torch.empty(0), name.replace(".cuda", "").replace(".sparse", "")).dtype
    here = storage_of(tensor)._place
    if ".cuda." not in name:
        return move(tensor, CPU, dtype=dtype)
    return move(tensor, machine.claim() if here == CPU or machine.is_mac else here, dtype=dtype)


def numpy(func: Any, args: Args, kwargs: Kwargs) -> Any:
    """`numpy` and `__array__`."""
    tensor = args[0]
    place = storage_of(tensor)._place
    if place == CPU:
        if machine.observer is not None:
            machine.observer.computed(func, [tensor])
        return func(for_numpy(tensor, func.__name__), *args[1:], **kwargs)
    if not kwargs.get("force"):
        error = TypeError(
            f"can't convert {name_of(place)} device type tensor to numpy. "
            "Use Tensor.cpu() to copy the tensor to host memory first."
        )
        machine.fail(Fault("numpy", error, [tensor], operation=func.__name__))
    return func(for_numpy(tensor, func.__name__).detach().clone(), *args[1:], **kwargs)


def pin_memory(func: Any, args: Args, kwargs: Kwargs) -> Any:
    tensor = args[0]
    if storage_of(tensor)._place != CPU:
        error = RuntimeError(
            f"cannot pin '{type_name(tensor)}' only dense CPU tensors can be pinned"
        )
        machine.fail(Fault("pinning", error, [tensor], operation="pin_memory"))
        return tensor
    if storage_of(tensor)._pinned or machine.claim_own() == CPU:
        return tensor
    pinned = tag(tensor.clone(), CPU, storage_of(tensor)._origin)
    storage_of(pinned)._pinned = True
    return pinned


def device(func: Any, args: Args, kwargs: Kwargs) -> Any:
    place = storage_of(args[0])._place
    return func(*args) if place == CPU else device_at(place)


def is_on(backend: Backend, func: Any, args: Args, kwargs: Kwargs) -> bool:
    return machine.backend is backend and storage_of(args[0])._place != CPU


def is_cpu(func: Any, args: Args, kwargs: Kwargs) -> Any:
    return storage_of(args[0])._place == CPU and func(*args)  # it may be on `meta`


def device_from_index(func: Any, args: Args, kwargs: Kwargs) -> Any:
    """`torch.device(0)` and `Module.to(0)`, which ask the build for its accelerator."""
    if len(args) >= 1 and type(args[0]) is int:
        args = (torch.device(machine.backend.name, args[0]), *args[1:])
    elif type(kwargs.get("device")) is int:
        kwargs = {**kwargs, "device": torch.device(machine.backend.name, kwargs["device"])}
    elif args and isinstance(args[0], Tensor) and storage_of(args[0])._place != CPU:
        args = (device_at(storage_of(args[0])._place), args[0].dtype, *args[1:])
    return func(*args, **kwargs)


def grad(func: Any, args: Args, kwargs: Kwargs) -> Any:
    """A gradient is where its leaf is, by whatever way it came."""
    gradient = func(*args)
    if gradient is not None:
        leaf = storage_of(args[0])
        if storage_of(gradient)._place != leaf._place:
            tag(gradient, leaf._place, leaf._origin)
    return gradient


def set_grad(func: Any, args: Args, kwargs: Kwargs) -> Any:
    leaf, gradient = args
    if isinstance(gradient, Tensor) and storage_of(gradient)._place != storage_of(leaf)._place:
        theirs, ours = (device_at(storage_of(tensor)._place) for tensor in (gradient, leaf))
        error = RuntimeError(
            f"attempting to assign a gradient with device type '{theirs.type}' to a tensor with "
            f"device type '{ours.type}'. Please ensure that the gradient and the tensor are on "
            "the same device"
        )
        machine.fail(Fault("combine", error, [gradient], leaf, operation="grad"))
        gradient = copy_at(gradient, storage_of(leaf)._place)
    return func(leaf, gradient)


def deepcopy(func: Any, args: Args, kwargs: Kwargs) -> Any:
    source = storage_of(args[0])
    return tag(func(*args, **kwargs), source._place, source._origin)


HANDLERS: dict[Any, Any] = {
    Tensor.to: to,
    Tensor.cuda: cuda,
    Tensor.cpu: cpu,
    Tensor.type: type_,
    Tensor.type_as: type_as,
    Tensor.numpy: numpy,
    Tensor.__array__: numpy,
    Tensor.pin_memory: pin_memory,
    Tensor.is_pinned: lambda func, args, kwargs: storage_of(args[0])._pinned,
    Tensor.get_device: lambda func, args, kwargs: storage_of(args[0])._place,
    Tensor.__deepcopy__: deepcopy,
    Tensor.device.__get__: device,
    Tensor.is_cuda.__get__: partial(is_on, CUDA),  # type: ignore[attr-defined]
    Tensor.is_mps.__get__: partial(is_on, MPS),  # type: ignore[attr-defined]
    Tensor.is_cpu.__get__: is_cpu,  # type: ignore[attr-defined]
    Tensor.grad.__get__: grad,  # type: ignore[union-attr]
    Tensor.grad.__set__: set_grad,  # type: ignore[union-attr]
    torch.device: device_from_index,
    torch._C._nn._parse_to: device_from_index,
}
