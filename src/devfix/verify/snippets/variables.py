"""Turns the user's names and dotted paths into a snippet's: made by it, or stood in for."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix.data.known import CPU, Known, Place
from devfix.libraries.snippets import SAFE_BUILTINS, TENSOR_FIELDS
from devfix.verify.errors import NoSnippet
from devfix.verify.snippets.namespace import FreeVariable, Namespace
from devfix.verify.source import binding
from devfix.verify.source.visits import Frame, Visit
from devfix.verify.standins import roles
from devfix.verify.standins.options import GPU, is_torch_layer, is_wrapper

_VALUES = ("tensor", "array", "device", "generator", "constant", "number", "sequence", "mapping")


class Variables:
    """The state of one snippet's body as it is written."""

    def __init__(self, namespace: Namespace, before: list[Visit] | None) -> None:
        self.namespace = namespace
        self.lines: list[str] = []
        # For the rewritten code, the original's statements.
        self._before = before
        # The paths that the body has assigned to, with the user's line that did it.
        self.made: dict[str, int] = {}
        # Where each was at that time, and each module since it was last moved.
        self.places: dict[str, Place | None] = {}
        self.follows_moves = True
        # The user's nodes that the body holds.
        self.copied: set[ast.AST] = set()
        # The snippet's paths: by `Known.identity`, by the user's class, and by attribute name.
        self._identities: dict[int, str] = {}
        self._instances: dict[str, str] = {}
        self._stored: dict[str, tuple[str, Frame]] = {}
        # The objects whose constructors have stored a container.
        self._holders: set[str] = set()

    def library(self, visit: Visit, parts: list[str]) -> str | None:
        """The snippet's spelling of an allowed name from torch, NumPy or the builtins."""
        target = binding.import_target(visit, parts[0])
        if target is None:
            return None
        for length in range(len(parts), 0, -1):
            name = ".".join([target, *parts[1:length]])
            if (name in self.namespace.vocabulary.names or name in SAFE_BUILTINS) and self._allowed(
                parts[length:]
            ):
                return ".".join([self.spelling(visit, parts[0], target), *parts[1:]])
        return None

    def spelling(self, visit: Visit, name: str, target: str) -> str:
        if target in SAFE_BUILTINS:
            return target.removeprefix("builtins.")
        return self._unbound(visit, name) or self.namespace.imported(target, name)

    def load(self, visit: Visit, parts: list[str], role: str, called: bool = False) -> str:
        """The snippet's source for reading a dotted name. What it lacks becomes a free variable.

        The role "holder" means that the value is only read to set an attribute of it.
        """
        if spelt := self.library(visit, parts):
            return spelt
        path = self._root(visit, parts[0])
        if path not in self.made and (unbound := self._unbound(visit, parts[0])):
            return unbound
        variable: FreeVariable | None = None
        for depth, name in enumerate(parts):
            rest = parts[depth + 1 :]
            known = self._known(visit, parts[: depth + 1], variable)
            path = self._same_object(visit, f"{path}.{name}" if depth else path, known)
            if path in self.made:
                self._follow_move(visit, path, known)
                variable = self.namespace.identities.get(known.identity)
                if rest and (role == "holder" or f"{path}.{rest[0]}" in self.made):
                    continue
                if rest and variable and self._holds(variable, rest, called):
                    path = variable.path
                    continue
                return self._on_value(visit, path, parts, rest, role, called)
            variable = self._free_variable(
                path, known, variable if depth and path.endswith(f".{name}") else None
            )
            self._follow_move(visit, path, known)
            if not rest:
                variable.roles += [role] * (role != "holder")
            elif not self._holds(variable, rest, called):
                variable.roles.append(self._receiver_role(variable, rest[0]))
                return self._on_value(visit, path, parts, rest, role, called)
            elif not self.may_have(rest[0]):
                return self.stand_in(visit, ".".join(parts), role)
        return path

    def store(self, visit: Visit, parts: list[str], known: Known) -> str:
        """The snippet's source for assigning to a dotted name."""
        if len(parts) == 1:
            path = self.namespace.name((binding.owner(visit, parts[0]), parts[0]), parts[0])
        elif binding.import_target(visit, parts[0]) or not self.may_have(parts[-1]):
            raise NoSnippet(f"a snippet may not assign to `{'.'.join(parts)}`")
        else:
            path = f"{self.load(visit, parts[:-1], 'holder')}.{parts[-1]}"
            self._stored[parts[-1]] = path, visit.frame
            if known.kind in ("sequence", "mapping") and visit.frame[-1] == "__init__":
                self._holders.add(path.rpartition(".")[0])
        self.made[path] = visit.statement.lineno
        self.places[path] = known.place
        if known.identity:
            self._identities[known.identity] = path
        return path

    def stand_in(self, visit: Visit, text: str, role: str, known: Known | None = None) -> str:
        """A stand-in, with a name of its own, for an expression that is not run."""
        known = known or visit.known(text)
        wanted = text.partition("(")[0].partition("[")[0].removeprefix("self.").lower()
        variable = self._free_variable(
            self.namespace.name((visit.frame, text, "stand-in"), wanted), known, None
        )
        variable.roles.append(role)
        if known.kind == "module" and visit.stops and visit.stops[0].event == "built":
            variable.known = replace(variable.known, place=CPU)
            self._instances[text.partition("(")[0].rpartition(".")[2]] = variable.path
        return variable.path

    def move_holders(self) -> None:
        """Move a module that has stored a container, though no later statement names it.

        The failure may lie inside one of the container's own layers.
        """
        for path in sorted(self._holders):
            variable = self.namespace.free.get(path)
            if (
                self.follows_moves
                and variable
                and variable.is_module
                and self.places.get(path) == CPU
            ):
                self.places[path] = GPU
                self.lines.append(f"{path}.to({self.namespace.device(GPU)})")

    def is_made(self, visit: Visit, parts: list[str]) -> bool:
        root = self.namespace.named((binding.owner(visit, parts[0]), parts[0]))
        return root is not None and ".".join([root, *parts[1:]]) in self.made

    def has(self, known: Known) -> bool:
        """Whether the body has made this very module or optimizer."""
        return known.identity in self._identities

    def _root(self, visit: Visit, name: str) -> str:
        """A variable that omitted statements have put elsewhere is another variable."""
        key = binding.owner(visit, name), name
        path, known = self.namespace.name(key, name), visit.known(name)
        if known.kind != "tensor" or known.place in (None, CPU):
            return path
        if path in self.made:
            stale = self.places[path] == CPU and binding.rebound(visit, name, self.made[path])
        else:
            stale = path in self.namespace.free and self.namespace.free[path].known.place == CPU
        return self.namespace.name((*key, known.place), name) if stale else path

    def _unbound(self, visit: Visit, name: str) -> str | None:
        rewritten = self._before is not None and (visit.is_changed)
        is_read = rewritten and name in binding.names_in(visit.statement)
        if not is_read or binding.is_bound(visit, name, self._before or []):
            return None
        return self.namespace.name(("unbound", name), f"unbound_{name}")

    def _known(self, visit: Visit, parts: list[str], owner: FreeVariable | None) -> Known:
        known = visit.known(".".join(parts))
        if parts == ["self"]:
            if visit.frame[-1] == "__init__" and known.kind == "module":
                return replace(known, place=CPU)
            return replace(known, kind="object") if known.kind == "unknown" else known
        if not (owner and owner.is_module and known.kind in ("module", "tensor")):
            return known
        # What is where its module is now began where the module began.
        with_owner = known.place and known.place == visit.known(".".join(parts[:-1])).place
        registered = known.place is None and (known.kind == "module" or known.parameter)
        return replace(known, place=owner.known.place) if with_owner or registered else known

    def _same_object(self, visit: Visit, path: str, known: Known) -> str:
        """The path by which the snippet already has this module, optimizer or stored value."""
        if path in self.made:
            return path
        if known.identity in self._identities:
            return self._identities[known.identity]
        if known.identity in self.namespace.identities:
            return self.namespace.identities[known.identity].path
        if path == "self" and len(visit.frame) > 2 and visit.frame[-2] in self._instances:
            return self._instances[visit.frame[-2]]  # of several that a loop has built
        stored, frame = self._stored.get(path.rpartition(".")[2], (path, visit.frame))
        if "." in path and frame != visit.frame and known.place == self.places.get(stored):
            holder = stored.rpartition(".")[0]
            self._follow_move(visit, holder, Known("module"))
            return stored
        return path

    def _free_variable(self, path: str, known: Known, owner: FreeVariable | None) -> FreeVariable:
        variable = self.namespace.free_variable(path, known, owner, new=self._before is not None)
        self.places.setdefault(path, variable.known.place)
        if self._before is None:
            variable.lines.add(len(self.lines) + 1)
        return variable

    def _follow_move(self, visit: Visit, path: str, known: Known) -> None:
        """Move a module that statements outside the snippet have moved since it was last seen."""
        variable = self.namespace.free.get(path)
        is_module = known.kind == "module" and (
            path in self.made or (variable and variable.is_module)
        )
        if not (self.follows_moves and is_module) or any(s.event == "moved" for s in visit.stops):
            return
        place = known.place or (GPU if path == "self" and self.places.get(path) == CPU else None)
        if place and place != CPU and place != self.places.get(path):
            self.places[path] = place
            self.lines.append(f"{path}.to({self.namespace.device(place)})")

    def _holds(self, variable: FreeVariable, rest: list[str], called: bool) -> bool:
        """Whether the next attribute is the user's own, which needs a stand-in too."""
        known, vocabulary, attribute = variable.known, self.namespace.vocabulary, rest[0]
        if known.kind in _VALUES or known.kind in ("optimizer", "state"):
            return False
        if called and len(rest) == 1:
            return False
        if known.kind == "module":
            if is_torch_layer(known):
                return attribute not in vocabulary.attributes
            return not is_wrapper(known) or attribute == "module"
        return known.kind != "unknown" or attribute not in TENSOR_FIELDS

    def _receiver_role(self, variable: FreeVariable, attribute: str) -> str:
        vocabulary = self.namespace.vocabulary
        maybe_tensor = attribute in vocabulary.tensor and variable.known.kind not in (
            "module",
            "object",
        )
        if attribute in vocabulary.module and not maybe_tensor:
            return "module"
        return roles.of_receiver(attribute) or "tensor"

    def _on_value(
        self, visit: Visit, path: str, parts: list[str], rest: list[str], role: str, called: bool
    ) -> str:
        # Reading what a wrapper lacks is harmless, and is the very bug.
        of_wrapper = rest and is_wrapper(visit.known(".".join(parts[: -len(rest)])))
        if self._allowed(rest) or (of_wrapper and all(map(self.may_have, rest))):
            return ".".join([path, *rest])
        if called and self._allowed(rest[-1:]):
            # In `batch.labels.to(device)` the stand-in is for the labels, and the method is run.
            receiver = ".".join(parts[:-1])
            role = roles.of_receiver(rest[-1]) or "tensor"
            return f"{self.stand_in(visit, receiver, role)}.{rest[-1]}"
        return self.stand_in(visit, ".".join(parts), role)

    def _allowed(self, attributes: list[str]) -> bool:
        return self.namespace.vocabulary.attributes.issuperset(attributes)

    def may_have(self, attribute: str) -> bool:
        """Whether a stand-in may get it: on a real object it leads to no files, code or frames."""
        return attribute not in self.namespace.vocabulary.withheld and not attribute.startswith(
            ("__", "gi_", "f_")
        )
