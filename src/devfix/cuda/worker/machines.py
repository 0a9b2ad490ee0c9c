"""Running a snippet on one machine: the hardware, an emulated one, or the baseline."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import CodeType, ModuleType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .. import emulate
from .compare import Snapshot, snapshot

FILE_NAME = "<snippet>"
_CPU = torch.device("cpu")


@dataclass
class Outcome:
    error: BaseException | None = None
    # Where the snippet's own top level was when it raised.
    line: int = 0
    instruction: int = 0
    state: Snapshot | None = None

    def __str__(self) -> str:
        if self.error is None:
            return "runs"
        return f"{type(self.error).__name__}: {self.error}".splitlines()[0][:300]


def execute(code: CodeType, names: dict[str, Any]) -> Outcome:
    try:
        exec(code, names)
    except Exception as error:
        assert error.__traceback__ and error.__traceback__.tb_next
        top = error.__traceback__.tb_next
        return Outcome(error.with_traceback(None), top.tb_lineno, top.tb_lasti)
    return Outcome()


def fresh_names() -> dict[str, Any]:
    """The globals of a new module, in which pickle can find a snippet's classes."""
    module = sys.modules["snippet"] = ModuleType("snippet")
    return vars(module)


class Machines:
    """The machines that this process can be. With real GPUs it is only the hardware."""

    def __init__(self) -> None:
        self.real = torch.cuda.device_count() if torch.cuda.is_available() else 0
        self._emulated = 0
        if self.real:
            torch.cuda.synchronize()  # start CUDA before the limit on memory is set

    def can_be(self, gpus: int) -> bool:
        return not self.real or 0 < gpus <= self.real

    def run(self, text: str, gpus: int | None, watched: list[str], mps: bool = False) -> Outcome:
        """Run a whole snippet with `gpus` GPUs, or on the baseline if that is None."""
        try:
            code, names = compile(text, FILE_NAME, "exec"), fresh_names()
        except SyntaxError as error:  # such as a repeated keyword, which the parser lets through
            return Outcome(error)
        with self.baseline() if gpus is None else self._with_gpus(gpus, mps):
            outcome = execute(code, names)
            if outcome.error is None:
                outcome.state = snapshot({name: names[name] for name in watched if name in names})
        return outcome

    @contextmanager
    def _with_gpus(self, gpus: int, mps: bool = False) -> Iterator[None]:
        if self.real:
            torch.cuda.set_device(0)
        elif gpus or self._emulated:
            emulate(gpus, mps and gpus == 1)
            self._emulated = gpus
        yield

    @contextmanager
    def baseline(self) -> Iterator[None]:
        """A machine on which every request for a device gets the CPU."""
        with self._with_gpus(0), ExitStack() as stack:
            for owner, name, value in _CPU_ANSWERS:
                stack.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, value)
            stack.enter_context(_OnCpu())
            yield


class _OnCpu(TorchFunctionMode):
    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = dict(kwargs or {})
        name = getattr(function, "__name__", "")
        if name == "device" and function is torch.device:
            return _CPU
        if name == "lstm_cell" and any(state.dim() != 2 for state in args[1]):
            raise ValueError("a state has the wrong rank")  # torch would crash the process
        if name in ("cuda", "pin_memory"):
            return args[0]
        if type(kwargs.get("device")) in _DEVICE_TYPES:
            kwargs["device"] = _CPU
        if name in ("to", "_parse_to"):
            args = tuple(_CPU if type(arg) in _DEVICE_TYPES else arg for arg in args)
        return function(*args, **kwargs)


class _CpuGenerator(torch.Generator):
    def __new__(cls, device: object = None) -> _CpuGenerator:
        return super().__new__(cls)


_DEVICE_TYPES = (str, int, torch.device)
_CPU_ANSWERS: list[tuple[object, str, object]] = [
    (torch, "Generator", _CpuGenerator),
    (torch.cuda, "is_available", lambda: False),
    (torch.cuda, "current_device", lambda: 0),
    (torch.cuda, "set_device", lambda device: None),
    (torch.cuda, "synchronize", lambda device=None: None),
    (torch.cuda, "get_rng_state", lambda device=None: torch.get_rng_state()),
    (torch.cuda, "set_rng_state", lambda state, device=None: torch.set_rng_state(state)),
    (torch.nn.DataParallel, "forward", lambda self, *args, **kwargs: self.module(*args, **kwargs)),
    (torch.serialization, "default_restore_location", lambda storage, location: storage),
    *(
        (torch.cuda, f"{kind}Tensor", getattr(torch, f"{kind}Tensor"))
        for kind in ("Float", "Double", "Half", "Long", "Int", "Byte", "Bool")
    ),
]
