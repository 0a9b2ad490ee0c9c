"""A check is a generator of `(what, holds)`. It runs if the command line names it."""

import pkgutil
import sys
import warnings

import torch

from devfix.libraries import pytorch


def check(claims):
    if claims.__name__ == sys.argv[1]:
        warnings.simplefilter("ignore")
        results = list(claims())
        for what, holds in results:
            if not holds:
                print("wrong:", what)
        print("checked" if results else "nothing to check")


def find(name):
    try:
        return pkgutil.resolve_name(name)
    except (AttributeError, ImportError):
        return None


def spellings(name):
    """The functions and the method that go by an operation's name."""
    names = [f"{prefix}.{name}" for prefix in (*sorted(pytorch.OPERATION_PREFIXES), "torch.Tensor")]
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
