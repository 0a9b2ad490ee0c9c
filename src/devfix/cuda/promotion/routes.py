"""Every route by which a test makes a tensor, or hands one on, and what promotion does there."""

from __future__ import annotations

import functools
import os
import sys
from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torch.testing._comparison import TensorLikePair

from ..backends import CPU
from ..dispatch import factories, function_mode
from ..dispatch.handlers import Args, Handler, Kwargs, operands_in
from ..patches import legacy_types
from ..tags import storage_of, tensors_in
from ..trace.describing import is_a
from ..trace.hooks import after
from ..trace.records import Origin
from .arguments import arguments_of
from .fairness import ASKED, CONVERTS, PASSES_ON_NONE, Fairness
from .moving import Mover
from .roles import TEST, Roles
from .settings import place_named
from .visits import BY_OTHERS, BY_TEST, Visits

_MOVES = (Tensor.to, Tensor.cpu, Tensor.type)
# For a test these do what they would on the CPU, down to sharing memory and naming no device.
_LEAVING = (Tensor.numpy, Tensor.__array__, Tensor.__repr__, Tensor.__format__)
_MAKING = (factories.factory, factories.create_beside, factories.convert)
# Their result belongs with a tensor of the library's, and not to the test.
_COPYING = (Tensor.__deepcopy__, Tensor.grad.__get__)  # type: ignore[union-attr]
_DEVICES_KEPT = 256


class _Routes:
    def __init__(self, visits: Visits, mover: Mover, fairness: Fairness) -> None:
        self.visits, self.mover, self.fairness = visits, mover, fairness
        # The latest answers to `.device` of CPU tensors, each with that tensor's origin.
        self._devices: OrderedDict[int, tuple[torch.device, Origin | None]] = OrderedDict()

    def around(self, func: Any, handler: Handler) -> Handler:
        look, for_test, makes = self.visits.look, self._for_test, handler in _MAKING
        if func == Tensor.device.__get__:
            handler = functools.partial(self._device, handler)
        elif func in (*_MOVES, Tensor.cuda, Tensor.type_as) or makes:
            handler = functools.partial(self._place, handler)

        def promoting(func: Any, args: Args, kwargs: Kwargs) -> Any:
            if look(3) is BY_TEST:
                return for_test(handler, makes, func, args, kwargs)
            return handler(func, args, kwargs)

        def leaving(func: Any, args: Args, kwargs: Kwargs) -> Any:
            if look(3) in (BY_TEST, BY_OTHERS):
                return func(*args, **kwargs)
            return handler(func, args, kwargs)

        return leaving if func in _LEAVING else promoting

    def _for_test(
        self, handler: Handler, makes: bool, func: Any, args: Args, kwargs: Kwargs
    ) -> Any:
        if self.mover.state.retagging:
            return handler(func, args, kwargs)
        given = operands_in(args, kwargs)
        if func in _MOVES and not _names_a_gpu([*args[1:], *kwargs.values()]):
            result = func(*args, **kwargs)  # to the test, the GPU is its CPU
            if is_a(result, Tensor) and storage_of(result) is not storage_of(args[0]):
                self.mover.promote(result)
            return result
        result = handler(func, args, kwargs)
        for tensor in (result,) if isinstance(result, Tensor) else tensors_in([result]):
            place = storage_of(tensor)._place
            if place != CPU:
                self.mover.used_gpu = True
                self.fairness.test_chose_gpus |= place != self.mover.target
            elif _is_the_tests(tensor, func, makes, given):
                self.mover.promote(tensor)
        return result

    def _device(self, handler: Handler, func: Any, args: Args, kwargs: Kwargs) -> Any:
        device, storage = handler(func, args, kwargs), storage_of(args[0])
        if storage._place == CPU:
            self._devices[id(device)] = device, storage._origin
            if len(self._devices) > _DEVICES_KEPT:
                self._devices.popitem(last=False)
        return device

    def _place(self, handler: Handler, func: Any, args: Args, kwargs: Kwargs) -> Any:
        """A tensor that is on the CPU because another is counts as a part of that one's bug."""
        wanted = [*args[1:], *kwargs.values()]
        if self.mover.state.retagging and func in (Tensor.to, Tensor.cuda):
            if func is Tensor.cuda or _names_a_gpu(wanted):
                self.mover.promote(args[0])
            return handler(func, args, kwargs)
        result = handler(func, args, kwargs)
        if not isinstance(result, Tensor):
            return result
        if (storage := storage_of(result))._place != CPU:
            self.mover.used_gpu = True
            return result
        if args and isinstance(args[0], Tensor) and storage_of(args[0]) is storage:
            return result
        leaders = [self._devices[id(it)][1] for it in wanted if id(it) in self._devices]
        if handler is factories.create_beside and kwargs.get("device") is None:
            leaders += [storage_of(it)._origin for it in tensors_in(args[:1])]
        elif func in (Tensor.to, Tensor.type_as):
            leaders += [storage_of(it)._origin for it in tensors_in(wanted)]
        if leaders:
            storage._origin = leaders[0]
        elif storage._origin is not None:
            storage._origin.call.notes[ASKED] = "device" in kwargs or func is Tensor.to
            storage._origin.call.notes[PASSES_ON_NONE] = kwargs.get("device", "") is None
            if func is torch.as_tensor and args:
                storage._origin.call.notes[CONVERTS] = self._was_passed(args[0])
        return result

    def _was_passed(self, value: Any) -> bool:
        entries = (entry for entry, _ in self.visits.running())
        return any(value is it for entry in entries for it in arguments_of(entry).values())


