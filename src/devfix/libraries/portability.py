"""What ties a program to CUDA or to the CPU, and what can stand in for it elsewhere."""

from devfix.libraries import precision
from devfix.libraries.effects import names

CUDA = "torch.cuda."
DEVICE_COUNT = CUDA + "device_count"
CURRENT_DEVICE = CUDA + "current_device"
# Its argument may be negative, and then it does nothing.
DEVICE_CONTEXT = CUDA + "device"
UNBOUND_MOVE = "torch.Tensor.cuda"
CURRENT_STREAM = CUDA + "current_stream"
EVENT = CUDA + "Event"
PROPERTIES = CUDA + "get_device_properties"
DEFAULT_TYPE = "torch.set_default_tensor_type"
DEFAULT_DEVICE = "torch.set_default_device"
FLOAT64 = names("torch.float64 torch.double")
SHAPE_QUESTIONS = names("shape size dim ndim numel device")
VARIABLE = "torch.autograd.Variable"
# Given nothing but a tensor, these give one number.
REDUCTIONS = names("sum mean max min std var norm item")
# These fail without CUDA, and give nothing that a program goes on to use.
CUDA_COMMANDS = names(
    "set_device synchronize init ipc_collect set_sync_debug_mode set_per_process_memory_fraction"
    " reset_peak_memory_stats reset_accumulated_memory_stats reset_max_memory_allocated"
    " reset_max_memory_cached set_rng_state set_rng_state_all nvtx.range_push nvtx.range_pop"
    " nvtx.mark profiler.start profiler.stop",
    CUDA,
)
# These fail without CUDA too. Each has the answer of a machine that has none.
CUDA_QUESTIONS: dict[str, object] = {
    CUDA + "get_device_name": "no CUDA GPU",
    CUDA + "get_device_capability": (0, 0),
    CUDA + "is_bf16_supported": False,
    CUDA + "mem_get_info": (0, 0),
    CUDA + "memory_summary": "",
    CUDA + "utilization": 0,
    CUDA + "get_rng_state": None,
    CURRENT_DEVICE: -1,
    EVENT: None,
}
PROPERTY_ANSWERS: dict[str, object] = {
    "name": "no CUDA GPU",
    **dict.fromkeys(names("total_memory major minor multi_processor_count"), 0),
}
EVENT_WAITS = names("synchronize wait")
# Without CUDA these warn and turn themselves off. Each has the position of its `enabled`.
MIXED_PRECISION = {
    **dict.fromkeys(precision.CUDA_AUTOCASTS, 0),
    **dict.fromkeys(precision.AUTOCASTS, 2),
    **precision.SCALERS,
}
# Those that are not in `torch.cuda` take the kind of device first, or by one of these keywords.
DEVICE_TYPE_KEYWORDS = ("device_type", "device")
# Keywords that only tune CUDA, so a test for it that they are given need not take in MPS.
CUDA_SWITCHES = names("pin_memory enabled non_blocking fused benchmark")

