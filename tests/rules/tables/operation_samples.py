"""Arguments that work for each operation, as source, which both torch and devfix can read."""

import re
from functools import cache

import torch

from devfix.libraries.pytorch_operations import MIXING

TENSORS = {
    "ROW": "torch.full((3,), 0.5)",
    "SQUARE": "(torch.eye(3) / 2 + 0.1)",
    "DOUBLES": "torch.ones(3, dtype=torch.double)",
    "CUBE": "torch.ones(3, 3, 3)",
    "IMAGE": "torch.ones(3, 3, 3, 3)",
    "VOLUME": "torch.ones(3, 3, 3, 3, 3)",
    "GRID": "torch.ones(3, 2, 2, 2)",
    "PAIRS": "torch.ones(3, 2)",
    "THETA": "torch.ones(1, 2, 3)",
    "SPECTRUM": "torch.ones(2, 9, dtype=torch.cfloat)",
    "INDEX": "torch.arange(3)",
    "INDICES": "torch.zeros(3, 3, dtype=torch.long)",
    "PIVOTS": "torch.tensor([1, 2, 3], dtype=torch.int32)",
    "MASK": "torch.ones(3, 3, dtype=torch.bool)",
    **{f"ARGMAX{n}": f"torch.zeros({(3,) * n}, dtype=torch.long)" for n in (3, 4, 5)},
    # These have no dimension.
    "HALF": "torch.tensor(0.5)",
    "ZERO": "torch.tensor(0)",
    "TRUE": "torch.tensor(True)",
}
SCALARS = {torch.float32: "HALF", torch.int64: "ZERO", torch.bool: "TRUE"}
TENSOR = re.compile(rf"\b(?:{'|'.join(TENSORS)})\b")

