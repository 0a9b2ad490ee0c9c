"""What devfix knows about libraries: one file of data for each, which nothing has to register.

A file's `EFFECTS` says what its functions and classes do. With `MOVES_BATCHES`, it names modules
whose users' loaders may hand out batches that are on the GPU already, and with `SAVES_FROM_CPU`
those whose users' checkpoints name no GPU.
"""

from __future__ import annotations

import pkgutil
from fnmatch import fnmatchcase
from functools import cache
from importlib import import_module
from types import ModuleType

from devfix.libraries import pytorch
from devfix.libraries.effects import Driver, Effect, Effects, Unreadable

# What unbound names mean in a pasted fragment.
CONVENTIONAL_NAMES = {
    "torch": "torch",
    "nn": "torch.nn",
    "F": "torch.nn.functional",
    "optim": "torch.optim",
    "np": "numpy",
    "DataLoader": "torch.utils.data.DataLoader",
    "Variable": "torch.autograd.Variable",
}
# What these do is built in, so a copy of one inside a project is not read.
NEVER_READ = frozenset({"torch", "numpy", "torchvision"})
# The starts of the names of bases that add nothing to a class.
EMPTY_BASES = ("builtins.object", "abc.ABC", "typing.", "torch.utils.data.")
# The starts of dotted names that are surely none of the project's own.
COMMON_PREFIXES = ("torch.", "numpy.", "json.", "pickle.", "yaml.", "os.")
NUMBER_CONSTANTS = frozenset({"math.pi", "math.inf", "numpy.pi", "torch.pi"})
_SHORT_PREFIXES = {"numpy.": "np.", "matplotlib.pyplot.": ""}
_PLAIN_CLASSES = frozenset(
    {"builtins.int", "builtins.float", "builtins.str", "numbers.Number", "numpy.ndarray"}
    | {"PIL.Image.Image"}
)


@cache
def _files() -> list[ModuleType]:
    return [import_module(f"{__name__}.{file.name}") for file in pkgutil.iter_modules(__path__)]


@cache
def _by_package() -> dict[str, Effects]:
    found: dict[str, Effects] = {}
    for file in _files():
        for name, effect in getattr(file, "EFFECTS", {}).items():
            found.setdefault(name.partition(".")[0], {})[name] = effect
    return found


@cache
def effect_of(name: str) -> Effect | None:
    effects = _by_package().get(name.partition(".")[0], {})
    matching = (effect for pattern, effect in effects.items() if fnmatchcase(name, pattern))
    effect = effects[name] if name in effects else next(matching, None)
    return None if isinstance(effect, Unreadable) else effect


@cache
def _listed_as(list_name: str) -> tuple[str, ...]:
    return tuple(module for file in _files() for module in getattr(file, list_name, ()))


def batch_movers() -> tuple[str, ...]:
    return _listed_as("MOVES_BATCHES")


def cpu_savers() -> tuple[str, ...]:
    return _listed_as("SAVES_FROM_CPU")


@cache
def last_names_with(kind: type[Effect]) -> frozenset[str]:
    """The last names of the functions and classes that have an effect of this kind."""
    listed = (pair for effects in _by_package().values() for pair in effects.items())
    return frozenset(name.rpartition(".")[2] for name, it in listed if isinstance(it, kind))


def drivers() -> frozenset[str]:
    """The last names of the classes that put a program on a GPU."""
    return last_names_with(Driver)


def as_written(name: str) -> str:
    """A dotted name as programs usually write it, for a message."""
    for prefix, short in _SHORT_PREFIXES.items():
        if name.startswith(prefix):
            return short + name.removeprefix(prefix)
    return name


@cache
def canonical(name: str) -> str:
    """The usual spelling of a dotted name."""
    for alias, usual in pytorch.ALIASES.items():
        if name == alias or name.startswith(alias + "."):
            return usual + name[len(alias) :]
    return name


def is_tensor_class(name: str) -> bool:
    return name in pytorch.TENSOR_CLASSES


def is_plain_class(name: str) -> bool:
    return name in _PLAIN_CLASSES


def is_concrete_class(name: str) -> bool:
    """Whether a value is surely no instance of it unless the value is known to be one."""
    return (
        name.startswith("builtins.") or name == "numpy.ndarray" or name in pytorch.CONCRETE_CLASSES
    )
