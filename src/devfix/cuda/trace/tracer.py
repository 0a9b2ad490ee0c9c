"""The observer of a traced run: it gives tensors their origins, and reports each fault once."""

from __future__ import annotations

import os
import sys
import threading
from types import FrameType, ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from ..faults import Fault
from ..machine import machine
from ..patches.not_emulated import beyond_emulation
from ..tags import storage_of
from .catching import TORCH_FOLDER, is_expected, is_relayed
from .describing import attributes, describe, describe_scope, is_a
from .jobs import describe_job
from .owners import ModuleTree
from .plan import Plan
from .records import Origin, origin_at, record_of
from .stacks import Call, Json, Stacks, frames, position, stack_of

# Their operand must be on the CPU.
_LEAVING_TORCH = frozenset({"numpy", "__array__"})
# The modules that a call goes through on its way to the function mode.
_PASSING_THROUGH = frozenset(
    {
        "torch.overrides",
        "torch._tensor",
        "torch.functional",
        "torch.nn.functional",
        "torch.utils._device",
    }
)


class Tracer:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.stacks = Stacks(plan.root, describe_scope)
        self.generators: dict[int, Origin | None] = {}
        self.group_started_at: Call | None = None
        # The faults that were seen with none of the user's code on the stack.
        self._outside: dict[Any, Any] = {}
        # The faults raised in a replica, by their text: the caller gets only a copy of the error.
        self._relayed: dict[str, str] = {}
        self._notices: set[str] = set()
        self._reporting = threading.RLock()

    def may_be_wrong(self, place: int) -> bool:
        """Whether a fix may have to change the code that puts a tensor there."""
        return True

    def made(self, function: Any, place: int) -> Origin | None:
        call = self.stacks.here(bare=not self.may_be_wrong(place))
        return origin_at(call, "made", _name(function) if _is_direct(call) else "")

    def moved(self, source: Tensor, place: int) -> Origin | None:
        call = self.stacks.here(bare=not self.may_be_wrong(place))
        storage = storage_of(source)
        if storage._origin and call and call.drops_result() and _is_direct(call):
            call = self.stacks.here()
            storage._origin = origin_at(call, "dropped", "", storage._origin.first())
        return origin_at(call, "moved")

    def computed(self, function: Any, operands: list[Tensor]) -> Origin | None:
        origin: Origin | None = storage_of(operands[0])._origin
        if len(operands) > 1:
            with torch._C.DisableTorchFunction():
                sized = [storage_of(tensor)._origin for tensor in operands if tensor.dim()]
            origin = sized[0] if sized else origin
            # Tensors from one line move together, through whichever callers they came.
            if len({o and (o.first().call.code, o.first().call.offset) for o in sized}) > 1:
                self._pin(sized)
        elif getattr(function, "__name__", "") in _LEAVING_TORCH:
            self._pin([origin])
        return origin or self.unexplained()

    def unexplained(self) -> Origin | None:
        """For what is computed from a CPU tensor whose making was not seen."""
        return origin_at(self.stacks.here(), "made")

    def _pin(self, origins: list[Origin | None]) -> None:
        for origin in origins:
            if origin is not None and not origin.first().pinned:
                origin.first().pinned = True
                self.plan.report("pinned", **origin.first().call.site())

    def notice(self, message: str) -> None:
        if message not in self._notices:
            self._notices.add(message)
            self.plan.report("notice", message=message)

    def forgives(self, fault: Fault) -> bool:
        with self._reporting, torch._C.DisableTorchFunction():
            call = self.stacks.here()
            origins = [storage_of(s)._origin for s in fault.strays if is_a(s, Tensor)]
            key = (fault.kind, fault.place, fault.operation, *origins)
            seen: dict[Any, Any] = call.notes if call else self._outside
            if key not in seen:
                expected = is_expected(fault.error, self.stacks.is_users)
                seen[key] = expected, f"{os.getpid()}:{id(seen)}:{len(seen)}"
                self.plan.report(
                    "fault", expected=expected, id=seen[key][1], **self._explain(fault)
                )
            expected, vars(fault.error)["_devfix_fault"] = seen[key]
            if is_relayed():
                self._relayed[str(fault.error)] = seen[key][1]
        return not (expected or self.plan.strict)

    def _explain(self, fault: Fault) -> Json:
        call = self.stacks.here(fresh=True)
        live = list(frames())
        users = [frame for frame in live if self.stacks.is_users(frame.f_code.co_filename)]
        selves = [frame.f_locals.get("self") for frame in live]
        named = [
            v for f in users for scope in (f.f_locals, f.f_globals) for v in list(scope.values())
        ]
        held = [
            v
            for value in named
            if not is_a(value, (type, ModuleType, nn.Module))
            for v in attributes(value).values()
        ]
        tree = ModuleTree([*selves, *named, *held])
        # The layers that the user's innermost call went into, outermost first.
        beneath = selves[: live.index(users[0])] if users else selves
        layers = [value for value in reversed(beneath) if is_a(value, nn.Module)]
        optimizer = next((value for value in beneath if is_a(value, torch.optim.Optimizer)), None)
        return {
            "kind": fault.kind,
            "error": f"{type(fault.error).__name__}: {fault.error}",
            "operation": fault.operation,
            "place": fault.place,
            "gpus": machine.count(),
            "backend": machine.backend.name,
            "works_on_gpu": machine.works_on_gpu(),
            "stack": stack_of(call),
            "direct": _is_direct(call),
            "library": _library_site(live),
            "layer": describe(layers[0]) if layers else None,
            "pickled": stack_of(_unpickled_wrapper(layers)),
            "strays": [self._operand(stray, tree) for stray in fault.strays[:8]],
            "partner": None if fault.partner is None else self._operand(fault.partner, tree),
            "optimizer": optimizer and _optimizer(optimizer, fault),
            "rank": machine.rank,
            "job": describe_job(users, selves, self.group_started_at),
            "halved": stack_of(_halved(fault, tree)),
        }

    def _operand(self, value: Any, tree: ModuleTree) -> Json:
        origin, owner = self.generators.get(id(value)), None
        if is_a(value, Tensor):
            origin, owner = storage_of(value)._origin, tree.owner_of(value)
        elif is_a(value, nn.Module):
            owner = {"module": describe(value), "built": stack_of(record_of(value).built)}
        return {"known": describe(value), "steps": origin.steps() if origin else [], "owner": owner}

    def faults_behind(self, error: BaseException) -> list[str]:
        if "_devfix_fault" in vars(error):
            return [vars(error)["_devfix_fault"]]
        return [fault for text, fault in self._relayed.items() if text in str(error)]

    def crashed(self, error: BaseException) -> None:
        causes: list[BaseException] = []
        cause: BaseException | None = error
        while cause is not None and not any(cause is known for known in causes):
            causes.append(cause)
            cause = cause.__cause__ or (None if cause.__suppress_context__ else cause.__context__)
        passed, step = [], error.__traceback__
        while step is not None:
            if self.stacks.is_users(step.tb_frame.f_code.co_filename):
                passed.append((step.tb_frame, step.tb_lasti))
            step = step.tb_next
        self.plan.report(
            "crash",
            error=f"{type(error).__name__}: {error}",
            gpus=machine.count(),
            backend=machine.backend.name,
            rank=machine.rank,
            not_emulated=next(filter(None, map(beyond_emulation, causes)), None),
            faults=[fault for cause in causes for fault in self.faults_behind(cause)],
            stack=stack_of(self.stacks.enter(passed[-16:], fresh=True)),
        )


