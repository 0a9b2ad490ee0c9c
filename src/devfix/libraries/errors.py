"""How torch words each kind of device error, in the releases that devfix supports."""

NO_GPU = (
    "not compiled with CUDA",
    "No CUDA GPUs",
    "no NVIDIA driver",
    "Cannot access accelerator",
    "Cannot initialize CUDA",
    "not linked with support",
    "has no attribute '_cuda_",
)
FOREIGN_CHECKPOINT = ("Attempting to deserialize", "Storage device not recognized")
NEEDS_CPU = ("device type tensor to numpy", "to be on cpu", "1D CPU int64", "RNG state must be")
MISPLACED = (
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
)
BAD_DEVICE = ("invalid device ordinal", "Invalid device id", "device string")
NOT_ON_MPS = ("MPS Tensor to float64", "invalid type: 'torch.mps")
# These name no device, and a move, a wrapper or half precision is their usual cause.
INDIRECT = (
    "can't optimize a non-leaf",
    "'DataParallel' object",
    'key(s) in state_dict: "module.',
    'key(s) in state_dict: "_orig_mod.',
    "has no attribute 'to'",
    "has no attribute 'cpu'",
    "has no attribute 'cuda'",
    "Cannot re-initialize CUDA",
    "unsafe to autocast",
    "at::Half without overflow",
    "unsupported ScalarType BFloat16",
    "unscale FP16 gradients",
)
DEVICE_ERRORS = (*NO_GPU, *FOREIGN_CHECKPOINT, *NEEDS_CPU, *MISPLACED, *BAD_DEVICE, *NOT_ON_MPS)
