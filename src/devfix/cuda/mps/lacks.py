"""What MPS lacks, as data. This file imports no torch, so that `check` can read it too."""

from __future__ import annotations

# Each dtype that no tensor on it can have, with the nearest that one can.
NARROWER = {"float64": "float32", "complex128": "complex64"}
NO_DOUBLES = (
    "Cannot convert a MPS Tensor to float64 dtype as the MPS framework doesn't support float64. "
    "Please use float32 instead."
)

FALLBACK_VARIABLE = "PYTORCH_ENABLE_MPS_FALLBACK"
NO_OPERATOR = (
    "The operator 'aten::{operator}' is not currently implemented for the MPS device. As a "
    f"temporary fix, you can set the environment variable `{FALLBACK_VARIABLE}=1` to use the CPU "
    "as a fallback for this op."
)
FALLS_BACK = (
    "The operator 'aten::{operator}' is not currently supported on the MPS backend and will fall "
    "back to run on the CPU. This may have performance implications."
)

# ATen operators with a CPU kernel and none for MPS in torch 2.13's native_functions.yaml, each
# with the names under `torch` that always reach it. The file's other such operators are left
# out: a Mac takes another way than the CPU, as for `slow_conv3d` and the fused attention kernels.
OPERATORS: dict[str, tuple[str, ...]] = {
    "_ctc_loss": ("nn.functional.ctc_loss", "ctc_loss", "nn.CTCLoss"),
    "_linalg_eigh": ("linalg.eigh", "linalg.eigvalsh"),
    "_linalg_eigvals": ("linalg.eigvals",),
    "_pdist_forward": ("nn.functional.pdist", "pdist"),
    "_adaptive_avg_pool3d": (),
    "_linalg_svd": (),
    "adaptive_max_pool3d": ("nn.functional.adaptive_max_pool3d", "nn.AdaptiveMaxPool3d"),
    "binomial": ("binomial",),
    "fractional_max_pool2d": ("nn.functional.fractional_max_pool2d", "nn.FractionalMaxPool2d"),
    "fractional_max_pool3d": ("nn.functional.fractional_max_pool3d", "nn.FractionalMaxPool3d"),
    "frexp": ("frexp", "Tensor.frexp"),
    "geqrf": ("geqrf", "Tensor.geqrf"),
    "heaviside": ("heaviside", "Tensor.heaviside", "Tensor.heaviside_"),
    "linalg_eig": ("linalg.eig",),
    "linalg_ldl_factor_ex": ("linalg.ldl_factor", "linalg.ldl_factor_ex"),
    "linalg_ldl_solve": ("linalg.ldl_solve",),
    "linalg_lstsq": ("linalg.lstsq",),
    "linalg_matrix_exp": ("linalg.matrix_exp", "matrix_exp", "Tensor.matrix_exp"),
    "mode": ("mode", "Tensor.mode"),
    "multi_margin_loss": ("nn.functional.multi_margin_loss", "nn.MultiMarginLoss"),
    "multilabel_margin_loss_forward": (
        "nn.functional.multilabel_margin_loss",
        "nn.MultiLabelMarginLoss",
    ),
    "ormqr": ("ormqr", "Tensor.ormqr"),
    "poisson": ("poisson",),
    "put": ("put", "Tensor.put", "Tensor.put_"),
    "rrelu_with_noise": ("nn.functional.rrelu", "rrelu", "nn.RReLU"),
    "segment_reduce": ("segment_reduce",),
    "special_airy_ai": ("special.airy_ai",),
    "special_laguerre_polynomial_l": ("special.laguerre_polynomial_l",),
    "special_legendre_polynomial_p": ("special.legendre_polynomial_p",),
    "special_log_ndtr": ("special.log_ndtr",),
    "special_ndtri": ("special.ndtri",),
    "take": ("take", "Tensor.take"),
}

# Functions that reach one of those for some arguments, which only a run can tell.
SOMETIMES = (
    *("nn.functional.adaptive_avg_pool3d", "nn.functional.interpolate"),
    *("nn.functional.adaptive_max_pool3d_with_indices", "linalg.svdvals", "linalg.cond"),
    "nn.functional.fractional_max_pool2d_with_indices",
    "nn.functional.fractional_max_pool3d_with_indices",
)

# These reach theirs unless the output's size is 1 throughout, which is taken as a mean.
POOLING = dict.fromkeys(
    ("nn.functional.adaptive_avg_pool3d", "nn.AdaptiveAvgPool3d"), "_adaptive_avg_pool3d"
)

# They run on the CPU with a warning, whatever the variable says. By function, with its operator.
ALWAYS_FALL_BACK = {"linalg.svd": "linalg_svd", "svd": "linalg_svd", "Tensor.svd": "linalg_svd"}
