"""PyTorch's operations on tensors, by the name that the function and the method share.

An in-place form goes by the name without its `_`. A test holds these tables against the emulator,
over all the operators that torch has.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from devfix.libraries.effects import names

PREFIXES = names("torch torch.nn.functional torch.linalg torch.fft torch.special")

# ---- Operations whose tensors must be on one device

# "broadcast": the highest rank of the operands. "sized": at least one dimension. "follows": that
# too, if every operand has one. "any": perhaps no dimension. "loss": none, unless it is unreduced.
# "tuple": several of any rank. "grids": several sized ones. "first": see the tables for one tensor.
Result = Literal["broadcast", "sized", "follows", "any", "loss", "bool", "tuple", "grids", "first"]


class Parameter(NamedTuple):
    name: str
    position: int | None
    may_be_number: bool
    # When it may be a 0-dim CPU tensor.
    cpu_scalar: Literal["always", "among scalars", "never"]
    is_list: bool
    takes_the_rest: bool


class Operation(NamedTuple):
    result: Result
    parameters: tuple[Parameter, ...]


def _operations(result: Result, groups: dict[str, str]) -> dict[str, Operation]:
    """Each key lists parameters in order, with `_` for one that may be anywhere or is no tensor.

    `?name` may be a number. `~name` may be a 0-dim CPU tensor, and so may `^name` if no operand has
    a dimension. `+name` is a list, `*name` takes the remaining positions, and `name=` has none.
    """
    return {
        name: Operation(result, _parameters(signature))
        for signature, text in groups.items()
        for name in text.split()
    }


def _parameters(signature: str) -> tuple[Parameter, ...]:
    return tuple(
        Parameter(
            word.strip("?~^+*="),
            None if "=" in word else position,
            may_be_number="?" in word,
            cpu_scalar="always" if "~" in word else "among scalars" if "^" in word else "never",
            is_list="+" in word,
            takes_the_rest="*" in word,
        )
        for position, word in enumerate(signature.split())
        if word != "_"
    )


_BROADCAST = {
    "?~input ?~other": "add sub subtract mul multiply div divide true_divide floor_divide fmod"
    " remainder eq ne lt le gt ge greater greater_equal less less_equal not_equal xlogy xlog1py"
    " zeta bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift",
    "~input ?~other": "atan2 arctan2 maximum minimum fmax fmin logical_and logical_or logical_xor"
    " hypot isclose copysign ldexp rsub",
    "?~input ?~exponent": "pow float_power",
    "~input ~values": "heaviside",
    "?~x ?~n": "chebyshev_polynomial_t chebyshev_polynomial_u chebyshev_polynomial_v"
    " chebyshev_polynomial_w shifted_chebyshev_polynomial_t shifted_chebyshev_polynomial_u"
    " shifted_chebyshev_polynomial_v shifted_chebyshev_polynomial_w hermite_polynomial_h"
    " hermite_polynomial_he laguerre_polynomial_l legendre_polynomial_p",
    "~condition ?~input ?~other": "where",
    "input other": "logaddexp logaddexp2 nextafter gcd lcm igamma igammac gammainc gammaincc",
    # Old releases refuse the 0-dim CPU tensor in these two.
    "input end ?~weight": "lerp",
    "input tensor1 ~tensor2": "addcmul",
    "input tensor1 tensor2": "addcdiv",
    "input mask": "masked_fill",
    "input ?min ?max": "clamp clip",
    "real imag": "complex",
    "abs angle": "polar",
    "count prob": "binomial",
}
_SIZED = {
    "input other": "cross tensorsolve",
    "input vec2": "outer ger",
    "input mat2": "mm bmm spmm",
    "input mat1 mat2": "addmm",
    "input mat vec": "addmv",
    "input vec1 vec2": "addr",
    "input batch1 batch2": "addbmm baddbmm",
    "x1 x2": "cdist",
    "A B": "solve",
    "input B": "solve_triangular",
    "input input2": "cholesky_solve orgqr",
    "input input2 input3": "ormqr",
    "input tau": "householder_product",
    "input LU_data LU_pivots": "lu_solve",
    "LD pivots B": "ldl_solve",
    "+tensors": "cat concat concatenate stack hstack vstack dstack column_stack row_stack",
    "*tensors": "block_diag cartesian_prod",
    "*matrices": "chain_matmul",
    "input _ index": "gather index_select index_fill",
    "input _ index ?src": "scatter scatter_add scatter_reduce",
    "input _ index source": "index_add index_copy index_reduce",
    "input index source": "put",
    "input _ ~values": "index_put",
    "input indices": "take_along_dim max_unpool1d max_unpool2d max_unpool3d",
    "input mask": "masked_select",
    "input mask source": "masked_scatter",
    "input weight bias": "linear convolution conv1d conv2d conv3d conv_transpose1d"
    " conv_transpose2d conv_transpose3d",
    "input1 input2 weight bias": "bilinear",
    "input weight": "embedding",
    "input weight offsets _ _ _ _ _ per_sample_weights": "embedding_bag",
    "input grid": "grid_sample",
    "input running_mean running_var weight bias": "batch_norm instance_norm",
    "input _ weight bias": "layer_norm group_norm",
    "input _ weight": "rms_norm",
    "query key value attn_mask": "scaled_dot_product_attention",
    "input _ _ _ window": "stft istft",
    "y x": "cumulative_trapezoid",
}
_FOLLOWS = {
    "^input ^other": "kron",
    "input weight": "prelu",
    "?input boundaries": "bucketize",
    "sorted_sequence ?input sorter=": "searchsorted",
    "?elements ?test_elements": "isin",
}
_ANY = {
    "input other": "matmul vdot",
    "~input ?~other": "inner",
    "~input ~other": "dist",
    "input tensor": "dot",
    "a b": "tensordot",
    "input vec": "mv",
    "~x ~y": "vecdot",
    "y x": "trapezoid trapz",
    "+tensors": "multi_dot",
    "_ ^*operands": "einsum",
    "input index": "take",
    "input fweights= aweights=": "cov",
    "^x1 ^x2": "cosine_similarity",
    "~x1 ~x2": "pairwise_distance",
}
_LOSSES = {
    "input target weight": "cross_entropy nll_loss",
    "input target ^weight": "binary_cross_entropy",
    "~input ~target ~weight _ _ _ ~pos_weight": "binary_cross_entropy_with_logits",
    "^input ^target _ _ _ ^weight": "mse_loss",
    "~input ~target _ _ _ ?~weight": "l1_loss",
    "input target _ _ ^weight": "huber_loss",
    "input target _ _ weight": "multi_margin_loss",
    "input target": "smooth_l1_loss multilabel_margin_loss",
    "~input ~target": "kl_div poisson_nll_loss hinge_embedding_loss",
    "input ~target": "soft_margin_loss",
    "~input ?~target ?~weight": "multilabel_soft_margin_loss",
    "~input ?~target ?~var": "gaussian_nll_loss",
    "input1 input2 ~target": "cosine_embedding_loss",
    "~input1 ~input2 ~target": "margin_ranking_loss",
    "~anchor ~positive ~negative": "triplet_margin_loss triplet_margin_with_distance_loss",
    "input linear_weight target linear_bias= weight=": "linear_cross_entropy",
}
_TUPLES = {
    "A B": "solve_ex",
    "input b": "lstsq",
    "input A": "triangular_solve",
}
_FIRST = {
    "input ?min": "clamp_min",
    "input ?max": "clamp_max",
    "input weights": "bincount",
    "input ?q": "quantile",
    "input ?~q": "nanquantile",
    "input ?repeats": "repeat_interleave",
    "input _ _ prepend append": "diff",
}
MIXING = {
    **_operations("broadcast", _BROADCAST),
    **_operations("sized", _SIZED),
    **_operations("follows", _FOLLOWS),
    **_operations("any", _ANY),
    **_operations("loss", _LOSSES),
    **_operations("bool", {"input other": "equal", "~input ?~other": "allclose"}),
    **_operations("tuple", _TUPLES),
    **_operations("grids", {"*tensors": "meshgrid"}),
    **_operations("first", _FIRST),
}
# If one of these parameters is a number, a 0-dim tensor for another is read as a number too.
NUMBERS_TOGETHER = dict.fromkeys(names("clamp clip"), names("min max"))
# These follow the rules of `target[index] = values`.
INDEXED_WRITES = names("index_put")
# Their other arguments must stay on the CPU.
CPU_POSITIONS = names("tensor_split")

# ---- Operations that go by one tensor

# The result is where the input is, and has its rank.
SAME_RANK = names(
    "abs acos asin atan ceil clamp_min clamp_max clone conj contiguous cos cosh cumprod cumsum"
    " detach erf erfinv exp expm1 flip fliplr flipud floor isfinite isinf isnan log log10 log1p"
    " log2 log_softmax logical_not logit nan_to_num neg reciprocal relu roll round rsqrt sigmoid"
    " sign sin sinh softmax sqrt square tan tanh tril triu trunc t transpose permute movedim"
    " swapaxes argsort bernoulli dropout gelu silu elu leaky_relu softplus logsigmoid normalize pad"
    " interpolate avg_pool1d avg_pool2d max_pool1d max_pool2d adaptive_avg_pool1d"
    " adaptive_avg_pool2d inverse inv cholesky narrow pin_memory deg2rad rad2deg fft ifft rfft"
    " irfft fft2 ifft2 fftshift ifftshift sinc diff rot90 gumbel_softmax"
    " slice_scatter select_scatter diagonal_scatter"
)
# The result is where the input is, and has at least one dimension.
RESHAPING = names(
    "unsqueeze view reshape expand repeat tile flatten unflatten unfold repeat_interleave one_hot"
    " diag diag_embed diagonal multinomial bincount broadcast_to atleast_1d atleast_2d view_as"
    " expand_as reshape_as view_as_real affine_grid"
)
REDUCTIONS = names(
    "sum mean prod std var norm argmax argmin amax amin all any logsumexp count_nonzero nansum"
    " nanmean vector_norm"
)
ANY_RANK = names("squeeze select trace det quantile nanquantile view_as_complex")
# These give a tuple of tensors; the second kind only when told a dimension.
SPLITTING = names("split chunk unbind tensor_split topk sort kthvalue meshgrid svd qr eigh")
EXTREMES = names("max min median mode")
# These change a tensor in place, whatever device their arguments are on.
FILLING = names(
    "copy_ fill_ zero_ normal_ uniform_ random_ bernoulli_ exponential_ fill_diagonal_"
    " requires_grad_ share_memory_"
)

# ---- Where the number of elements comes from

# The arguments are the sizes of the result, one by one or in a list.
GIVEN_SIZES = names(
    "zeros ones empty full rand randn randint arange randperm eye new_zeros new_ones new_empty"
    " new_full view reshape expand broadcast_to repeat tile"
)
# The position and name of the argument that says how many elements are picked along a dimension.
GIVEN_COUNT = {
    "topk": (1, "k"),
    "multinomial": (1, "num_samples"),
    "narrow": (3, "length"),
    "linspace": (2, "steps"),
}
# The result has the elements of the argument.
GIVEN_DATA = names("tensor as_tensor asarray array from_numpy new_tensor Parameter Variable")

# ---- Attention masks that are not read


class Attention(NamedTuple):
    """Parameters of a layer. Told that `mask` is causal, the kernel makes its own in its place."""

    mask: str
    hint: str
    # Merging this one into the mask reads it after all.
    padding: str
    # Without a hint, the layer compares the mask with a causal one, on the mask's own device.
    detects: bool = False
    # Unless this is false, the layer takes a path that reads the mask.
    unless: str | None = None


_TARGET = Attention("tgt_mask", "tgt_is_causal", "tgt_key_padding_mask")
_MEMORY = Attention("memory_mask", "memory_is_causal", "memory_key_padding_mask")
_DECODING = (
    "tgt memory tgt_mask memory_mask tgt_key_padding_mask memory_key_padding_mask tgt_is_causal"
    " memory_is_causal"
)
# The parameters of each layer's `forward`, and the attentions that it computes.
ATTENTION_LAYERS: dict[str, tuple[str, tuple[Attention, ...]]] = {
    "torch.nn.MultiheadAttention": (
        "query key value key_padding_mask need_weights attn_mask average_attn_weights is_causal",
        (Attention("attn_mask", "is_causal", "key_padding_mask", unless="need_weights"),),
    ),
    "torch.nn.TransformerEncoderLayer": (
        "src src_mask src_key_padding_mask is_causal",
        (Attention("src_mask", "is_causal", "src_key_padding_mask"),),
    ),
    "torch.nn.TransformerEncoder": (
        "src mask src_key_padding_mask is_causal",
        (Attention("mask", "is_causal", "src_key_padding_mask", detects=True),),
    ),
    "torch.nn.TransformerDecoderLayer": (_DECODING, (_TARGET, _MEMORY)),
    "torch.nn.TransformerDecoder": (_DECODING, (_TARGET._replace(detects=True), _MEMORY)),
    "torch.nn.Transformer": (
        "src tgt src_mask tgt_mask memory_mask src_key_padding_mask tgt_key_padding_mask"
        " memory_key_padding_mask src_is_causal tgt_is_causal memory_is_causal",
        (
            Attention("src_mask", "src_is_causal", "src_key_padding_mask", detects=True),
            _TARGET._replace(detects=True),
            _MEMORY,
        ),
    ),
}
# What these make is no causal mask until it is changed.
NOT_CAUSAL = names("zeros ones empty full rand randn eye", "torch.")
