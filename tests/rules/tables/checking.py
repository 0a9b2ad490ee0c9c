"""A check is a generator of `(what, holds)`. It runs as soon as it is defined."""

import pkgutil
import warnings

import torch

from devfix.cuda.versions import RELEASE
from devfix.libraries import pytorch_operations

NAMESPACES = (*sorted(pytorch_operations.PREFIXES), "torch.Tensor")
# The tables describe one release. They name things that older ones lack, and newer ones have more.
_DESCRIBED = (2, 13)
IS_DESCRIBED, IS_OLD = RELEASE == _DESCRIBED, RELEASE < _DESCRIBED


def check(claims):
    warnings.simplefilter("ignore")
    results = list(claims())
    for what, holds in results or [("nothing to check", False)]:
        if not holds:
            print(f"{claims.__name__}: wrong:", what)
    print("checked", claims.__name__)


def find(name):
    try:
        return pkgutil.resolve_name(name)
    except (AttributeError, ImportError):
        return None


def present(names):
    """The dotted names, without those that came after the installed release."""
    return [name for name in names if not IS_OLD or find(name)]


def spellings(name):
    """The functions and the method that go by an operation's name."""
    names = [f"{prefix}.{name}" for prefix in NAMESPACES]
    return {each: find(each) for each in names if callable(find(each))}


def attempt(function, *args, **kwargs):
    """The result, or the exception."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        return error


def raises(function, *args, **kwargs):
    return isinstance(attempt(function, *args, **kwargs), Exception)


def on_gpu(value):
    if isinstance(value, list):
        return [on_gpu(item) for item in value]
    return value.cuda() if torch.is_tensor(value) else value


def is_on_gpu(value):
    return torch.is_tensor(value) and value.is_cuda
