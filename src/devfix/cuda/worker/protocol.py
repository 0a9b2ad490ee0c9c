"""What the client and the worker send each other. This file alone is imported by both."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

# "differs" is certain. "raises" may be the fault of a stand-in, or of a second bug nearby.
Result = Literal["holds", "differs", "raises", "never failed", "never ran", "no machine"]
# "memory": it no longer shares its memory with some variable; "link": with an exposed one.
# "device" and "link" are reported only for a run that worked before.
# "updates": it is written to in place more often or less, if only with the values that it had.
Change = Literal["device", "values", "updates", "memory", "link"]


class StandIn(NamedTuple):
    """A line that binds one stand-in: `before + option + after`."""

    before: str
    after: str
    # Python expressions, likeliest first.
    options: list[str]
    # For each option, what sort of value it is: "int", "list", "float32 (2, 2)" and so on.
    sorts: list[str]
    # The lines of the baseline's body that read it.
    lines: list[int]


@dataclass
class Challenge:
    """An attempt to break a rewrite that has cured its bug. The bug need not show in it."""

    # The numbers of GPUs on which `after` must do what `before` does, wherever that runs.
    machines: list[int]
    # The stand-ins to try first.
    start: list[int]
    # For "baseline", "before" and "after", the line of the body at which each step starts.
    steps: dict[str, list[int]]
    # The variables that must keep their values, and those whose changes are only reported.
    observed: list[str]
    exposed: list[str]
    # The observed variables must keep their devices too.
    same_devices: bool = False
    # Something is updated in place, which may do nothing to values between 0 and 1.
    updates: bool = False
    # The stand-in of which every option is tried, since the value may be any of them.
    union: int | None = None


@dataclass
class Job:
    header: str
    stand_ins: list[StandIn]
    # The bodies. `baseline` is what `before` means to do, in a form that runs on the CPU.
    baseline: str
    before: str
    after: str
    # The variables whose final values are compared.
    watched: list[str]
    machine: int
    # A regular expression for the error of `before`, and the first line that may raise it.
    expected: str
    fails_from: int
    changes: list[str]
    # Besides the finding's machine: "no gpu", "second gpu".
    also: list[str]
    # The option of each stand-in. When it is given, only the checks in `also` are made.
    choice: list[int] | None = None
    challenge: Challenge | None = None
    # The machine with one GPU is a Mac. That with two has CUDA, as always.
    mps: bool = False

    def bindings(self, choice: list[int]) -> list[str]:
        pairs = zip(self.stand_ins, choice, strict=True)
        return [line.before + line.options[index] + line.after for line, index in pairs]

    def snippet(self, body: str, bindings: list[str]) -> str:
        stand_ins = "\n".join(["# Stand-ins", *bindings]) if bindings else ""
        return "\n\n".join(filter(None, (self.header, stand_ins, body))) + "\n"


@dataclass
class Verdict:
    result: Result
    reason: str | None = None
    choice: list[int] = field(default_factory=list)
    before: str | None = None
    after: str | None = None
    before_result: str | None = None
    after_result: str | None = None
    # The checks in `also` that need a machine which this worker cannot be.
    left: list[str] = field(default_factory=list)
    # The step of a challenge that raised or could not be run.
    step: int | None = None
    # The harm shows only if a value whose place is not known is in one of the two places.
    hypothetical: bool = False
    # In a challenge, what the original raised on a machine with a GPU.
    gpu_error: str = ""
    # How each exposed variable changed.
    changed: dict[str, list[Change]] = field(default_factory=dict)


FIRST_GPU = 'torch.device("cuda:0" if torch.cuda.is_available() else "cpu")'
ANY_GPU = FIRST_GPU.replace('"cpu"', '"mps" if torch.backends.mps.is_available() else "cpu"')
SECOND_GPU = FIRST_GPU.replace("cuda:0", "cuda:1")
# In a challenge, the device of what may be anywhere. The worker also tries the CPU for it.
ANYWHERE = "anywhere = gpu"
