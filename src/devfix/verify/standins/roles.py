"""What a value probably is, going by where it is used and what it is called.

A role only orders the stand-ins that are tried, so a wrong one costs tries and nothing else.
"""

from __future__ import annotations

import re

# The roles of a function's or method's positional arguments. The last one repeats.
_POSITIONAL = {
    "size": "zeros ones empty rand randn view reshape expand repeat new_zeros new_ones new_empty "
    "tile broadcast_to",
    "int": "arange eye linspace logspace randperm range triu_indices tril_indices hann_window "
    "hamming_window fftfreq rfftfreq int triu tril topk chunk split repeat_interleave unfold "
    "narrow manual_seed",
    "dim": "size transpose permute squeeze unsqueeze softmax log_softmax cumsum flatten unbind "
    "argmax argmin movedim flip sum mean",
    "shape number": "full new_full",
    "int size shape": "randint",
    "data": "tensor as_tensor new_tensor array asarray Tensor FloatTensor DoubleTensor HalfTensor",
    "indices": "LongTensor IntTensor ByteTensor BoolTensor",
    "array": "from_numpy",
    "device": "to device cuda set_device Generator",
    "dtype": "type finfo iinfo astype",
    "tensors dim": "cat concat concatenate stack hstack vstack",
    "dim index tensor": "gather index_select scatter scatter_ scatter_add scatter_add_ index_add "
    "index_add_ index_copy index_copy_ index_fill index_fill_ scatter_reduce scatter_reduce_",
    "mask number": "masked_fill masked_fill_",
    "mask tensor": "where masked_select masked_scatter masked_scatter_",
    "index tensor": "embedding one_hot take bincount",
    "tensor lengths bool": "pack_padded_sequence",
    "state": "set_rng_state set_state",
    "str tensor": "einsum",
    "module str tensor": "setattr",
    "str tensor bool": "register_buffer register_parameter",
    "tensor": "len list tuple zip enumerate iter next type_as expand_as view_as matmul mm bmm dot "
    "copy_ append Parameter Variable",
    "module": "DataParallel Sequential",
    "modules": "ModuleList",
}
_BY_FUNCTION = {
    name: roles.split() for roles, names in _POSITIONAL.items() for name in names.split()
}
# As functions of `torch`, these take the tensor that the method is called on first.
_METHODS_TOO = re.compile(
    "view|reshape|tile|broadcast_to|tri[ul]$|topk|chunk|split|repeat|narrow|transpose|permute|"
    ".*squeeze|.*softmax|cumsum|flatten|unbind|argm|movedim|flip|sum|mean|gather|index_|scatter|"
    "masked_|take"
)

_BY_NAME = [
    (re.compile(pattern), role)
    for pattern, role in {
        "(^|_)(device|dev|map_location)$": "device",
        "dtype$": "dtype",
        "generator$": "generator",
        "^(dim|axis)$": "dim",
        "(^|_)(shape|betas)$": "shape",
        "^(requires_grad|keepdim|batch_first|bidirectional|non_blocking|strict|training|"
        "enforce_sorted|align_corners|persistent|weights_only|(is|use|has|with)_.*)$": "bool",
        "^(lr|eps|p|momentum|dropout|weight_decay|label_smoothing|alpha|beta|gamma)$": "float",
        "^(reduction|mode|indexing)$": "str",
        "mask$": "mask",
        "(^|_)(idx|index|indices|inds?|ids|perm)$": "index",
        "^(num_|n_)|(^|_)(size|len|length|dim|count|steps|width|height|channels|stride|padding|"
        "groups|dilation|[bchwnkij])$": "int",
    }.items()
]

_BY_METHOD = {
    **dict.fromkeys(("append", "extend", "insert"), "empty"),
    **dict.fromkeys(("items", "keys", "values", "get", "update", "setdefault"), "mapping"),
    **dict.fromkeys(("step", "param_groups"), "optimizer"),
    **dict.fromkeys(("astype",), "array"),
    **dict.fromkeys(("startswith", "endswith", "lower", "replace", "removeprefix"), "str"),
}
# Fields that show a thing to be a tensor. `device` and `dtype` do not: settings have them too.
TENSOR_FIELDS = {"shape", "ndim", "T", "mT", "data", "grad", "is_cuda", "requires_grad", "real"}
NUMERIC = {"int", "size", "dim", "float", "number"}


def of_argument(function: str, position: int, of_torch: bool) -> str:
    """The role of an argument of `torch.function` and the like, or else of a method or builtin."""
    roles = _BY_FUNCTION.get(function)
    if roles is None:
        return "int" if function[:1].isupper() else "tensor" if of_torch else "operand"
    if of_torch and _METHODS_TOO.match(function):
        roles = ["tensor", *roles]
    return roles[min(position, len(roles) - 1)]


def of_name(name: str) -> str | None:
    return next((role for pattern, role in _BY_NAME if pattern.search(name.lower())), None)


def of_receiver(method: str) -> str | None:
    return _BY_METHOD.get(method)


def of_keyword(name: str | None) -> str:
    """The role of a keyword's value, or of the mapping after `**`."""
    if name is None:
        return "keywords"
    return (
        {"size": "shape", "weight": "tensor", "pos_weight": "tensor"}.get(name)
        or of_name(name)
        or "operand"
    )


def of_item(role: str) -> str:
    """The role of an item of a list or tuple that has `role`."""
    items = {
        "tensors": "tensor",
        "modules": "module",
        "shape": "int",
        "size": "int",
        "data": "number",
        "indices": "int",
    }
    return items.get(role, role)
