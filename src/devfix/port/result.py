"""What a port has come to."""

from __future__ import annotations

from dataclasses import dataclass, field

from devfix.port.draft import Obstacle
from devfix.port.proof import Row


@dataclass
class Result:
    # The scripts that have left the CPU.
    from_cpu: list[str] = field(default_factory=list)
    # The scripts that are left as they were, since a port might break them.
    withheld: list[str] = field(default_factory=list)
    # The CPU-only scripts that were not asked for.
    passed_over: list[str] = field(default_factory=list)
    obstacles: list[Obstacle] = field(default_factory=list)
    proof: list[Row] = field(default_factory=list)
    # Some program uses CUDA where there is some, and the CPU on a Mac.
    could_use_mps: bool = False

    def include(self, other: Result) -> None:
        self.from_cpu += other.from_cpu
        self.withheld += other.withheld
        self.passed_over += other.passed_over
        self.obstacles += other.obstacles
        self.proof += other.proof
        self.could_use_mps |= other.could_use_mps


class NotForMps(Exception):
    """The program cannot work on MPS, so a Mac has to use its CPU."""

    def __init__(self, obstacles: list[Obstacle]) -> None:
        self.obstacles = obstacles


class ProgramFails(Exception):
    """The program does not run as it is, for a cause that is no device's."""

    def __init__(self, obstacle: Obstacle, listed: list[Obstacle], is_unportable: bool) -> None:
        self.obstacle, self.listed = obstacle, listed
        # It has failed on something that is among the `listed`.
        self.is_unportable = is_unportable
