"""What goes around the user's statements to make each sort of bug show."""

from devfix.verify.scenarios.checkpoint import Checkpoint
from devfix.verify.scenarios.halves import Half, Scaled
from devfix.verify.scenarios.loader import Loader
from devfix.verify.scenarios.operation import Operation
from devfix.verify.scenarios.ranks import Contiguous, GpuNumber, OwnGpu, Wrapped
from devfix.verify.scenarios.replica import Replica
from devfix.verify.scenarios.resume import Resume
from devfix.verify.scenarios.silent import Placed, Trained

SCENARIOS = {
    "operation": Operation,
    "placed": Placed,
    "trained": Trained,
    "resume": Resume,
    "checkpoint": Checkpoint,
    "loader": Loader,
    "replica": Replica,
    "own gpu": OwnGpu,
    "gpu number": GpuNumber,
    "contiguous": Contiguous,
    "wrapped": Wrapped,
    "half": Half,
    "scaled": Scaled,
}