# The rest take `SQUARE` for each operand.
_GROUPS = {
    "INDEX, INDEX": "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift"
    " gcd lcm",
    "DOUBLES, ROW": "torch.Tensor.float_power_",
    "MASK, SQUARE, SQUARE": "where",
    "SQUARE, MASK, HALF": "masked_fill",
    "SQUARE, MASK": "masked_select",
    "SQUARE, MASK, SQUARE": "masked_scatter",
    "ROW, ROW": "outer ger dot vdot cross bucketize meshgrid cartesian_prod"
    " torch.Tensor.bernoulli_",
    "ROW, ROW, sorter=INDEX": "searchsorted",
    "SQUARE, ROW": "mv prelu orgqr householder_product tensorsolve quantile nanquantile",
    "ROW, SQUARE, ROW": "addmv",
    "SQUARE, ROW, ROW": "addr",
    "SQUARE, ROW, SQUARE": "ormqr",
    "CUBE, CUBE": "bmm",
    "SQUARE, CUBE, CUBE": "addbmm",
    "CUBE, CUBE, CUBE": "baddbmm",
    "SQUARE, SQUARE": "block_diag chain_matmul view_as expand_as reshape_as copy max min",
    "SQUARE, SQUARE, upper=True": "solve_triangular",
    "SQUARE, SQUARE, PIVOTS": "torch.lu_solve torch.Tensor.lu_solve",
    "SQUARE, PIVOTS, SQUARE": "lu_solve ldl_solve",
    "[ROW, ROW]": "cat concat concatenate stack hstack vstack dstack column_stack row_stack"
    " multi_dot",
    "'...,...', ROW, ROW": "einsum",
    "SQUARE, 0, INDICES": "gather",
    "SQUARE, 0, INDEX": "index_select",
    "SQUARE, 0, INDEX, HALF": "index_fill",
    "SQUARE, 0, INDICES, SQUARE": "scatter scatter_add",
    "SQUARE, 0, INDICES, SQUARE, 'sum'": "scatter_reduce",
    "SQUARE, 0, INDEX, SQUARE": "index_add index_copy",
    "SQUARE, 0, INDEX, SQUARE, 'prod'": "index_reduce",
    "SQUARE, (INDEX,), SQUARE": "index_put",
    "SQUARE, INDEX, ROW": "put cross_entropy nll_loss",
    "SQUARE, INDEX": "take take_along_dim torch.embedding",
    "SQUARE, INDEX, 0": "repeat_interleave",
    "SQUARE, SQUARE, ROW": "linear cosine_embedding_loss",
    "SQUARE, SQUARE, CUBE, ROW": "bilinear",
    "CUBE, CUBE, ROW": "conv1d conv_transpose1d",
    "CUBE, CUBE, ROW, [1], [0], [1], False, [0], 1": "convolution",
    "IMAGE, IMAGE, ROW": "conv2d conv_transpose2d",
    "VOLUME, VOLUME, ROW": "conv3d conv_transpose3d",
    "CUBE, ARGMAX3, 1": "max_unpool1d",
    "IMAGE, ARGMAX4, 1": "max_unpool2d",
    "VOLUME, ARGMAX5, 1": "max_unpool3d",
    "INDEX, SQUARE": "embedding",
    "INDEX, SQUARE, INDEX, mode='sum', per_sample_weights=ROW": "embedding_bag",
    "SQUARE, INDEX, INDEX": "torch.embedding_bag",
    "IMAGE, GRID": "grid_sample",
    "CUBE, ROW, ROW, ROW, ROW": "batch_norm instance_norm",
    "CUBE, ROW, ROW, ROW, ROW, True, 0.1, 0.1, False": "torch.batch_norm torch.instance_norm",
    "SQUARE, (3,), ROW, ROW": "layer_norm",
    "SQUARE, (3,), ROW": "rms_norm",
    "SQUARE, 1, ROW, ROW": "group_norm",
    "ROW, ROW, weight=ROW": "mse_loss l1_loss huber_loss",
    "ROW, ROW, ROW, pos_weight=ROW": "binary_cross_entropy_with_logits",
    "ROW, ROW, False, False, 0.1, 1": "torch.poisson_nll_loss",
    "SQUARE, INDEX, weight=ROW": "multi_margin_loss",
    "SQUARE, INDICES": "multilabel_margin_loss",
    "SQUARE, SQUARE, INDEX, linear_bias=ROW, weight=ROW": "linear_cross_entropy",
    "ROW, 3, 1, 3, ROW, center=False, return_complex=True": "stft",
    "SPECTRUM, 3, 1, 3, ROW": "istft",
    "SQUARE, fweights=INDEX, aweights=ROW": "cov",
    "INDEX, ROW": "bincount",
    "ROW, 1, 0, ROW, ROW": "diff",
    "SQUARE, HALF": "fill",
    "SQUARE, SQUARE, 0": "slice_scatter",
    "SQUARE, ROW, 0, 0": "select_scatter",
    "SQUARE, ROW, 0": "diagonal_scatter",
    "SQUARE, 0, ZERO, 1": "narrow",
    # Those with one operand.
    "SQUARE, 1": "cumprod cumsum log_softmax softmax roll unsqueeze multinomial split chunk"
    " tensor_split topk kthvalue logsumexp",
    "SQUARE, (1,)": "flip tile",
    "SQUARE, 0, 1": "transpose movedim swapaxes select",
    "SQUARE, (1, 0)": "permute pad",
    "SQUARE, (3, 3)": "view reshape expand repeat broadcast_to",
    "SQUARE, 0, 1, 1": "unfold",
    "SQUARE, 0, (3, 1)": "unflatten",
    "CUBE, 1": "avg_pool1d max_pool1d adaptive_avg_pool1d",
    "IMAGE, 2": "interpolate avg_pool2d max_pool2d adaptive_avg_pool2d",
    "INDEX": "one_hot",
    "SPECTRUM": "view_as_real",
    "PAIRS": "view_as_complex",
    "THETA, (1, 1, 2, 2)": "affine_grid",
}
_SAMPLES = {name: text for text, names in _GROUPS.items() for name in names.split()}


def sample(spelling):
    """The arguments for a dotted name."""
    name = spelling.rpartition(".")[2].removesuffix("_")
    operands = len(MIXING[name].parameters) if name in MIXING else 1
    return _SAMPLES.get(spelling) or _SAMPLES.get(name) or ", ".join(["SQUARE"] * operands)


@cache
def tensor(name):
    return eval(TENSORS[name])


def written(arguments, tensors, on_cpu=()):
    """The arguments with these tensors for their own, all on the GPU but for those positions."""
    sources = (
        TENSORS[name] + ".to(device)" * (at not in on_cpu) for at, name in enumerate(tensors)
    )
    return TENSOR.sub(lambda _: next(sources), arguments)