def _names_a_gpu(values: list[Any]) -> bool:
    return any(
        storage_of(it)._place != CPU
        if isinstance(it, Tensor)
        else place_named(it) not in (None, CPU) or type(it) is int or ".cuda." in str(it)
        for it in values
    )


def _is_the_tests(tensor: Tensor, func: Any, is_made: bool, given: list[Tensor]) -> bool:
    """Of a CPU result. Beside a GPU operand it is there by design, as a packed sequence's sizes."""
    if func in _COPYING or any(storage_of(it) is storage_of(tensor) for it in given):
        return False
    return is_made or all(storage_of(it)._place == CPU for it in given)


def install(visits: Visits, mover: Mover, fairness: Fairness, roles: Roles) -> None:
    function_mode.surround(_Routes(visits, mover, fairness).around)

    def promote_result(result: Any, *arguments: Any) -> None:
        if isinstance(result, Tensor) and visits.look() is BY_TEST:
            mover.promote(result)

    for name in ("from_numpy", "frombuffer", "from_dlpack", "range"):
        after(torch, name)(promote_result)
    after(torch._utils, "_rebuild_tensor")(promote_result)
    after(legacy_types.TensorType, "__call__")(promote_result)

    @after(Tensor, "__init__")
    def promote_constructed(_: None, tensor: Tensor, *arguments: Any) -> None:
        if type(tensor) is Tensor and not any(isinstance(it, Tensor) for it in arguments[:1]):
            promote_result(tensor)

    _promote_at_calls(mover, roles)
    _compare_values_only()
    if hasattr(os, "register_at_fork"):  # a loader's worker cannot use a GPU
        os.register_at_fork(after_in_child=mover.stop)


def _promote_at_calls(mover: Mover, roles: Roles) -> None:
    call = nn.Module.__call__

    @functools.wraps(call)
    def __call__(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if roles[sys._getframe(1).f_code.co_filename] == TEST:
            with torch._C.DisableTorchFunction():
                mover.promote_all([module, *args, *kwargs.values()], lambda value: False)
        return call(module, *args, **kwargs)

    nn.Module.__call__ = __call__  # type: ignore[method-assign]


def _compare_values_only() -> None:
    """`assert_close` would end a test at the first result that the library leaves on the CPU."""

    @after(TensorLikePair, "__init__")
    def ignore_devices(_: None, pair: TensorLikePair, *arguments: Any) -> None:
        pair.check_device = False
