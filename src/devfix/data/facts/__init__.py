"""Plain facts about a program. The analysis and a traced run make them; the rules read them."""

from devfix.data.facts.base import Fact, Operand
from devfix.data.facts.checkpoints import (
    BareLoad,
    CompiledKeys,
    KeyMismatch,
    PickledWrapper,
    Saved,
    SavedWrapper,
)
from devfix.data.facts.devices import (
    BadDevice,
    DeviceLeftOut,
    LegacyDevice,
    MissingGpu,
    MissingKernel,
    NeedsCuda,
)
from devfix.data.facts.moves import (
    DroppedMove,
    MoveOnNonTensor,
    NonLeaf,
    StaleState,
    moved_variable,
)
from devfix.data.facts.mps import MissingOperator, TooWide, TypeString
from devfix.data.facts.parallel import (
    GlobalRank,
    InCollective,
    MisplacedReplica,
    ReplicaParameters,
    SharedGpu,
    Strided,
    WrapperAttribute,
)
from devfix.data.facts.placement import (
    Clash,
    GeneratorClash,
    HandedOver,
    LoaderGpu,
    Meeting,
    NeedsCpu,
    history,
)
from devfix.data.facts.precision import (
    BannedByAutocast,
    BfloatToNumpy,
    HalfOverflow,
    HalfWeights,
    HalfWrite,
    MixedOperands,
)

__all__ = [
    "BadDevice",
    "BannedByAutocast",
    "BareLoad",
    "BfloatToNumpy",
    "Clash",
    "CompiledKeys",
    "DeviceLeftOut",
    "DroppedMove",
    "Fact",
    "GeneratorClash",
    "GlobalRank",
    "HalfOverflow",
    "HalfWeights",
    "HalfWrite",
    "HandedOver",
    "InCollective",
    "KeyMismatch",
    "LegacyDevice",
    "LoaderGpu",
    "Meeting",
    "MisplacedReplica",
    "MissingGpu",
    "MissingKernel",
    "MissingOperator",
    "MixedOperands",
    "MoveOnNonTensor",
    "NeedsCpu",
    "NeedsCuda",
    "NonLeaf",
    "Operand",
    "PickledWrapper",
    "ReplicaParameters",
    "Saved",
    "SavedWrapper",
    "SharedGpu",
    "StaleState",
    "Strided",
    "TooWide",
    "TypeString",
    "WrapperAttribute",
    "history",
    "moved_variable",
]
