"""Whether a device error is the library's, or only comes of promoting a test that meant the CPU.

It is the library's if a user who had put every input on the GPU, and had moved every module, would
meet it too.
"""

from __future__ import annotations

from dataclasses import replace
from types import FrameType
from typing import Any

from torch import Tensor, nn

from ..backends import CPU
from ..faults import OF_OPERANDS_APART, Fault
from ..tags import storage_of
from ..trace.describing import is_a, moves_more_than_weights
from ..trace.owners import ModuleTree
from ..trace.records import Origin, record_of
from ..trace.stacks import Json, frames
from .arguments import arguments_of
from .moving import has_own_move, held_by, is_being_built
from .stacks import visit_of
from .visits import BY_OTHERS, BY_TEST, Visit, Visits, made_at_import

# A user keeps data sets on the CPU, and wraps a module that is on the first GPU.
_OF_PROMOTIONS_MAKING = ("fork", "pinning", "replicate")
# A generator's state, and quantised kernels, are for the CPU by design.
_CPU_BY_DESIGN = ("new_state", "quantized::")
# The key of a call's note that it names a device, and does not only take the default.
ASKED = "asked for a device"
# The key of a call's note that it was given `device=None`.
PASSES_ON_NONE = "was given no device"
# The key of a call's note that it converts what the test passed, which could have been a tensor.
CONVERTS = "converts an argument"


class Fairness:
    def __init__(self, visits: Visits, target: int, generators: dict[int, Origin | None]) -> None:
        self._visits, self._target, self._generators = visits, target, generators
        # The running test has put something on another GPU itself.
        self.test_chose_gpus = False
        self._verdicts: dict[tuple[Origin, Visit], bool] = {}

    def next_test(self) -> None:
        self.test_chose_gpus = False
        self._verdicts.clear()

    def blamed(self, fault: Fault) -> Fault | None:
        """The fault, with only the strays that the library answers for."""
        visit = self._visits.look()
        if visit in (BY_TEST, BY_OTHERS) or fault.kind in _OF_PROMOTIONS_MAKING:
            return None
        running = self._visits.running()
        if any(it.is_elsewhere for _, it in running) or fault.operation.startswith(_CPU_BY_DESIGN):
            return None
        if fault.kind == "generator":
            return fault if self._generators.get(id(fault.strays[0])) else None
        if fault.kind not in OF_OPERANDS_APART:
            return fault
        strays, partner = list(fault.strays), fault.partner
        if all(self._place(it) == self._target for it in strays) and partner is not None:
            strays, partner = [partner], strays[0]
        strays = [it for it in strays if self._is_the_librarys(it, visit, running[0][0])]
        return replace(fault, strays=strays, partner=partner) if strays else None

    def _place(self, value: Any) -> int | None:
        return storage_of(value)._place if is_a(value, Tensor) else None

    def _is_the_librarys(self, stray: Any, visit: Visit, entry: FrameType) -> bool:
        origin = storage_of(stray)._origin if is_a(stray, Tensor) else None
        if origin is None or (self.test_chose_gpus and storage_of(stray)._place != CPU):
            return False
        if (origin, visit) not in self._verdicts:
            self._verdicts[origin, visit] = self._judge(stray, origin, entry)
        return self._verdicts[origin, visit]

    def _judge(self, stray: Tensor, origin: Origin, entry: FrameType) -> bool:
        if made_at_import(origin):
            return True
        made_in = visit_of(origin)
        has_asked = origin.first().call.notes.get(ASKED, False)
        if made_in.is_elsewhere or (made_in.stored == "unset" and has_asked):
            return False
        given = list(arguments_of(entry).values())
        tree = ModuleTree([*(frame.f_locals.get("self") for frame in frames()), *given])
        owner = tree.owner_of(stray)
        if made_in.is_running:
            # A module's weights follow it, once its constructor has returned.
            is_weight = owner is not None and ("module" in owner or owner["registered"])
            return not (is_weight and any(map(is_being_built, tree.modules.values())))
        if made_in.given == "unset" and has_asked:
            return False
        if made_in.takes_any_keyword and origin.first().call.notes.get(PASSES_ON_NONE):
            return False
        if owner is not None:
            return _was_left_behind(owner, stray, tree)
        if origin.first().call.notes.get(CONVERTS):
            return False
        holders = [it for it in given if any(storage_of(t)._origin is origin for t in held_by(it))]
        return all(_made_it_itself(it, made_in) for it in holders)


def _was_left_behind(owner: Json, stray: Tensor, tree: ModuleTree) -> bool:
    """Whether the library put it in a module where the module's move does not reach."""
    if "module" in owner:
        return bool(owner.get("holder_moved") and owner["stored"])
    origin = storage_of(stray)._origin
    could_be_moved = any(
        (has_own_move(module) or moves_more_than_weights(module))
        and not record_of(module).moved
        and any(storage_of(tensor)._origin is origin for tensor in held_by(module, 2))
        for module in tree.modules.values()
    )
    return bool(owner["stored"]) and not could_be_moved


def _made_it_itself(value: Any, made_in: Visit) -> bool:
    """Else the test had the tensor in its hands, and put it there."""
    return type(value) is made_in.receiver or is_a(value, nn.Module)
