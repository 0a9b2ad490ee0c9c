"""Dispatch modes, which see each ATen operator. They are slow, so they are on only where needed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, _pop_torch_dispatch_stack, _push_on_torch_dispatch_stack
from torch.utils._python_dispatch import TorchDispatchMode

from .. import placement
from ..backends import CPU, SAME_DEVICE
from ..faults import Fault, FaultKind
from ..machine import HOST, machine, name_of
from ..tags import UNTAGGABLE, storage_of, tag_results, tensors_in, type_name
from ..versions import RELEASE
from . import missing_kernels

_COMPOSITE = DispatchKey.CompositeImplicitAutograd
_WANTS_A_TENSOR = "Expected a value of type 'Tensor'"


class Mode(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Hands each ATen operator beneath a call to `operator`."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operator would import the compiler, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        rule = _rule(func)
        if rule.composite:  # these arrive whole only under `inference_mode`
            return self.run(func._op_dk, _COMPOSITE, *args, **(kwargs or {}))
        with torch._C.DisableTorchFunction():
            return self.operator(rule.name, func, args, kwargs or {})

    def operator(self, name: str, func: Any, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        _push_on_torch_dispatch_stack(self)
        try:
            return function(*args, **kwargs)
        finally:
            _pop_torch_dispatch_stack(None)


class Following(Mode):
    """Carries places through code that Python does not see: backward nodes and TorchScript.

    Such code mixes tagged tensors with helpers of its own, so nothing is checked.
    """

    def __init__(self, place: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        # Where the work was last seen, and so where a tensor made from nothing belongs.
        self.place = place

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            device = kwargs.get("device") if kwargs else None
            if device is not None and device.type in ("cuda", machine.backend.name):
                result = func(*args, **{**kwargs, "device": HOST})
                tag_results(result, machine.place(device) or 0, None)
                return result
            try:
                result = func._op(*args, **kwargs) if kwargs else func._op(*args)
            except RuntimeError as error:
                if _WANTS_A_TENSOR not in str(error):
                    raise
                result = func._op(*_with_numbers_wrapped(func, args), **(kwargs or {}))
            if _rule(func).view:
                return result
            operands = tensors_in(args)
            for operand in operands:
                storage = storage_of(operand)
                if storage._place != CPU:
                    self.place = storage._place
                    tag_results(result, storage._place, storage._origin)
                    break
            if not operands and self.place != CPU:
                tag_results(result, self.place, None)
            return result


def _with_numbers_wrapped(operator: Any, args: Sequence[Any]) -> Iterator[Any]:
    """A mode is handed a traced graph's constants as Python numbers, which few operators take."""
    for value, wanted in zip(args, operator._schema.arguments, strict=False):
        is_number = isinstance(value, (int, float)) and isinstance(wanted.type, torch.TensorType)
        dtype = torch.float64 if isinstance(value, float) else None
        yield torch.tensor(value, dtype=dtype) if is_number else value


@dataclass(frozen=True)
class _Rule:
    name: str
    arguments: tuple[str, ...]
    written: frozenset[str]
    composite: bool
    view: bool
    follows_first: bool
    elementwise: bool
    # How many of `scalar_arguments` may be 0-dim CPU tensors.
    cpu_scalars: int
    scalar_arguments: frozenset[str]


def has_tag(name: str, tag: torch.Tag) -> bool:
    """Whether any form of the ATen operator with this name has the tag."""
    packet: Any = None if name.startswith("__") else getattr(torch.ops.aten, name, None)
    forms = packet.overloads() if hasattr(packet, "overloads") else ()
    return any(tag in getattr(packet, form).tags for form in forms)


@cache
def _rule(operator: Any) -> _Rule:
    schema = operator._schema
    name = schema.name.partition("::")[2]
    name = name if name.endswith("__") else name.removesuffix("_")
    elementwise = (
        has_tag(name, torch.Tag.pointwise)  # not every in-place form carries it
        or name in placement.ELEMENTWISE
        or name.startswith("_foreach_")
    )
    arguments = tuple(argument.name for argument in schema.arguments)
    written = frozenset(a.name for a in schema.arguments if a.alias_info and a.alias_info.is_write)
    scalar_arguments = frozenset(arguments) - written
    single = name.removeprefix("_foreach_")
    if name in placement.MOVE_CPU_SCALARS:
        cpu_scalars = len(arguments)
    elif single in placement.NAMED_CPU_SCALARS:
        since, names = placement.NAMED_CPU_SCALARS[single]
        cpu_scalars, scalar_arguments = int(since <= RELEASE), frozenset(names)
    else:
        cpu_scalars = elementwise and single not in placement.REFUSE_CPU_SCALARS
    return _Rule(
        name,
        arguments,
        written,
        composite=torch._C._dispatch_has_kernel(operator.name())
        and torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), _COMPOSITE),
        view=operator.is_view,
        follows_first=name in placement.FOLLOW_FIRST,
        elementwise=elementwise,
        cpu_scalars=cpu_scalars,
        scalar_arguments=scalar_arguments,
    )


