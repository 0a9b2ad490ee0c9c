"""What CUDA does with dtypes, as data: autocast's lists, and the kernels that it lacks."""

from __future__ import annotations

from typing import Literal

import torch

HALVES = (torch.float16, torch.bfloat16)
_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)

Policy = Literal["lower", "float32", "float32 result", "widest", "banned"]

# From ATen/autocast_mode.h, by ATen name. Which of these a release casts is read from its
# dispatcher, so a name here may be one that the installed torch leaves alone.
_AUTOCAST: dict[Policy, str] = {
    "lower": """
        _convolution _scaled_dot_product_flash_attention _thnn_fused_gru_cell _thnn_fused_lstm_cell
        addbmm addmm addmv addr baddbmm bmm chain_matmul conv1d conv2d conv3d conv_tbc
        conv_transpose1d conv_transpose2d conv_transpose3d convolution cudnn_convolution
        cudnn_convolution_transpose einsum gru_cell linalg_multi_dot linalg_vecdot linear lstm_cell
        matmul mm mv prelu rnn_relu_cell rnn_tanh_cell scaled_dot_product_attention
        """,
    "float32": """
        _upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_nearest_exact1d
        _upsample_nearest_exact2d _upsample_nearest_exact3d acos asin batch_norm
        binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss cosine_similarity
        dist erfinv exp expm1 frobenius_norm group_norm hinge_embedding_loss huber_loss kl_div
        l1_loss linalg_matrix_sqrth
        layer_norm log log10 log1p log2 logsumexp margin_ranking_loss mse_loss multi_margin_loss
        multilabel_margin_loss native_layer_norm nll_loss nll_loss2d norm nuclear_norm pdist
        poisson_nll_loss pow reciprocal renorm rms_norm rsqrt sinh smooth_l1_loss soft_margin_loss
        softplus tan triplet_margin_loss upsample_bicubic2d upsample_bilinear2d upsample_linear1d
        upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_trilinear3d
        """,
    # Unless the call names a dtype.
    "float32 result": """
        cumprod cumsum linalg_matrix_norm linalg_vector_norm log_softmax prod softmax sum
        """,
    "widest": """
        addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot vdot
        """,
    "banned": "binary_cross_entropy",
}
AUTOCAST = {name: policy for policy, names in _AUTOCAST.items() for name in names.split()}

UNSAFE_TO_AUTOCAST = (
    "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast. "
    "Use binary_cross_entropy_with_logits or BCEWithLogitsLoss, and drop the sigmoid before it."
)

# ATen operators whose CPU kernel takes dtypes that CUDA's does not, with the name that CUDA's
# kernel has in its error. torch's OpInfo tables (`dtypesIfCUDA`) list the same.
NO_CUDA_KERNEL: dict[str, tuple[tuple[torch.dtype, ...], str]] = {
    **dict.fromkeys(("addbmm", "addmm", "mm"), (_INTEGERS, "addmm_cuda")),
    **dict.fromkeys(("addmv", "mv"), (_INTEGERS, "addmv_impl_cuda")),
    **dict.fromkeys(("baddbmm", "bmm"), (_INTEGERS, "baddbmm_cuda")),
    **dict.fromkeys(("dot", "vdot"), (_INTEGERS, "dot")),
    "convolution": (_INTEGERS, "slow_conv2d_cuda"),
    "avg_pool2d": (_INTEGERS, "avg_pool2d_out_cuda_frame"),
    "avg_pool3d": (_INTEGERS, "avg_pool3d_out_cuda"),
    "max_pool2d_with_indices": (_INTEGERS, "max_pool2d_with_indices_out_cuda_frame"),
    "max_pool3d_with_indices": (_INTEGERS, "max_pool3d_with_indices_out_frame"),
    **dict.fromkeys(
        ("upsample_bilinear2d", "_upsample_bilinear2d_aa"),
        ((torch.uint8,), "upsample_bilinear2d_out_frame"),
    ),
    **dict.fromkeys(
        ("upsample_bicubic2d", "_upsample_bicubic2d_aa"),
        ((torch.uint8,), "upsample_bicubic2d_out_frame"),
    ),
}

# The rest goes by the names of Python functions and methods.

# Given integers, these may reach an operator above.
REACH_MISSING_KERNELS = frozenset(
    """
    __matmul__ __rmatmul__ addbmm addbmm_ addmm addmm_ addmv addmv_ avg_pool1d avg_pool2d
    avg_pool3d baddbmm baddbmm_ bilinear bmm chain_matmul conv1d conv2d conv3d conv_transpose1d
    conv_transpose2d conv_transpose3d dot einsum inner interpolate linalg_matmul
    linalg_matrix_power linalg_multi_dot linear matmul matrix_power max_pool2d
    max_pool2d_with_indices max_pool3d max_pool3d_with_indices mm mv tensordot vdot
    """.split()  # noqa: SIM905
)

# A gradient scaler's kernel, which takes no bfloat16 on CUDA.
UNSCALE = "_amp_foreach_non_finite_check_and_unscale_"

# Functions whose names start so have no half-precision kernel on CUDA either.
NO_HALF_ON_CUDA = (
    *("linalg_", "special_", "cholesky", "lu", "svd", "cdist", "pdist", "ctc_loss", "polar"),
    *("det", "logdet", "slogdet", "inverse", "pinverse", "qr", "geqrf", "orgqr", "ormqr"),
    *("triangular_solve", "histc", "igamma"),
)

# Functions that take integers or booleans only on CUDA.
INTEGERS_ON_CUDA = frozenset({"histc", "abs", "__abs__", "trace"})

# The ATen operators beneath `torch.fft`, and whether the signal is their result.
TRANSFORMS = {"_fft_r2c": False, "_fft_c2c": False, "_fft_c2r": True}