def _unpickled_wrapper(layers: list[Any]) -> Call | None:
    """The load that gave a `DataParallel` with more GPUs than there are."""
    for layer in layers:
        if (
            is_a(layer, nn.DataParallel)
            and max(layer.device_ids, default=-1) >= machine.cuda_count()
        ):
            return record_of(layer).built
    return None


def _halved(fault: Fault, tree: ModuleTree) -> Call | None:
    """The cast of the module whose float16 parameter a scaler refuses."""
    for module in tree.modules.values() if fault.kind == "scaler" else ():
        if any(it is fault.strays[0] for it in module._parameters.values()):
            return record_of(module).halved
    return None


def _name(function: Any) -> str:
    name = getattr(function, "__name__", "")
    module = getattr(function, "__module__", None) or "torch"
    if getattr(function, "__qualname__", "").startswith("Tensor") and name != "Tensor":
        return f"torch.Tensor.{name}"
    return f"{'torch.cuda' if module == 'torch.cuda' else 'torch'}.{name}"


def _is_direct(call: Call | None) -> bool:
    """Whether the user's call went into torch itself, and not through a layer or a library."""
    if call is None:
        return False
    for frame in frames(sys._getframe(2)):
        if frame.f_globals.get("__name__") not in _PASSING_THROUGH:
            return frame.f_code is call.code
    return False


def _library_site(live: list[FrameType]) -> Json | None:
    """The innermost line outside torch, for a fault with none of the user's code above it."""
    for frame in live:
        path = frame.f_code.co_filename
        if not path.startswith(TORCH_FOLDER) and os.path.isfile(path):
            return {"path": path, "position": position(frame.f_code, frame.f_lasti), "scope": {}}
    return None


def _optimizer(optimizer: Any, fault: Fault) -> Json | None:
    """Where the state that a step trips over was made, and where its parameters moved."""
    strays = [storage_of(stray) for stray in fault.strays if is_a(stray, Tensor)]
    for parameter, state in list(optimizer.state.items()):
        for tensor in state.values() if is_a(state, dict) else ():
            if is_a(tensor, Tensor) and any(storage_of(tensor) is storage for storage in strays):
                made, moved = storage_of(tensor)._origin, storage_of(parameter)._origin
                return {
                    "known": describe(optimizer),
                    "restored": stack_of(record_of(optimizer).restored or (made and made.call)),
                    "moved": stack_of(moved and moved.call),
                    # Its state was made by training, so the module was in use before its move.
                    "busy": record_of(optimizer).restored is None
                    and float(state.get("step", 1)) > 0,
                }
    return None
