"""The names and stand-ins that the before and after snippets of one rewrite share."""

from __future__ import annotations

import builtins
import keyword
import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace

from devfix.cuda.worker.protocol import StandIn
from devfix.data.known import CPU, Known, Place
from devfix.verify.snippets import preamble
from devfix.verify.standins import roles
from devfix.verify.standins.options import (
    ANYWHERE,
    GPU,
    Option,
    Options,
    is_torch_layer,
    is_wrapper,
)


@dataclass(frozen=True)
class Vocabulary:
    """What a snippet may name, as the worker found it in its torch."""

    names: frozenset[str]
    attributes: frozenset[str]
    tensor: frozenset[str]
    module: frozenset[str]
    # Attributes of real objects that are not allowed, so that no stand-in may have one either.
    withheld: frozenset[str]


@dataclass(eq=False)
class Part:
    """A value that the statements read and do not make."""

    path: str
    known: Known
    owner: Part | None = None
    # How the statements use the value itself. One with no role only holds attributes.
    roles: list[str] = field(default_factory=list)
    # The lines of the baseline that read it.
    lines: set[int] = field(default_factory=set)
    # The rewrite alone reads it.
    new: bool = False
    # If its place is not known, a challenge tries it on the CPU too.
    roams: bool = False
    # In a challenge, the kinds that it is tried as in place of its own.
    kinds: tuple[Known, ...] = ()

    @property
    def is_module(self) -> bool:
        undecided = self.known.kind in ("unknown", "object", "function", "import")
        return self.known.kind == "module" or (undecided and "module" in self.roles)


class Namespace:
    def __init__(self, vocabulary: Vocabulary, machine: int, lenient: bool) -> None:
        self._lenient = lenient
        self.vocabulary = vocabulary
        self._machine = machine
        self.parts: dict[str, Part] = {}
        self.identities: dict[int, Part] = {}
        # The snippet's name for each import, by its target.
        self.imports = dict(preamble.IMPORTS)
        self.literals: list[int] = []
        self.keys: list[str] = []
        self.doubles = False
        # The statements being written are beside the bug's trail, where less is known.
        self.off_trail = False
        self._names: dict[Hashable, str] = {}
        self._taken = {*preamble.NAMES, *dir(builtins)}

    def name(self, key: Hashable, wanted: str) -> str:
        """The snippet's name for a variable: the user's own, unless another has it."""
        if key not in self._names:
            stem = re.sub(r"\W+", "_", wanted)[:30].rstrip("_") or "_"
            stem = stem if stem.isidentifier() and not keyword.iskeyword(stem) else f"value_{stem}"
            name, number = stem, 1
            while name in self._taken:
                number += 1
                name = f"{stem}_{number}"
            self._taken.add(name)
            self._names[key] = name
        return self._names[key]

    def named(self, key: Hashable) -> str | None:
        return self._names.get(key)

    def imported(self, target: str, wanted: str) -> str:
        if target not in self.imports:
            self.imports[target] = self.name(("import", target), wanted)
        return self.imports[target]

    def part(self, path: str, known: Known, owner: Part | None, new: bool) -> Part:
        if path not in self.parts:
            self.parts[path] = Part(path, known, owner, new=new, roams=self.off_trail)
            if known.identity:
                self.identities.setdefault(known.identity, self.parts[path])
        part = self.parts[path]
        part.roams &= self.off_trail
        if part.known.kind == "unknown" and known.kind != "unknown":
            part.known = replace(known, place=part.known.place or known.place)
        return part

    def device(self, place: Place) -> str:
        if place == ANYWHERE:
            return "anywhere"
        if place.index is None or (place.index == 0 and self._machine < 2):
            return "gpu"
        return f"gpu{min(place.index, 1)}"

    def stand_ins(self, after: str) -> list[StandIn]:
        return [
            StandIn(
                *self._binding(part),
                [it.source for it in options],
                [it.sort for it in options],
                sorted(part.lines),
            )
            for part, options in self._with_options(after)
        ]

    def unplaced(self, after: str) -> Iterator[str]:
        """What the rewrite takes a device from, though the analysis did not find where it is."""
        for part in self.parts.values():
            placed = part.known.place or (part.owner and part.owner.known.place)
            source = {"device", "tensor", "module"} & {*part.roles}
            moved = re.search(rf"(?<![\w.]){re.escape(part.path)}\.(to|cuda|cpu)\(", after)
            if part.new and source and not moved and not placed and part.known.kind != "constant":
                yield part.path

    def _with_options(self, after: str) -> Iterator[tuple[Part, list[Option]]]:
        doubles = self.doubles and any(is_torch_layer(it.known) for it in self.parts.values())
        for part in self.parts.values():
            default = ANYWHERE if part.roams else GPU
            maker = Options(self.device, self.literals, self.keys, default, doubles)
            owner, attribute = part.owner, part.path.rpartition(".")[2]
            if owner and self._has_already(owner, attribute):
                continue
            hint = roles.of_name(attribute)
            known, uses = part.known, part.roles
            if uses and (device := self.parts.get(f"{part.path}.device")):
                known, uses = (
                    replace(known, place=known.place or device.known.place),
                    ["tensor", *uses],
                )
            if (
                self._lenient
                and known.place == CPU
                and not part.new
                and f"{part.path}.device" not in after
            ):
                known = replace(known, place=None)
            if part.kinds:
                yield part, [it for kind in part.kinds for it in maker.examples(kind, uses)]
            elif part.is_module:
                yield part, maker.options(replace(known, kind="module"), uses)
            elif not uses:
                yield part, [Option("SimpleNamespace()", "object")]
            else:
                vague = {*uses} <= {"operand", "subscript", "any"} or hint in ("mask", "index")
                uses = [hint, *uses] if hint and vague and not roles.NUMERIC & {*uses} else uses
                uses = sorted(uses, key=lambda use: use == "operand")
                yield part, maker.options(known, [use for use in uses if use != "any"])

    def _has_already(self, owner: Part, attribute: str) -> bool:
        if is_wrapper(owner.known):
            return attribute == "module"
        if owner.is_module:
            return is_torch_layer(owner.known) and attribute in self.vocabulary.attributes
        return bool(owner.roles) and attribute in self.vocabulary.tensor

    def _binding(self, part: Part) -> tuple[str, str]:
        owner, known = part.owner, part.known
        follows = not part.kinds and owner and owner.is_module and known.place == owner.known.place
        if follows and known.kind == "tensor" and not known.parameter:
            holder, _, name = part.path.rpartition(".")
            return f'{holder}.register_buffer("{name}", ', ")"
        return f"{part.path} = ", ""
