"""What goes around the user's statements to make each sort of bug show.

A witness names its scenario by a key of `SCENARIOS`. Start at `operation`, the base of them all.
"""

from devfix.verify.scenarios.checkpoint import Checkpoint
from devfix.verify.scenarios.dataset import DatasetSamples
from devfix.verify.scenarios.operation import FailingOperation
from devfix.verify.scenarios.optimizer import ResumedOptimizer
from devfix.verify.scenarios.precision import OutsideAutocast, ScalerStep, UnderAutocast
from devfix.verify.scenarios.ranks import (
    ContiguousInCollective,
    LocalGpuIndex,
    RankOnOwnGpu,
    WrappedInDdp,
)
from devfix.verify.scenarios.replica import DataParallelReplica
from devfix.verify.scenarios.silent import DroppedMove, MovedParameter

SCENARIOS = {
    "operation": FailingOperation,
    "placed": DroppedMove,
    "trained": MovedParameter,
    "resume": ResumedOptimizer,
    "checkpoint": Checkpoint,
    "loader": DatasetSamples,
    "replica": DataParallelReplica,
    "own gpu": RankOnOwnGpu,
    "gpu number": LocalGpuIndex,
    "contiguous": ContiguousInCollective,
    "wrapped": WrappedInDdp,
    "half": UnderAutocast,
    "mixed": OutsideAutocast,
    "scaled": ScalerStep,
}