class Checking(Mode):
    """Checks the operators beneath one Python call whose tensors are not all in one place."""

    def __init__(self, operation: str, operands: Sequence[Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.operation, self.first = operation, operands[0]
        # The memory that is surely on the CPU. The call also makes helpers "on the input's
        # device", which it takes for the CPU: those may be anywhere.
        self.on_cpu = {id(s): s for s in map(storage_of, operands) if s._place == CPU}
        self.on_cpu.pop(id(UNTAGGABLE), None)

    def place(self, tensor: Tensor) -> int | None:
        storage = storage_of(tensor)
        return storage._place if storage._place != CPU or id(storage) in self.on_cpu else None

    def operator(self, name: str, func: Any, args: Any, kwargs: Any) -> Any:
        rule = _rule(func)
        named = {**dict(zip(rule.arguments, args, strict=False)), **kwargs}
        if not name.startswith("_foreach_"):
            lead = self._check(rule, func, named)
            if lead is not None and storage_of(lead)._place != CPU:
                missing_kernels.check_dtype(name, lead, self.operation)
            result = func(*args, **kwargs)
            self.follow(result, lead)
            return result
        leads = [self._check(rule, func, row) for row in _rows(named)]
        result = func(*args, **kwargs)
        for item, lead in zip(result or (), leads, strict=False):
            self.follow(item, lead)
        return result

    def follow(self, result: Any, lead: Tensor | None) -> None:
        """Put the tensors in `result` that have no place yet where `lead` is."""
        if lead is None:
            return
        source = storage_of(lead)
        for tensor in tensors_in([result]):
            if self.place(tensor) is None:
                storage = storage_of(tensor)
                storage._place, storage._origin = source._place, source._origin
                if source._place == CPU:
                    self.on_cpu[id(storage)] = storage

    def _check(self, rule: _Rule, func: Any, named: dict[str, Any]) -> Tensor | None:
        """Fail as CUDA would; give the operand whose place the result takes."""
        free = self._free_arguments(rule, named)
        free_scalars = placement.FREE_SCALARS.get(rule.name, ())
        operands = [
            (name, tensor)
            for name, value in named.items()
            for tensor in tensors_in([value])
            if name not in free and not (name in free_scalars and tensor.dim() == 0)
            if self.place(tensor) is not None and not tensor.is_meta
        ]
        if not operands:
            return None
        first = operands[0][1]
        lead = next((t for _, t in operands if self.place(t) != CPU), first)
        if rule.follows_first:
            return first
        # What another library's operator accepts is for its own kernel to say.
        if func.namespace != "aten":
            return lead
        if rule.name in placement.INDEXING:
            return self._check_index(operands)
        strays = [(name, t) for name, t in operands if self.place(t) != self.place(lead)]
        if rule.elementwise and machine.backend.takes_cpu_scalars:
            strays = [(name, t) for name, t in strays if t.dim() or name in rule.written]
        excused = [
            (name, id(t))
            for name, t in strays
            if t.dim() == 0 and self.place(t) == CPU and name in rule.scalar_arguments
        ][: rule.cpu_scalars]
        strays = [(name, t) for name, t in strays if (name, id(t)) not in excused]
        if strays:
            error = RuntimeError(self._message(rule, [t for _, t in operands], strays[0], lead))
            kind: FaultKind = "update" if strays[0][0] in rule.written else "combine"
            machine.fail(Fault(kind, error, [t for _, t in strays], lead, operation=self.operation))
        return lead

    def _free_arguments(self, rule: _Rule, named: dict[str, Any]) -> tuple[str, ...]:
        free = placement.FREE_ARGUMENTS.get(rule.name, ())
        if rule.name in placement.FREE_BESIDE_GPU and self.place(named["self"]) != CPU:
            return placement.FREE_BESIDE_GPU[rule.name]
        if rule.name in placement.INDEXED_WRITES and not named.get("accumulate"):
            indices, values = tensors_in(named["indices"]), named["values"]
            if (
                [index.dtype for index in indices] in ([torch.bool], [torch.uint8])
                and self.place(indices[0]) == self.place(named["self"])
                and (values.numel(), self.place(values)) == (1, CPU)
            ):
                return (*free, "values")
        return free

    def _check_index(self, operands: list[tuple[str, Tensor]]) -> Tensor | None:
        name, table = operands[0]
        if name != "self":
            return next((t for _, t in operands if self.place(t) != CPU), None)
        for _, index in operands[1:]:
            if self.place(index) not in (CPU, self.place(table)):
                error = RuntimeError(
                    "indices should be either on cpu or on the same device as the indexed tensor "
                    f"({name_of(storage_of(table)._place)})"
                )
                machine.fail(Fault("index", error, [table], index, operation=self.operation))
                return index
        return table

    def _message(
        self, rule: _Rule, operands: list[Tensor], stray: tuple[str, Tensor], lead: Tensor
    ) -> str:
        devices = [name_of(storage_of(tensor)._place) for tensor in operands]
        types = [type_name(tensor) for tensor in operands]
        here, there = name_of(storage_of(lead)._place), name_of(storage_of(stray[1])._place)
        messages = machine.backend.messages
        own, argument = messages.get(rule.name), stray[0]
        if devices[0] == devices[1] or (rule.name == "convolution" and types[0] == types[1]):
            own = None
        if self.operation == "linear" and "linear" in messages:  # one kernel, not the CPU's parts
            own = messages["linear"]
            argument = "input" if self.place(self.first) == CPU else "weight"
        if own is None and rule.cpu_scalars:
            return f"{SAME_DEVICE}, but found at least two devices, {here} and {there}!"
        return (own or messages["*"]).format(
            device=devices, type=types, argument=argument, here=here, there=there
        )


def _rows(named: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The arguments of a `_foreach_` operator, one position of its lists at a time."""
    lists = {name: value for name, value in named.items() if isinstance(value, (list, tuple))}
    for row in zip(*lists.values(), strict=False):
        yield {**named, **dict(zip(lists, row, strict=True))}
