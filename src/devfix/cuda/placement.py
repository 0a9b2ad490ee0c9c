"""CUDA's placement rules, as data. An operator that is not listed needs all its tensors together.

Operators go by their ATen names, without the `_` of the in-place form.
"""

from __future__ import annotations

# Element-wise operators take one 0-dim CPU input beside GPU tensors, except these.
REFUSE_CPU_SCALARS = frozenset(
    {"addcdiv", "clamp", "clamp_max", "clamp_min", "clip", "gcd", "igamma", "igammac", "lcm"}
    | {"equal", "logaddexp", "logaddexp2", "nextafter"}
)

# Element-wise in this respect, though torch does not tag them so.
ELEMENTWISE = frozenset(
    {"__and__", "__iand__", "__ilshift__", "__ior__", "__irshift__", "__ixor__", "__lshift__"}
    | {
        "__or__",
        "__rshift__",
        "__xor__",
        "eq",
        "floor_divide",
        "ge",
        "gt",
        "le",
        "lt",
        "ne",
        "rsub",
        "allclose",
        "dist",
    }
)

# Operators of which only the named inputs may be 0-dim CPU tensors, from the given release on.
NAMED_CPU_SCALARS: dict[str, tuple[tuple[int, int], tuple[str, ...]]] = {
    "addcmul": ((2, 7), ("tensor2",)),
    "lerp": ((2, 6), ("weight", "weights")),
    "binary_cross_entropy": ((2, 0), ("weight",)),
    "masked_fill": ((2, 0), ()),
}

# Any number of their inputs may be 0-dim CPU tensors.
MOVE_CPU_SCALARS = frozenset({"where", "binary_cross_entropy_with_logits"})

# The result is where the first argument is, and the rest may be anywhere.
FOLLOW_FIRST = frozenset(
    {"copy", "_foreach_copy", "fill", "is_same_size", "is_set_to", "resize_as", "set"}
    | {"_nested_view_from_jagged", "_nested_from_padded_tensor"}
    | {"diagonal_scatter", "select_scatter", "slice_scatter"}
    | {"_has_compatible_shallow_copy_type", "_has_same_storage_numel"}
)

# Arguments that are read as numbers, or that the kernel moves for itself.
FREE_ARGUMENTS: dict[str, tuple[str, ...]] = {
    "index_fill": ("value",),
    "index_put": ("indices",),
    "_index_put_impl": ("indices",),
    "_ctc_loss": ("targets", "input_lengths", "target_lengths"),
    "_foreach_addcdiv": ("scalars",),
    "_foreach_addcmul": ("scalars",),
    "_fused_adam": ("lr",),
    "_fused_adamw": ("lr",),
    "_fused_adagrad": ("lr",),
    "_fused_sgd": ("lr",),
    "bernoulli": ("p",),
}

# Arguments that may be anywhere if they are 0-dim.
FREE_SCALARS: dict[str, tuple[str, ...]] = {
    "index_put": ("values",),
    "_index_put_impl": ("values",),
}

# Arguments that may be anywhere if the first is on a GPU.
FREE_BESIDE_GPU: dict[str, tuple[str, ...]] = {"masked_fill": ("value",)}

# With one mask and one value on the CPU, these run as `masked_fill`.
INDEXED_WRITES = frozenset({"index_put", "_index_put_impl"})

INDEXING = frozenset({"index", "_unsafe_index"})

# The rest goes by the names of Python functions and methods.

# They move their other tensors to the first one's device, which no operator shows on the CPU.
MOVE_THEIR_ARGUMENTS = frozenset({"ctc_loss", "module_load"})

# The position and name of an argument that must be on the CPU, and what is raised if it is not.
CPU_ARGUMENTS: dict[str, tuple[int, str, type[Exception], str]] = {
    "_pack_padded_sequence": (
        1,
        "lengths",
        RuntimeError,
        "'lengths' argument should be a 1D CPU int64 tensor, but got 1D {device} Long tensor",
    ),
    "tensor_split": (
        1,
        "tensor_indices_or_sections",
        RuntimeError,
        "tensor_split expected tensor_indices_or_sections to be on cpu, but it's on {device}",
    ),
    "apply_": (0, "self", TypeError, "apply_ is only implemented on CPU tensors"),
    "map_": (0, "self", TypeError, "map_ is only implemented on CPU tensors"),
    **dict.fromkeys(
        ("_foreach_addcdiv", "_foreach_addcdiv_", "_foreach_addcmul", "_foreach_addcmul_"),
        (3, "scalars", RuntimeError, "Expected scalars to be on CPU, got {device} instead."),
    ),
}

# Functions and operators that have no CUDA kernel at all, with the operator that the error names.
CPU_ONLY = {
    "histogram": "aten::histogram.bin_ct",
    "histogramdd": "aten::_histogramdd_bin_edges",
    **{
        f"quantized::{name}": f"quantized::{name}"
        for name in ("linear_dynamic", "linear_dynamic_fp16", "linear_relu_dynamic")
    },
}

# Of their two results, the first follows the data and the second is always on the CPU.
PACKING = frozenset({"_pack_padded_sequence", "_pad_packed_sequence"})

RECURRENT = frozenset({"lstm", "gru", "rnn_tanh", "rnn_relu"})

# Factories that keep the device of a tensor they are given, by that tensor's position and name.
CONVERTERS = {
    "tensor": (0, "data"),
    "as_tensor": (0, "data"),
    "asarray": (0, "obj"),
    "sparse_coo_tensor": (1, "values"),
    **dict.fromkeys(
        (f"sparse_{layout}_tensor" for layout in ("compressed", "csr", "csc", "bsr", "bsc")),
        (2, "values"),
    ),
}

# Functions that draw random numbers, besides the operators that torch tags as doing so.
RANDOM = frozenset(
    {"dropout1d", "dropout2d", "dropout3d", "gumbel_softmax", "kaiming_uniform_"}
    | {"multi_head_attention_forward", "fractional_max_pool2d", "fractional_max_pool3d"}
    | {"fractional_max_pool2d_with_indices", "fractional_max_pool3d_with_indices"}
    | {"pca_lowrank", "svd_lowrank", "lobpcg"}
)

# They only describe a tensor, so they need no look at its place.
DESCRIPTIVE = frozenset(
    {"__get__", "__set__", "__delete__", "__len__", "__hash__", "data_ptr", "dim", "element_size"}
    | {
        "is_complex",
        "is_contiguous",
        "is_floating_point",
        "ndimension",
        "nelement",
        "numel",
        "size",
    }
    | {"storage_offset", "stride", "untyped_storage", "storage", "_set_grad_enabled", "result_type"}
    | {"_has_compatible_shallow_copy_type", "__reduce_ex__", "__setstate__"}
    | {"_shape_as_tensor"}
)
