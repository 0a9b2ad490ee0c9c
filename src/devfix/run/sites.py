"""A traced stack as the sites that rules read, each with a view of its frame."""

from __future__ import annotations

import ast
import zlib
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from devfix.analysis.guesses import LOCAL_RANK_NAME
from devfix.analysis.index.syntax import FUNCTIONS_AND_LAMBDAS, parameters
from devfix.cuda import backends
from devfix.cuda.trace.stacks import Json
from devfix.data.code import Code, Span, dotted_text
from devfix.data.known import CPU, Known, Place
from devfix.data.machine import Machine
from devfix.data.sites import Site
from devfix.libraries import effect_of
from devfix.libraries.effects import Device, Driver
from devfix.run.bound_names import mentioned, surely_bound
from devfix.sources import SourceError

# How a trace writes the CPU, where a GPU is its index.
CPU_PLACE = backends.CPU
_OF_THE_TRACE = ("origin", "is_index", "class", "current")
_PLACED = ("tensor", "generator")
_OPERATIONS = (ast.Call, ast.BinOp, ast.Compare, ast.Subscript)


def place_at(index: int | None) -> Place | None:
    return None if index is None else CPU if index < 0 else Place("gpu", index)


def cuda_gpus(fault: Json) -> int:
    """How many of them the machine has on which a fault was seen."""
    return Machine(fault["gpus"], fault["backend"]).cuda_gpus


def known(described: Json) -> Known:
    fields = {name: value for name, value in described.items() if name not in _OF_THE_TRACE}
    fields["place"] = place_at(described.get("place"))
    fields["items"] = {key: known(item) for key, item in described.get("items", ())}
    return Known(**fields)


def chosen_by(value: Known, name: str) -> Known:
    """Mark a value's place as the choice of the device called `name`, or of `self.name`.

    One run shows only that two places agree on this machine. A device is taken to agree on every
    machine with just the tensors that were moved by a device of its name.
    """
    source = 1 + zlib.crc32(name.rpartition(".")[2].encode())
    return replace(value, place=value.place and replace(value.place, source=source))


class FrameView:
    """What a frame held when the run passed a site."""

    def __init__(
        self, code: Code, around: Sequence[ast.AST], held: Json, learnt: dict[ast.expr, Known]
    ) -> None:
        self._code, self._around, self._held = code, around, held
        # What the run has shown of expressions that are no variables.
        self.learnt = learnt

    def look_up(self, node: ast.expr) -> Json | None:
        """The description of a name, an attribute, or an item under a constant key."""
        if (name := dotted_text(node)) in self._held:
            found: Json = self._held[name]
            return found
        if not isinstance(node, (ast.Attribute, ast.Subscript)):
            return None
        owner = self.look_up(node.value)
        if owner is None:
            return None
        if isinstance(node, ast.Subscript):
            items = dict(owner.get("items", ()))
            key = node.slice.value if isinstance(node.slice, ast.Constant) else "*"
            return items.get(key) or items.get("*")
        if owner["kind"] == "import":
            return {"kind": "import", "name": f"{owner['name']}.{node.attr}"}
        if owner["kind"] == "tensor" and node.attr == "device":
            return {"kind": "device", "place": owner["place"]}
        return None

    def scope(self) -> Mapping[str, Known]:
        return self._scope

    def values(self) -> Mapping[ast.expr, Known]:
        return ChainMap(self._values, self.learnt)

    @cached_property
    def _scope(self) -> dict[str, Known]:
        # A name that was bound on this run's path may not be on another's.
        names = surely_bound(self._code.tree, self._around)
        # A function should not come to depend on a global, but for the program's device;
        # and a module, which may be anywhere, not even on that.
        functions = [node for node in self._around if isinstance(node, FUNCTIONS_AND_LAMBDAS)]
        own = mentioned(functions[0]) if functions else names
        shared = ("import",) if _in_module(self._held) else ("import", "device")
        welcome = {name for name, held in self._held.items() if held["kind"] in shared}
        welcome |= {
            it for it, held in self._held.items() if "device" in shared and _has_device(held)
        }
        return {
            name: self._in_scope(name, held)
            for name, held in self._held.items()
            if (root := name.partition(".")[0]) in names and (root in own or root in welcome)
        }

    @cached_property
    def _values(self) -> dict[ast.expr, Known]:
        return {
            node: self._known(dotted_text(node), found)
            for node in _own_nodes(self._body)
            if isinstance(node, ast.expr) and (found := self.look_up(node))
        }

    @cached_property
    def _body(self) -> ast.AST:
        functions = (
            node for node in reversed(self._around) if isinstance(node, FUNCTIONS_AND_LAMBDAS)
        )
        return next(functions, self._code.tree)

    def _known(self, name: str, held: Json) -> Known:
        """A run shows one value of a variable. The code may give it a constant at other times."""
        others = self._constants.get(name, ()) if held["kind"] in _PLACED else ()
        return replace(known(held), others=tuple(others))

    def _in_scope(self, name: str, held: Json) -> Known:
        if held["kind"] == "device":
            return chosen_by(known(held), name)
        if held.get("is_index") and LOCAL_RANK_NAME.fullmatch(name.rpartition(".")[2]):
            return chosen_by(Known("device", Place("gpu")), name)
        if _has_device(held):
            return Known("object", Place("gpu", held["current"]), has_device=True)
        # On another machine a wrapper may stand in for the module, and hide what is in it.
        owners = (self._held.get(name[:at]) for at, mark in enumerate(name) if mark == ".")
        is_inside = any(owner and owner["kind"] == "module" for owner in owners)
        is_own = name.startswith("self.") and _in_module(self._held)
        return replace(self._known(name, held), doubtful=is_inside and not is_own)

    @cached_property
    def _constants(self) -> dict[str, list[Known]]:
        given: list[tuple[str, ast.expr | None]] = [
            (dotted_text(target), node.value)
            for node in _own_nodes(self._body)
            if isinstance(node, ast.Assign)
            for target in node.targets
        ]
        if isinstance(self._body, FUNCTIONS_AND_LAMBDAS):
            given += [(parameter.arg, default) for parameter, default in parameters(self._body)]
        found: dict[str, list[Known]] = {}
        for name, value in given:
            if name and isinstance(value, ast.Constant):
                found.setdefault(name, []).append(Known("constant", value=value.value))
        return found


