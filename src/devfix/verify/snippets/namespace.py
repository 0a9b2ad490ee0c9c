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
class FreeVariable:
    """A value that the statements read and do not make."""

    path: str
    known: Known
    owner: FreeVariable | None = None
    # How the statements use the value itself. One with no role only holds attributes.
    roles: list[str] = field(default_factory=list)
    # The lines of the baseline that read it.
    lines: set[int] = field(default_factory=set)
    # The rewrite alone reads it.
    new: bool = False
    # If its place is not known, a challenge tries it on the CPU too.
    may_be_on_cpu: bool = False
    # In a challenge, the kinds that it is tried as in place of its own.
    kinds: tuple[Known, ...] = ()

    @property
    def is_module(self) -> bool:
        undecided = self.known.kind in ("unknown", "object", "function", "import")
        return self.known.kind == "module" or (undecided and "module" in self.roles)


class Namespace:
    """Gives each of the user's variables one name in all bodies, and collects the free ones."""

    def __init__(
        self, vocabulary: Vocabulary, machine: int, moves_other_operands: bool = False
    ) -> None:
        self._moves_other_operands = moves_other_operands
        self.vocabulary = vocabulary
        self._machine = machine
        # By their dotted names in the snippet.
        self.free: dict[str, FreeVariable] = {}
        # The modules and optimizers among them, by `Known.identity`.
        self.identities: dict[int, FreeVariable] = {}
        # The snippet's name for each import, by its target.
        self.imports = dict(preamble.IMPORTS)
        # What the statements spell out: ints, string keys and float64.
        self.literals: list[int] = []
        self.keys: list[str] = []
        self.doubles = False
        # The statements being written are beside the bug's route, where less is known.
        self.off_route = False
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

    def free_variable(
        self, path: str, known: Known, owner: FreeVariable | None, new: bool
    ) -> FreeVariable:
        if path not in self.free:
            self.free[path] = FreeVariable(
                path, known, owner, new=new, may_be_on_cpu=self.off_route
            )
            if known.identity:
                self.identities.setdefault(known.identity, self.free[path])
        variable = self.free[path]
        variable.may_be_on_cpu &= self.off_route
        if variable.known.kind == "unknown" and known.kind != "unknown":
            variable.known = replace(known, place=variable.known.place or known.place)
        return variable

    def device(self, place: Place) -> str:
        if place == ANYWHERE:
            return "anywhere"
        if place.index is None or (place.index == 0 and self._machine < 2):
            return "gpu"
        return f"gpu{min(place.index, 1)}"

    def stand_ins(self, after: str) -> list[StandIn]:
        return [
            StandIn(
                *self._binding(variable),
                [it.source for it in options],
                [it.sort for it in options],
                sorted(variable.lines),
            )
            for variable, options in self._with_options(after)
        ]

    def unplaced(self, after: str) -> Iterator[str]:
        """What the rewrite takes a device from, though the analysis did not find where it is."""
        for variable in self.free.values():
            placed = variable.known.place or (variable.owner and variable.owner.known.place)
            source = {"device", "tensor", "module"} & {*variable.roles}
            moved = re.search(rf"(?<![\w.]){re.escape(variable.path)}\.(to|cuda|cpu)\(", after)
            if (
                variable.new
                and source
                and not moved
                and not placed
                and variable.known.kind != "constant"
            ):
                yield variable.path

    def _with_options(self, after: str) -> Iterator[tuple[FreeVariable, list[Option]]]:
        doubles = self.doubles and any(is_torch_layer(it.known) for it in self.free.values())
        for variable in self.free.values():
            default = ANYWHERE if variable.may_be_on_cpu else GPU
            maker = Options(self.device, self.literals, self.keys, default, doubles)
            owner, attribute = variable.owner, variable.path.rpartition(".")[2]
            if owner and self._has_already(owner, attribute):
                continue
            hint = roles.of_name(attribute)
            known, uses = variable.known, variable.roles
            if uses and (device := self.free.get(f"{variable.path}.device")):
                known = replace(known, place=known.place or device.known.place)
                uses = ["tensor", *uses]
            if (
                self._moves_other_operands
                and known.place == CPU
                and not variable.new
                and f"{variable.path}.device" not in after
            ):
                known = replace(known, place=None)
            if variable.kinds:
                yield variable, [it for kind in variable.kinds for it in maker.examples(kind, uses)]
            elif variable.is_module:
                yield variable, maker.options(replace(known, kind="module"), uses)
            elif not uses:
                yield variable, [Option("SimpleNamespace()", "object")]
            else:
                vague = {*uses} <= {"operand", "subscript", "any"} or hint in ("mask", "index")
                uses = [hint, *uses] if hint and vague and not roles.NUMERIC & {*uses} else uses
                uses = sorted(uses, key=lambda use: use == "operand")
                yield variable, maker.options(known, [use for use in uses if use != "any"])

    def _has_already(self, owner: FreeVariable, attribute: str) -> bool:
        if is_wrapper(owner.known):
            return attribute == "module"
        if owner.is_module:
            return is_torch_layer(owner.known) and attribute in self.vocabulary.attributes
        return bool(owner.roles) and attribute in self.vocabulary.tensor

    def _binding(self, variable: FreeVariable) -> tuple[str, str]:
        owner, known = variable.owner, variable.known
        follows = (
            not variable.kinds and owner and owner.is_module and known.place == owner.known.place
        )
        if follows and known.kind == "tensor" and not known.parameter:
            holder, _, name = variable.path.rpartition(".")
            return f'{holder}.register_buffer("{name}", ', ")"
        return f"{variable.path} = ", ""
