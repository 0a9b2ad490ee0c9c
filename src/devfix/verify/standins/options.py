"""The Python expressions that can stand for a value, likeliest first."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from devfix.data.known import CPU, UNKNOWN, Known, Place
from devfix.libraries.pytorch import CAST_METHODS
from devfix.libraries.snippets import LAYER_ARGUMENTS, SHAPING_KEYWORDS, STACKED_LAYERS

GPU = Place("gpu")
# Not a place of the analysis: a challenge tries both the GPU and the CPU for it.
ANYWHERE = Place("caller", -1)
_LARGEST_SIZE = 1024
_MOST_ELEMENTS = 70_000
_MOST_EXAMPLES = 3
_ARTICLES = {"array": "an array", "sequence": "a list or a tuple", "mapping": "such a dict"}

_PLAIN_VALUES = {
    "int": ["2", "3", "1", "4", "8"],
    "dim": ["0", "1", "-1"],
    "float": ["0.5"],
    "shape": [
        "(2, 2)",
        "(2,)",
        "(2, 2, 2)",
        "(2, 2, 2, 2)",
        "(1,)",
        "(1, 1, 1)",
        "(1, 1, 1, 1, 1)",
    ],
    "list": ["[0.5, 1.5]", "[[0.5, 1.5], [2.5, 3.5]]", "[1.5]", "[0.5, 1.5, 2.5]"],
    "indices": ["[1, 0]", "[[1, 0], [0, 1]]", "[0]"],
    "array": [
        "np.linspace(0, 1, 4).reshape(2, 2)",
        "np.linspace(0, 1, 4, dtype=np.float32).reshape(2, 2)",
        "np.linspace(0, 1, 2)",
        "np.linspace(0, 1, 2, dtype=np.float32)",
        "np.ones(1)",
        "np.array([True, False])",
        "np.array([1, 0])",
    ],
    "dtype": ["torch.float32", "torch.int64", "torch.bool"],
    "bool": ["True", "False"],
    "str": ['"mean"', '"nearest"', '"constant"', '"ij"'],
    "none": ["None"],
    "keywords": ["{}"],
}
# The families of values to try for each role. A family that is not listed is tried last.
_FAMILIES = {
    "operand": ("float", "int", "float32"),
    "number": ("float", "int"),
    "size": ("int", "shape"),
    "tensor": ("float32", "int64"),
    "index": ("int64", "int"),
    "subscript": ("dim", "int64"),
    "mask": ("mask",),
    "data": ("list", "array", "indices"),
    "indices": ("indices", "int"),
}
_LAST_RESORT = (
    "float32",
    "int",
    "int64",
    "mask",
    "shape",
    "float",
    "list",
    "tensors",
    "bool",
    "none",
)


class Option(NamedTuple):
    source: str
    # What kind of value it is, such as "int" or "float32 (2, 2)". The search varies these first.
    sort: str


def is_torch_layer(known: Known) -> bool:
    """Whether a real layer of its class can stand for it."""
    name = known.name or ""
    return name in LAYER_ARGUMENTS or re.fullmatch(r"torch\.nn\.\w+Loss", name) is not None


def is_wrapper(known: Known) -> bool:
    return known.kind == "module" and (known.name or "").endswith("DataParallel")


@dataclass
class Options:
    """Makes the options for one rewrite's stand-ins."""

    # The snippet's name for the device at a place that is not the CPU.
    device: Callable[[Place], str]
    # The ints and the string keys that the statements spell out.
    literals: Sequence[int]
    keys: Sequence[str]
    # Where a value goes whose place is not known.
    default: Place = GPU
    # The statements spell out float64, which torch's layers mix with nothing else.
    doubles: bool = False

    def options(self, known: Known, roles: Sequence[str]) -> list[Option]:
        found = self._of_kind(known, roles)
        if found is None:
            families = [family for role in roles for family in _FAMILIES.get(role, (role,))]
            if known.place and "device" not in roles:
                families.insert(0, "int64" if "index" in roles else "float32")
            found = self._families([*families, *_LAST_RESORT], known)
        if known.place is None:
            on_gpu = f".to({self.device(self.default)})"
            found += [
                Option(s.removesuffix(on_gpu), f"cpu {t}") for s, t in found[:12] if on_gpu in s
            ]
        return _unique(found)

    def examples(self, known: Known, roles: Sequence[str]) -> list[Option]:
        """A few values of one kind. Their sort names the kind, for a message."""
        if known.kind == "object":
            if known.name != "PackedSequence":
                return [Option("SimpleNamespace()", "an object with no device")]
            packed = (
                f"nn.utils.rnn.pack_sequence([torch.rand(2, {n})] * 2)" for n in (2, *self._sizes())
            )
            return [Option(self._on(it, self.default), "a PackedSequence") for it in packed]
        found = self.options(known, [it for it in roles if it != "any"])[:_MOST_EXAMPLES]
        name = found[0].source if known.kind == "constant" else _ARTICLES.get(known.kind)
        return [Option(it.source, name or f"a {known.kind}") for it in found]

    def _of_kind(self, known: Known, roles: Sequence[str]) -> list[Option] | None:
        match known.kind:
            case "tensor":
                return self._known_tensors(known, roles)
            case "module" if "layers" in roles:
                return [Option(self._on("Layers()", known.place or self.default), "module")]
            case "module" | "device" | "generator" | "array" | "optimizer":
                return self._family(known.kind, known)
            case "number":
                first = ["dim"] if {"dim", "subscript"} & {*roles} else []
                return self._families([*first, "int", "float", "dim", "bool"], known)
            case "constant":
                return self._constants(known.value)
            case "sequence":
                return self._sequences(known, roles)
            case "mapping" | "state":
                return self._mappings(known)
        return None

    def _families(self, families: Iterable[str], known: Known) -> list[Option]:
        return [option for name in dict.fromkeys(families) for option in self._family(name, known)]

    def _family(self, family: str, known: Known) -> list[Option]:
        place = known.place or self.default
        device = 'torch.device("cpu")' if place == CPU else self.device(place)
        if family in _PLAIN_VALUES:
            sources = _PLAIN_VALUES[family] + (
                [str(n) for n in self._sizes()] if family == "int" else []
            )
            return [Option(source, family) for source in sources]
        match family:
            case "device":
                return [
                    Option(f"str({device})" if isinstance(known.value, str) else device, family)
                ]
            case "generator":
                devices = [device] if known.place else ['"cpu"', device]
                return [Option(f"torch.Generator({it}).manual_seed(0)", family) for it in devices]
            case "module":
                cast = ".double()" * (
                    known.dtype == "float64" or (self.doubles and is_torch_layer(known))
                )
                return [Option(self._on(it + cast, place), _sort(it)) for it in self._layers(known)]
            case "modules":
                return [Option(f"[{self._on('Layer()', place)}]", family)]
            case "optimizer":
                return [
                    Option(f"torch.optim.Adam({self._on('Layer()', place)}.parameters())", family)
                ]
            case "lengths":
                return [Option(self._on("torch.tensor([2, 1])", place), family)]
            case "state":
                return [Option(self._on("torch.get_rng_state()", place), family)]
            case "tensors":
                return self._sequences(Known("sequence", items={"*": Known("tensor", place)}), ())
            case "mapping":
                return self._mappings(known)
            case "empty":
                return [Option("[]", family)]
        return self._tensors("bool" if family == "mask" else family, known)

    def _known_tensors(self, known: Known, roles: Sequence[str]) -> list[Option]:
        special = self._families({"lengths", "state"} & {*roles}, known)
        if known.dtype:
            name = known.dtype.removeprefix("torch.")
            dtypes = [CAST_METHODS.get(name, name)]
        else:
            first = (
                ["int64"]
                if {"index", "subscript", "int"} & {*roles}
                else ["mask"] * ("mask" in roles)
            )
            dtypes = [*first, "float32", "int64", "mask"]
        found = special + self._families(dtypes if dtypes != ["bool"] else ["mask"], known)
        if known.parameter:
            return [
                Option(f"nn.Parameter({source})", f"parameter-{sort}") for source, sort in found
            ]
        return found

    def _tensors(self, dtype: str, known: Known) -> list[Option]:
        found, sort = [], "mask" if dtype == "bool" else dtype
        for shape in self._shapes(known.rank, all_sizes=dtype == "float32"):
            size = ", ".join(map(str, shape)) or "()"
            if dtype == "bool":
                source = f"(torch.rand({size}) < 0.8)"
            elif "int" in dtype:
                source = "torch.tensor([1, 0])" if shape == (2,) else f"torch.randint(2, {shape})"
                source = "torch.tensor([0])" if shape == (1,) else source
            else:
                source = f"torch.rand({size})" + ".double()" * (self.doubles and dtype == "float32")
            if dtype not in ("bool", "int64", "float32") and dtype.isidentifier():
                source += f".to(torch.{dtype})"
            found.append(Option(self._on(source, known.place or self.default), f"{sort} {shape}"))
        return found

    def _shapes(self, rank: int | None, all_sizes: bool) -> list[tuple[int, ...]]:
        shapes: list[tuple[int, ...]] = [(2, 2), (2,), (2, 2, 2), (2, 2, 2, 2)]
        shapes += [(1,), (2, 1), (1, 2)]
        if all_sizes:
            shapes += [(2, 1, 4), (2, 1, 4, 4), (2, 1, 4, 4, 4)]  # one channel, for a kernel
        for n in dict.fromkeys([*self._sizes(), 3, 4]) if all_sizes else self._sizes():
            shapes += [(2, n), (n,), (2, 2, n), (n, n), (2, n, 2, 2), (2, n, n), (n, 2)]
        shapes += [(2,) * 5, (2,) * 6, (1, 1, 1), (1, 1, 1, 1), ()]
        small = [shape for shape in shapes if math.prod(shape) <= _MOST_ELEMENTS]
        return small if rank is None else sorted(small, key=lambda shape: len(shape) != rank)

    def _sizes(self) -> list[int]:
        return [n for n in dict.fromkeys(self.literals) if 2 < n <= _LARGEST_SIZE][:4]

    def _layers(self, known: Known) -> list[str]:
        if is_wrapper(known):
            inner = self._layers(known.items.get("module", UNKNOWN))
            return [f"nn.DataParallel({layer})" for layer in inner]
        if not is_torch_layer(known):
            return ["Layer()"]
        assert known.name
        name = known.name.removeprefix("torch.")
        given = {key: it.value for key, it in known.items.items() if type(it.value) in (int, bool)}
        flags = [f"{key}={value}" for key, value in given.items() if key in SHAPING_KEYWORDS]
        template = LAYER_ARGUMENTS.get(known.name)
        if template is None:
            return [f"{name}()"]
        sized = [template.format(n=n) for n in (2, *self._sizes())]
        if template == "{n}, {n}":
            sized += [text for n in self._sizes() for text in (f"2, {n}", f"{n}, 2")]
        if isinstance(given.get(2), int) and known.name in STACKED_LAYERS:
            flags.append(f"num_layers={given[2]}")
        return [f"{name}({', '.join([text, *flags])})" for text in sized]

    def _constants(self, value: object) -> list[Option] | None:
        if isinstance(value, str) and value.startswith("cuda"):
            # On a machine with no GPU it has another value.
            index = int(value[5:]) if value[5:].isdecimal() else None
            return [Option(f"str({self.device(Place('gpu', index))})", "device")]
        if type(value) is int:
            own, small = [Option(repr(value), "int")], self._family("int", UNKNOWN)
            return own + small if abs(value) <= 2 else small + own * (value <= _LARGEST_SIZE)
        if type(value) is float:
            return [Option(repr(value) if math.isfinite(value) else f'float("{value}")', "float")]
        if value is None or type(value) in (bool, str):
            return [Option(repr(value), type(value).__name__)]
        return None

    def _sequences(self, known: Known, roles: Sequence[str]) -> list[Option]:
        if "empty" in roles:
            return [Option("[]", "empty")]
        items = [known.items["*"]] * 2 if "*" in known.items else list(known.items.values())[:8]
        if not any(item.place or item.items for item in items):
            lengths = [f"({'2, ' * len(items)})"] if items and known.name == "tuple" else []
            families = [family for role in roles for family in _FAMILIES.get(role, (role,))]
            fitting = [name for name in families if name in ("shape", "list", "indices", "tensors")]
            guesses = self._families([*fitting, "list", "shape", "tensors"], known)
            return [Option(source, "shape") for source in lengths] + guesses
        brackets = "({},)" if known.name == "tuple" else "[{}]"
        return [Option(brackets.format(", ".join(row)), sort) for row, sort in self._rows(items)]

    def _mappings(self, known: Known) -> list[Option]:
        rest = known.items.get("*", Known("tensor", known.place))
        keys = self.keys if self.keys or known.items.keys() - {"*"} else ["value"]
        items: dict[str | int, Known] = dict.fromkeys(keys, rest)
        items.update({key: item for key, item in known.items.items() if key != "*"})
        form = "Batch({{{}}})" if known.name == "batch" else "{{{}}}"
        return [
            Option(
                form.format(", ".join(f"{k!r}: {it}" for k, it in zip(items, row, strict=True))),
                sort,
            )
            for row, sort in self._rows(list(items.values()))
        ]

    def _rows(self, items: list[Known]) -> Iterable[tuple[list[str], str]]:
        """The items' first options side by side, then their second, and so on."""
        columns = [self.options(item, ["tensor"]) for item in items]
        for rank in range(min(40, max(map(len, columns)))):
            row = [column[rank if rank < len(column) else 0] for column in columns]
            yield [option.source for option in row], f"of-{row[0].sort}"

    def _on(self, source: str, place: Place) -> str:
        return source if place == CPU else f"{source}.to({self.device(place)})"


def _sort(layer: str) -> str:
    """A layer with one size throughout has in its sort the shape that it takes."""
    size = re.search(r"\((\d+), \1\b", layer)
    return f"module (2, {size[1]})" if size else "module"


def _unique(options: list[Option]) -> list[Option]:
    first: dict[str, Option] = {}
    for option in options:
        first.setdefault(option.source, option)
    return list(first.values())
