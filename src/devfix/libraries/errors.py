"""How torch words each kind of device error, in the releases that devfix supports."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple, get_args

# "indirect" errors name no device, and a move, a wrapper or half precision is their usual cause.
Kind = Literal[
    "no gpu",
    "no mps",
    "no such gpu",
    "foreign checkpoint",
    "needs cpu",
    "misplaced",
    "bad device",
    "not on mps",
    "indirect",
]


class Wording(NamedTuple):
    """Some phrases, any of which marks one error. They are looked for in `TypeName: message`."""

    # None if the error is too often about something else to be called a device error.
    kind: Kind | None
    phrases: tuple[str, ...]
    # For an error that ends an emulated run, since nothing can be moved for it: the rules under
    # which `check` may have found its cause. The first names the finding if it has not.
    rules: tuple[str, ...] = ()
    # It has other causes too, so it is a finding only where `check` sees the device bug.
    needs_check: bool = False


_MOVES = ("to", "cuda", "cpu")
_NOT_TENSORS = (
    "list",
    "tuple",
    "dict",
    "numpy.ndarray",
    "Adam",
    "AdamW",
    "Adamax",
    "SGD",
    "RMSprop",
)
_MOVED_TENSOR_AS_PARAMETER = tuple(
    f"cannot assign 'torch.{backend}.{dtype}Tensor' as parameter"
    for backend in ("cuda", "mps")
    for dtype in ("Float", "Half", "BFloat16", "Double", "Long", "Int", "Byte", "Bool")
)

WORDINGS = (
    Wording(
        "no gpu",
        (
            "not compiled with CUDA",
            "No CUDA GPUs",
            "no NVIDIA driver",
            "Cannot access accelerator",
            "without ATen_cuda library",
            "requires CUDA support",
            "instantiate dummy base class",
            "has no attribute '_cuda_",
        ),
    ),
    Wording(
        "no mps",
        (
            "not linked with support for mps",
            "'aten::empty.memory_format' with arguments from the 'MPS' backend",
        ),
    ),
    Wording("foreign checkpoint", ("Attempting to deserialize", "Storage device not recognized")),
    Wording(
        "needs cpu",
        ("device type tensor to numpy", "to be on cpu", "1D CPU int64", "RNG state must be"),
    ),
    Wording(
        "misplaced",
        (
            "to be on the same device",
            "must be on the same device",
            "on cpu or on the same",
            ") and weight type (",
            "not at the same device",
            "device type for generator",
            "legacy constructor expects",
            "expected TensorOptions",
            "module must have its parameters",
            "Tensors of the same index",
            "only dense CPU",
            "on cpu but expected on mps",
            "Placeholder storage",
            "CPU tensor to MPS",
            "No backend type associated",
        ),
    ),
    Wording(
        "misplaced",
        ("device_ids can only be None or contain", "SyncBatchNorm layers only work with GPU"),
        ("ddp-module-misplaced",),
    ),
    Wording("bad device", ("device string",)),
    Wording("no such gpu", ("invalid device ordinal", "Invalid device id")),
    Wording("no such gpu", ("AssertionError: Invalid device id",), ("wrong-gpu-index",)),
    Wording(
        "bad device",
        ("at start of device string", "Invalid device string", "Device index must not be negative"),
        ("bad-device-expression", "hardcoded-cuda"),
    ),
    Wording(
        "bad device",
        ("torch.device with a specified index", "use a device_id with index", "device_id param"),
        ("bad-device-expression",),
    ),
    Wording("not on mps", ("MPS Tensor to float64", "invalid type: 'torch.mps")),
    Wording(
        "indirect",
        (
            *(f"has no attribute '{move}'" for move in _MOVES),
            'key(s) in state_dict: "_orig_mod.',
            "Cannot re-initialize CUDA",
            "unsafe to autocast",
            "at::Half without overflow",
            "unsupported ScalarType BFloat16",
            "unscale FP16 gradients",
        ),
    ),
    Wording(
        "indirect",
        tuple(f"'{it}' object has no attribute '{move}'" for it in _NOT_TENSORS for move in _MOVES),
        ("move-on-non-tensor",),
    ),
    Wording(
        "indirect",
        tuple(f"'{it}DataParallel' object has no attribute" for it in ("", "Distributed")),
        ("dataparallel-misuse",),
    ),
    Wording("indirect", ("'DataParallel' object",)),
    Wording("indirect", ('key(s) in state_dict: "module.',), ("dataparallel-checkpoint",)),
    Wording("indirect", _MOVED_TENSOR_AS_PARAMETER, ("non-leaf-after-move",)),
    Wording("indirect", ("can't optimize a non-leaf",), ("non-leaf-after-move",), needs_check=True),
    Wording(None, ("has no attribute 'device'",), ("bad-device-expression",), needs_check=True),
    Wording(None, ("Caught StopIteration in replica",), ("dataparallel-misuse",), needs_check=True),
)


def _phrases(*kinds: Kind) -> tuple[str, ...]:
    return tuple(phrase for it in WORDINGS if it.kind in kinds for phrase in it.phrases)


NO_GPU = _phrases("no gpu")
NO_MPS = _phrases("no mps")
NO_SUCH_GPU = _phrases("no such gpu")
FOREIGN_CHECKPOINT = _phrases("foreign checkpoint")
NEEDS_CPU = _phrases("needs cpu")
INDIRECT = _phrases("indirect")
DEVICE_ERRORS = _phrases(*(kind for kind in get_args(Kind) if kind != "indirect"))

# `outer` is the path to the compiled module, if that is not the one which is loaded.
COMPILED_KEYS = re.compile(
    r'(?P<how>Missing|Unexpected) key\(s\) in state_dict: "(?P<outer>[\w.]*)_orig_mod\.'
)
# What `torch.load` raises if its `map_location` is a GPU's number.
NUMBER_IS_CALLED = "'int' object is not callable"
# What gloo raises in a rank whose collective another rank has left.
PEER_IS_GONE = ("Connection closed by peer", "Connection reset by peer", "Timed out waiting")
