"""What a call of a model, or of a library, ties together."""

from __future__ import annotations

from devfix.analysis.devices.meetings import is_tensor
from devfix.analysis.devices.values import (
    Module,
    Opaque,
    Tensor,
    Weight,
)
from devfix.analysis.devices.views import leaves
from devfix.analysis.index.syntax import parameters
from devfix.analysis.python.values import (
    UNKNOWN,
    Argument,
    Call,
    Class,
    Function,
    Method,
    Ref,
    Union,
    Value,
)
from devfix.analysis.ties.meetings import MeetingRun
from devfix.analysis.ties.origins import (
    Placed,
    held_in,
    is_data_set,
    is_in_constructor,
)
from devfix.libraries import effect_of, portability

_CALLS_NOTHING_BACK = ("torchvision.", "torch.utils.data.", "builtins.", "functools.")


class CallRun(MeetingRun):
    def call(self, callee: Value, call: Call) -> Value:
        if isinstance(callee, Module):
            self._note_use(callee, call)
        if isinstance(callee, Method) and callee.name == "parameters":
            self._note_training(callee, call)
        name = callee.name if isinstance(callee, Ref) else ""
        is_own_set = isinstance(callee, Class) and is_data_set(callee.node)
        for argument in call if is_own_set or name.startswith(portability.DATA_SETS) else ():
            for origin in self._origins.within(argument.whole):
                origin.is_data_work |= origin.kind in ("made", "cast", "returned")
        if isinstance(callee, (Function, Class, Module, Union)):
            return super().call(callee, call)
        reads_arrays = self._provenance.reads_arrays(callee)
        owner = callee.receiver if isinstance(callee, Method) else None
        given = [*held_in(owner or UNKNOWN), *(it for each in call for it in held_in(each.whole))]
        is_torch = name.startswith("torch.") or isinstance(owner, (Tensor, Weight))
        if isinstance(callee, Method) and callee.name in portability.ELEMENT_MAPS:
            self.note_conversion(call.node, Argument(callee.receiver, callee.node))
        for argument in call if reads_arrays else ():
            self.note_conversion(call.node, argument)
        is_read = reads_arrays or is_torch or name.startswith(portability.READING_PACKAGES)
        self._only_read += is_read
        result = super().call(callee, call)
        self._only_read -= is_read
        if not reads_arrays:
            self._note_lent_model(callee, call, given)
            self._note_joint_arguments(name, call, given)
            self._carry_place(result, given, joins=is_torch)
        if not name.startswith(_CALLS_NOTHING_BACK):
            self._call_back(call)
        return result

    def _carry_place(self, result: Value, given: list[Placed], joins: bool) -> None:
        """What cannot be read gives its tensors where it got them."""
        placed = [
            it for it in given if isinstance(it, (Tensor, Opaque)) and it.at and is_tensor(it)
        ]
        if isinstance(result, (Opaque, Tensor)) and result.at is None and placed:
            result.at = placed[0].at
            self._ties.join(filter(None, map(self._origins.of, placed if joins else ())))

    def _note_joint_arguments(self, name: str, call: Call, given: list[Placed]) -> None:
        """Tensors that torch is given together, or a library with a model, are on one device."""
        is_torch = name.startswith("torch.")
        if any(it in name for it in portability.MIXES_DEVICES) or name.startswith("builtins."):
            return
        models = [it for it in given if isinstance(it, Module) and leaves(it)]
        tensors: list[Placed] = [it for it in given if isinstance(it, Tensor) and it.rank != 0]
        if (is_torch or (name and models)) and not is_in_constructor(self.site(call.node)):
            self._ties.join(filter(None, map(self._origins.of, [*tensors, *models])))

    def _note_lent_model(self, callee: Value, call: Call, given: list[Placed]) -> None:
        is_known = isinstance(callee, Ref) and effect_of(callee.name) is not None
        package = self._provenance.package(callee)
        if package and not is_known and "." not in package:
            models = [it for it in given if isinstance(it, Module) and leaves(it)]
            if models and not any(isinstance(it, Tensor) for it in given):
                self._ties.lent_models.append(self.site(call.node))

    def _call_back(self, call: Call) -> None:
        """A library will call the functions that it is given."""
        for function in (it.value for it in call if isinstance(it.value, Function)):
            if function.node not in self.reading.calls:
                count = len(parameters(function.node)) - (function.receiver is not None)
                arguments = [Argument(self.opaque(), None) for _ in range(count)]
                self.call(function, Call(call.node, arguments, {}))

    def _note_use(self, module: Module, call: Call) -> None:
        origin = self._origins.of(module)
        if origin is None or self.frame.in_module:
            return
        self._note_returns(module)
        for argument in call if leaves(module) else ():
            if self._provenance.is_foreign(argument.value):
                self._note_foreign(self.site(call.node), argument, {origin})

    def _note_returns(self, module: Module) -> None:
        if module not in self._called and module.at and module.at.trail:
            self._called.add(module)
            if origin := self._origins.at(module.at, is_tensor=False):
                origin.returns = [it for it in module.at.trail.history() if it.event == "returned"]

    def _note_training(self, method: Method, call: Call) -> None:
        if isinstance(method.receiver, Module):
            self._trained.add(method.receiver)
        elif isinstance(method.receiver, Opaque) and not self.frame.in_module:
            self._ties.unread_models.append(self.site(call.node))
            self._ties.sources_in_scope[call.node].append([])