def _has_device(held: Json) -> bool:
    """Whether it is a library's object that puts things on the current GPU, and can name it."""
    effect = effect_of(held["class"]) if "class" in held else None
    return isinstance(effect, Driver) and isinstance(effect.members.get("device"), Device)


def _in_module(held: Json) -> bool:
    return "self" in held and held["self"]["kind"] == "module"


def _own_nodes(body: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(body):
        yield child
        if not isinstance(child, FUNCTIONS_AND_LAMBDAS):
            yield from _own_nodes(child)


class Sites:
    def __init__(self, codes: Mapping[str, Code]) -> None:
        self._codes = codes
        self._activations: dict[object, int] = {}
        # By file: whoever reads a view's nodes takes them to lie in that view's code.
        self._learnt: defaultdict[str, dict[ast.expr, Known]] = defaultdict(dict)

    def of(self, stack: Sequence[Json], callee: str = "") -> Site | None:
        """The innermost site. `callee` picks among a line's calls where columns are unknown."""
        site = None
        for frame in stack:
            site = self._site(frame, site, callee if frame is stack[-1] else "")
        return site

    def _site(self, frame: Json, caller: Site | None, callee: str) -> Site | None:
        if not frame["position"][0]:
            return None
        try:
            code = self._codes[frame["path"]]
            node = _node_at(code, frame["position"], callee)
        except (SyntaxError, SourceError, UnicodeError):  # edited since, or for a newer Python
            return None
        if node is None:
            return None
        around = code.enclosing(code.span(node))
        statement = next((n for n in reversed(around) if isinstance(n, ast.stmt)), None)
        if statement is None:
            return None
        function = next((n for n in reversed(around) if isinstance(n, FUNCTIONS_AND_LAMBDAS)), None)
        key = (code.path, function, caller and (caller.activation, caller.node))
        activation = self._activations.setdefault(key, len(self._activations) + 1)
        view = FrameView(code, around, frame["scope"], self._learnt[code.path])
        in_module = _in_module(frame["scope"])
        return Site(code, node, statement, function, activation, caller, view, in_module)


def look_up(site: Site, node: ast.expr) -> Json | None:
    assert isinstance(site.view, FrameView)
    return site.view.look_up(node)


def learn(site: Site, node: ast.expr, value: Known) -> None:
    assert isinstance(site.view, FrameView)
    site.view.learnt.setdefault(node, value)


def _node_at(code: Code, position: Sequence[Any], callee: str) -> ast.expr | None:
    line, end_line, column, end_column = position
    if max(line, end_line or 0) > len(code.line_starts):
        return None
    if column is None:
        return _node_in_line(code, line, callee)
    span = Span(code.path, code.offset(line, column), code.offset(end_line, end_column))
    return _expression_of(next(iter(reversed(code.enclosing(span))), None))


def _expression_of(node: ast.AST | None) -> ast.expr | None:
    if isinstance(node, ast.expr) or node is None:
        return node
    if isinstance(node, (ast.For, ast.AsyncFor)):
        return node.iter
    return next((n for n in ast.walk(node) if isinstance(n, ast.expr)), None)


def _node_in_line(code: Code, line: int, callee: str) -> ast.expr | None:
    """Before Python 3.11 a frame knows only its line."""
    nodes = [n for n in ast.walk(code.tree) if getattr(n, "lineno", None) == line]
    calls = [n for n in nodes if isinstance(n, ast.Call)]
    name = callee.rpartition(".")[2]
    named = [call for call in calls if ast.unparse(call.func).rpartition(".")[2] == name]
    whole = [n for n in nodes if isinstance(n, (ast.For, ast.AugAssign, *_OPERATIONS))]
    return _expression_of(next(iter(named or whole or nodes), None))
