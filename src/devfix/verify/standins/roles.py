"""What a value probably is, going by where it is used and what it is called.

A role only orders the stand-ins that are tried, so a wrong one costs tries and nothing else.
"""

from __future__ import annotations

import re

from devfix.libraries.snippets import ARGUMENT_ROLES, KEYWORD_ROLES, RECEIVER_ROLES, TENSOR_FIRST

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

_ITEM_ROLES = {
    "tensors": "tensor",
    "modules": "module",
    "shape": "int",
    "size": "int",
    "data": "number",
    "indices": "int",
}
NUMERIC = {"int", "size", "dim", "float", "number"}


def of_argument(function: str, position: int, of_torch: bool) -> str:
    """The role of an argument of `torch.function` and the like, or else of a method or builtin."""
    roles = ARGUMENT_ROLES.get(function)
    if roles is None:
        return "int" if function[:1].isupper() else "tensor" if of_torch else "operand"
    if of_torch and function in TENSOR_FIRST:
        roles = ["tensor", *roles]
    return roles[min(position, len(roles) - 1)]


def of_name(name: str) -> str | None:
    return next((role for pattern, role in _BY_NAME if pattern.search(name.lower())), None)


def of_receiver(method: str) -> str | None:
    return RECEIVER_ROLES.get(method)


def of_keyword(name: str | None) -> str:
    """The role of a keyword's value, or of the mapping after `**`."""
    if name is None:
        return "keywords"
    return KEYWORD_ROLES.get(name) or of_name(name) or "operand"


def of_item(role: str) -> str:
    """The role of an item of a list or tuple that has `role`."""
    return _ITEM_ROLES.get(role, role)
