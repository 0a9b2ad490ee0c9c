"""Traced faults as the facts that flow would have found, for the same rules to read."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from devfix.facts import (
    BareLoad,
    Clash,
    DroppedMove,
    Fact,
    GeneratorClash,
    LegacyDevice,
    Meeting,
    MissingGpu,
    NeedsCpu,
    Operand,
    Site,
    StaleState,
)
from devfix.known import CPU, Known, Place
from devfix.run.operands import carrier, operands_of
from devfix.run.sites import Json, Sites, known, look_up, place_at
from devfix.run.trails import Trails, callee_of

_GPU_NAME = re.compile(r"cuda(:\d+)?")
_LOSS_WEIGHTS = ("weight", "pos_weight")


class Translator:
    def __init__(self, sites: Sites, trails: Trails) -> None:
        self._sites, self._trails = sites, trails
        self._by_kind: dict[str, Callable[[Json, Site], Iterator[Fact]]] = {
            **dict.fromkeys(("combine", "update", "index", "state", "replicate"), self._clashes),
            **dict.fromkeys(("numpy", "argument"), self._needs_cpu),
            "generator": self._generator,
            "legacy": self._legacy,
            "missing": self._missing,
            "checkpoint": self._load,
        }

    def facts(self, fault: Json, site: Site) -> list[Fact]:
        translate = self._stale if fault["optimizer"] else self._by_kind.get(fault["kind"])
        return list(translate(fault, site)) if translate else []

    def _operand(self, traced: Json, site: Site, taken: ast.expr | None = None) -> Operand:
        trail = self._trails.of(traced, site)
        module = (traced["owner"] or {}).get("module")
        if module and isinstance(site.node, ast.Call) and _calls_module(site):
            return Operand(site.node.func, known(module), trail)
        nodes = [node for node in operands_of(site) if node is not taken]
        births = [step.site for step in trail.history()] if trail else []
        node = carrier(site, nodes, traced["known"], births)
        whole = node and look_up(site, node)
        contained = whole and whole["kind"] in ("sequence", "mapping")
        return Operand(node, known(whole if whole and contained else traced["known"]), trail)

    def _clashes(self, fault: Json, site: Site) -> Iterator[Fact]:
        partner = fault["partner"] or {
            "known": {"kind": "tensor", "place": fault["place"]},
            "steps": [],
            "owner": None,
        }
        causes = set()
        for traced in fault["strays"]:
            other = partner
            if traced["known"]["place"] != -1 and _is_named_outright(self._trails, partner, site):
                traced, other = other, traced
            stray = self._operand(traced, site)
            steps = stray.trail.history() if stray.trail else []
            if not steps or steps[0].site.node in causes:
                continue
            causes.add(steps[0].site.node)
            with_it = self._operand(other, site, taken=stray.node)
            is_layer = isinstance(site.node, ast.Call) and _calls_module(site)
            if with_it.node is None and is_layer and stray.known.kind != "module":
                assert isinstance(site.node, ast.Call)
                layer = look_up(site, site.node.func) or fault["layer"]
                if layer["place"] == other["known"]["place"]:
                    with_it = Operand(site.node.func, known(layer), with_it.trail)
            if stray.known.kind == "sequence":
                stray = replace(stray, known=known(traced["known"]))
            meeting = _meeting(fault, site, stray, is_layer)
            yield Clash(site, fault["gpus"], meeting, stray, with_it)
            for step in steps:
                if step.event == "dropped":
                    target = place_at(int(traced["steps"][-1]["detail"]))
                    yield DroppedMove(step.site, fault["gpus"], step, CPU, target, False, True)

    def _needs_cpu(self, fault: Json, site: Site) -> Iterator[Fact]:
        name = fault["operation"]
        if fault["kind"] == "numpy" and isinstance(site.node, ast.Call):
            name = callee_of(site) or ast.unparse(site.node.func).rpartition(".")[2]
        operand = self._operand(fault["strays"][0], site)
        yield NeedsCpu(site, fault["gpus"], fault["kind"], name, operand)

    def _generator(self, fault: Json, site: Site) -> Iterator[Fact]:
        generator, target = self._operand(fault["strays"][0], site), place_at(fault["place"])
        if fault["direct"] and generator.node is not None and target is not None:
            name = callee_of(site) or fault["operation"]
            yield GeneratorClash(site, fault["gpus"], generator, target, name)

    def _legacy(self, fault: Json, site: Site) -> Iterator[Fact]:
        if (
            not fault["direct"]
            or not isinstance(site.node, ast.Call)
            or ".cuda." in fault["operation"]
        ):
            return
        data = None
        if fault["strays"]:
            data = self._operand(fault["strays"][0], site)
        elif site.node.args:
            node = site.node.args[0]
            data = Operand(node, site.view.values().get(node, Known("unknown")), None)
        yield LegacyDevice(site, fault["gpus"], fault["operation"], data, Place("gpu", 0))

    def _missing(self, fault: Json, site: Site) -> Iterator[Fact]:
        literal = _gpu_literal(site.node)
        if literal is not None:
            here = Place("gpu", 0) if fault["gpus"] else CPU
            scope = site.view.scope().items()
            # With no GPU, only a name that says so is known to follow the machine.
            devices = [
                n for n, v in scope if v.kind == "device" and v.place == here and "device" in n
            ]
            yield MissingGpu(
                site, fault["gpus"], fault["place"], replace(site, node=literal), tuple(devices)
            )

    def _load(self, fault: Json, site: Site) -> Iterator[Fact]:
        if callee_of(site) != "torch.load" or not isinstance(site.node, ast.Call):
            return
        keywords = {keyword.arg for keyword in site.node.keywords}
        if len(site.node.args) < 2 and keywords.isdisjoint(("map_location", None)):
            only_restores = _only_restores(site)
            yield BareLoad(site, fault["gpus"], None, only_restores, not only_restores)

    def _stale(self, fault: Json, site: Site) -> Iterator[Fact]:
        traced = fault["optimizer"]
        restore, move = self._sites.of(traced["restored"]), self._sites.of(traced["moved"])
        if restore is None or move is None or not isinstance(move.node, ast.Call):
            return
        receiver = move.node.func.value if isinstance(move.node.func, ast.Attribute) else None
        module = known((receiver and look_up(move, receiver)) or {"kind": "module"})
        module = replace(module, place=Place("gpu", fault["partner"]["known"]["place"]))
        optimizer = known(traced["known"])
        yield StaleState(site, fault["gpus"], restore, move, optimizer, module, traced["busy"])


def _calls_module(site: Site) -> bool:
    callee = look_up(site, site.node.func) if isinstance(site.node, ast.Call) else None
    return callee is not None and callee["kind"] == "module"


def _meeting(fault: Json, site: Site, stray: Operand, is_layer: bool) -> Meeting:
    keywords = site.node.keywords if isinstance(site.node, ast.Call) else []
    if (stray.known.name or "").endswith("Loss") or any(
        keyword.value is stray.node
        and keyword.arg in _LOSS_WEIGHTS
        and "linear" not in fault["operation"]
        for keyword in keywords
    ):
        return "weight"
    kind: Meeting = fault["kind"]
    if (
        kind == "combine"
        and is_layer
        and not ((fault["layer"] or {}).get("name") or "").endswith("Loss")
    ):
        return "layer"
    return kind if fault["direct"] or kind not in ("index", "update") else "combine"


def _gpu_literal(node: ast.AST) -> ast.expr | None:
    """The `.cuda()` call or the string that names a GPU in so many words."""
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "cuda":
        return node
    arguments = (
        [*node.args, *(k.value for k in node.keywords)] if isinstance(node, ast.Call) else []
    )
    for argument in arguments:
        if isinstance(argument, ast.Constant) and _GPU_NAME.fullmatch(str(argument.value)):
            return argument
        if isinstance(argument, ast.Call) and ast.unparse(argument.func).endswith("device"):
            return _gpu_literal(argument)
    return None


def _is_named_outright(trails: Trails, traced: Json, site: Site) -> bool:
    """Of two values on two GPUs, the stray is the one whose GPU a literal names."""
    trail = trails.of(traced, site)
    return trail is not None and _gpu_literal(trail.history()[0].site.node) is not None


def _only_restores(site: Site) -> bool:
    """Whether what is loaded goes to `load_state_dict` and nowhere else."""
    scope = site.function or site.code.tree
    restored = {
        part
        for call in ast.walk(scope)
        if isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "load_state_dict"
        for argument in call.args
        for part in ast.walk(argument)
    }
    match site.statement:
        case ast.Assign([ast.Name(name)], value) if value is site.node:
            uses = [n for n in ast.walk(scope) if isinstance(n, ast.Name) and n.id == name]
            loads = [use for use in uses if isinstance(use.ctx, ast.Load)]
            return bool(loads) and restored.issuperset(loads)
    return site.node in restored