_STREAMS = "CUDA streams have no counterpart on other devices"
_GRAPHS = "CUDA graphs have no counterpart on other devices"
EXTENSION_REASON = "a CUDA extension needs a version for other devices"
UNPORTABLE_CALLS = {
    **dict.fromkeys(names("Stream ExternalStream current_stream default_stream", CUDA), _STREAMS),
    **dict.fromkeys(names("CUDAGraph graph make_graphed_callables", CUDA), _GRAPHS),
    CUDA + "cudart": "the CUDA runtime library is called directly",
    PROPERTIES: "only a CUDA GPU has these properties",
    "torch.utils.cpp_extension.CUDAExtension": EXTENSION_REASON,
}
# They build an extension, for CUDA if they are given such a keyword or such a file.
EXTENSION_BUILDERS = names("load load_inline", "torch.utils.cpp_extension.")
CUDA_SOURCES = ("cuda_sources", ".cu")
# How a compiled module of the project's own is usually named.
EXTENSION_ENDINGS = ("_cuda", "_cuda_ext", "_gpu")
NCCL = ("nccl", "NCCL needs NVIDIA GPUs; the `gloo` backend runs on the CPU")
_NVIDIA_ONLY = names("cupy cupyx pycuda cudf cuml tensorrt torch2trt torch_tensorrt nvidia.dali")
_CUDA_KERNELS = names(
    "flash_attn transformer_engine tinycudann nvdiffrast mamba_ssm causal_conv1d"
    " diff_gaussian_rasterization simple_knn pointnet2_ops"
)
# A program that imports one of these, come what may, is not meant for a machine with no GPU.
GPU_ONLY_PACKAGES = _NVIDIA_ONLY | _CUDA_KERNELS
UNPORTABLE_PACKAGES = {
    "apex": "apex needs CUDA; `torch.amp` and `torch.optim` have most of it",
    "triton": "Triton kernels need a CUDA or ROCm GPU",
    **dict.fromkeys(
        _NVIDIA_ONLY | names("numba.cuda pynvml nvidia_smi"),
        "this package works only with NVIDIA GPUs",
    ),
    **dict.fromkeys(_CUDA_KERNELS | {"xformers.ops"}, "this package is built on CUDA kernels"),
}

# A program that uses one of these needs its model on the CPU.
_SHARING = "processes share the model through CPU memory"
CPU_BOUND_METHODS = {"share_memory": _SHARING, "share_memory_": _SHARING}
_FORKING = "a forked process cannot use the GPU of its parent"
CPU_BOUND_NAMES = {
    **dict.fromkeys(
        names("Process Pool", "torch.multiprocessing.") | names("Process", "multiprocessing."),
        _FORKING,
    ),
    **dict.fromkeys(
        names("quantization ao.quantization ao.nn.quantized nn.quantized", "torch."),
        "quantized operators run on the CPU",
    ),
    "torch.distributed.init_process_group": "each rank needs a device of its own",
}
# These start processes, which cannot use CUDA if it was asked for a GPU before they were forked.
FORKING_PACKAGES = ("multiprocessing", "torch.multiprocessing")
# With one of these, a new process may import the script again, and pass over its main guard.
SPAWNING_WORDS = names("multiprocessing spawn ProcessPoolExecutor")
# With one of these, an object may be unable to take one more attribute, or may lack it.
ATTRIBUTE_WORDS = names("__slots__ __dict__ __new__ vars pickle cloudpickle dill joblib")
# The keys under which a checkpoint holds a plain number, by their last word.
COUNTER_KEYS = names("epoch epochs step steps iter iters iteration iterations")

# Whatever these packages are given, they read through NumPy.
ARRAY_PACKAGES = names(
    "numpy scipy pandas sklearn skimage matplotlib mpl_toolkits pylab seaborn plotly cv2 PIL"
    " imageio librosa soundfile networkx gym gymnasium umap h5py statsmodels"
)
# A sparse tensor is moved whole, and not in its parts.
SPARSE_FACTORIES = names("sparse_coo_tensor sparse_csr_tensor sparse.FloatTensor", "torch.")
# These give tensors if they are given tensors.
SPLITTERS = ("sklearn.model_selection.train_test_split", "sklearn.utils.shuffle")
# What these are given stays on the CPU, for a loader's workers and for pinning.
DATA_SETS = "torch.utils.data."
# These write out what they are given, wherever it is, and keep none of it.
READING_PACKAGES = ("torchvision.utils.", "pickle.dump", "tensorboardX.")
# Methods of objects that the analysis has lost sight of, such as axes, that do the same.
ARRAY_METHODS = names(
    "plot imshow hist matshow contour contourf pcolormesh fill_between errorbar semilogy semilogx"
    " loglog quiver plot_surface fit_transform inverse_transform"
)
# Parts of the names of torch's functions whose tensors need not be on one device.
MIXES_DEVICES = (
    "_like",
    ".utils.data.",
    ".utils.rnn.pa",
    "torch.save",
    "tensor_split",
    "torch.Size",
)
# Methods of a tensor that run a Python function on each element, on the CPU only.
ELEMENT_MAPS = names("apply_")
