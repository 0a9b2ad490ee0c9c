"""Traced faults as the facts that the analysis would have found, for the same rules to read."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from devfix.cuda.trace.stacks import Json
from devfix.data.code import dotted_text
from devfix.data.facts import (
    BannedByAutocast,
    BareLoad,
    BfloatToNumpy,
    Clash,
    Fact,
    GeneratorClash,
    HalfOverflow,
    HalfWeights,
    HalfWrite,
    InCollective,
    LegacyDevice,
    Meeting,
    MissingGpu,
    MissingKernel,
    MissingOperator,
    MixedOperands,
    NeedsCpu,
    NeedsCuda,
    Operand,
    PickledWrapper,
    Saved,
    StaleState,
    TooWide,
    TypeString,
)
from devfix.data.known import CPU, Known, Place
from devfix.data.sites import Site, Step
from devfix.planner.devices import device_at
from devfix.planner.gpus import mps_or_cpu
from devfix.run.job_facts import JobFacts, local_names
from devfix.run.operands import expression_giving, operands_of
from devfix.run.sites import CPU_PLACE, Sites, chosen_by, known, learn, look_up, place_at
from devfix.run.trails import Trails, callee_of

_GPU_NAME = re.compile(r"cuda(:\d+)?")
_LOSSES = re.compile(r"loss|entropy")
_JOINS = re.compile(r"(cat|concat|concatenate|stack|array|asarray|mean|sum|pad_sequence)$")
_LOSS_WEIGHTS = ("weight", "pos_weight")
_OF_PRECISION = {"banned": BannedByAutocast, "overflow": HalfOverflow, "bfloat16": BfloatToNumpy}


class Translator:
    def __init__(self, sites: Sites, trails: Trails, faults: Sequence[Json]) -> None:
        self._sites, self._trails, self._jobs = sites, trails, JobFacts(sites)
        # For each origin, in how many clashes between GPUs its tensors take part.
        self._crossings = Counter(
            operand["known"].get("origin") for fault in faults for operand in _on_two_gpus(fault)
        )
        self._by_kind: dict[str, Callable[[Json, Site], Iterator[Fact]]] = {
            **dict.fromkeys(("combine", "update", "index", "state", "replicate"), self._clashes),
            **dict.fromkeys(("numpy", "argument"), self._needs_cpu),
            "generator": self._generator,
            "legacy": self._legacy,
            "missing": self._missing,
            "checkpoint": self._load,
            "float64": self._too_wide,
            "operator": lambda fault, site: iter([MissingOperator(site, 1, fault["operation"])]),
            "kernel": self._missing_kernel,
            "type": lambda fault, site: iter([TypeString(site, 1)]),
            **dict.fromkeys(("sent", "received"), self._in_collective),
            **dict.fromkeys((*_OF_PRECISION, "scaler", "write", "mixed"), self._of_precision),
        }

    def facts(self, fault: Json, site: Site) -> list[Fact]:
        if of_job := self._jobs.fact(fault, site):
            return [of_job]
        translate = self._by_kind.get(fault["kind"])
        if fault["optimizer"]:
            translate = self._stale
        elif fault["pickled"]:
            translate = self._pickled
        facts = translate(fault, site) if translate else ()
        return [replace(fact, backend=fault["backend"]) for fact in facts]

    def _operand(self, traced: Json, site: Site, taken: ast.expr | None = None) -> Operand:
        trail = self._trails.of(traced, site)
        module = (traced["owner"] or {}).get("module")
        if module and (callee := _module_called(site)):
            return Operand(callee, known(module), trail)
        nodes = [node for node in operands_of(site) if node is not taken]
        births = [step.site for step in trail.history()] if trail else []
        node = expression_giving(site, nodes, traced["known"], births)
        value = known(traced["known"])
        if node is not None and not _may_hold_several(site, node):
            learn(site, node, value)
        return Operand(node, value, trail)

    def _partner(self, traced: Json, site: Site, stray: Operand) -> Operand:
        partner = self._operand(traced, site, taken=stray.node)
        callee = _module_called(site)
        if (
            callee
            and callee is not stray.node
            and (partner.node is None or traced["known"]["parameter"])
        ):
            layer = known(look_up(site, callee) or {"kind": "module"})
            partner = Operand(callee, replace(layer, place=partner.known.place), partner.trail)
        return _with_source(partner)

    def _clashes(self, fault: Json, site: Site) -> Iterator[Fact]:
        nowhere = {"kind": "tensor", "place": fault["place"], "parameter": False}
        partner = fault["partner"] or {"known": nowhere, "steps": [], "owner": None}
        if clash := self._split_output(fault, site):
            yield clash
            return
        causes = set()
        for traced in fault["strays"]:
            other = partner
            two_gpus = (
                traced["known"]["place"] not in (CPU_PLACE, None) and fault["partner"] is not None
            )
            if two_gpus and self._should_swap(traced, other, site):
                traced, other = other, traced
            stray = self._operand(traced, site)
            if two_gpus and other["known"]["parameter"] and stray.node is not None:
                # A model that is split over GPUs: its input has to cross here, and no earlier.
                stray = replace(stray, trail=Step("made", replace(site, node=stray.node)))
            cause = stray.trail.history()[0].site.node if stray.trail else stray.node
            if cause is None or cause in causes:
                continue
            causes.add(cause)
            meeting = _meeting(fault, site, stray)
            yield Clash(site, fault["gpus"], meeting, stray, self._partner(other, site, stray))

    def _in_collective(self, fault: Json, site: Site) -> Iterator[Fact]:
        own = Operand(None, Known("tensor", Place("gpu", fault["place"])), None)
        meeting: Meeting = "update" if fault["kind"] == "received" else "combine"
        has_chosen = fault["job"]["current_gpu"] == fault["place"]
        local = local_names(fault["job"], site)
        stray, name = self._operand(fault["strays"][0], site), fault["operation"]
        partner = self._partner(fault["partner"], site, stray) if fault["partner"] else own
        start, gpus = self._sites.of(fault["job"]["started"]), fault["gpus"]
        yield InCollective(site, gpus, meeting, stray, partner, name, has_chosen, local, start)

    def _of_precision(self, fault: Json, site: Site) -> Iterator[Fact]:
        kind, gpus = fault["kind"], fault["gpus"]
        if kind == "scaler":
            yield HalfWeights(site, gpus, self._sites.of(fault["halved"]))
        elif kind == "write":
            source, target = (it["known"]["dtype"] for it in (*fault["strays"], fault["partner"]))
            yield HalfWrite(site, gpus, source, target)
        elif kind == "mixed":
            yield _mixed(fault, site)
        elif kind != "banned" or fault["direct"] or fault["layer"]:
            yield _OF_PRECISION[kind](site, gpus)

    def _split_output(self, fault: Json, site: Site) -> Clash | None:
        """A split model answers on its last GPU. An answer with several uses comes back once."""
        pair = _on_two_gpus(fault)
        for traced, other in zip(pair, pair[::-1], strict=True):
            if self._crossings[traced["known"].get("origin")] < 2 or other["known"]["parameter"]:
                continue
            step = self._trails.out_of_call(traced, site)
            if step and not self._trails.out_of_call(other, site):
                stray = replace(self._operand(traced, site), trail=step)
                partner = self._partner(other, site, stray)
                return Clash(site, fault["gpus"], _meeting(fault, site, stray), stray, partner)
        return None

    def _should_swap(self, stray: Json, partner: Json, site: Site) -> bool:
        """Of values on two GPUs the stray is no weight, and is the one that a literal placed."""
        if stray["known"]["parameter"] != partner["known"]["parameter"]:
            return bool(stray["known"]["parameter"])
        trails = (self._trails.of(traced, site) for traced in (stray, partner))
        named = [bool(trail and _gpu_literal(trail.history()[0].site.node)) for trail in trails]
        return named == [False, True]

    def _pickled(self, fault: Json, site: Site) -> Iterator[Fact]:
        load = self._sites.of(fault["pickled"])
        if load is not None:
            saved = Saved(None, load.span, fault["gpus"] + 1, known(fault["layer"]))
            yield PickledWrapper(load, fault["gpus"], saved, load, site)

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
        if fault["operation"]:
            yield NeedsCuda(site, fault["gpus"], fault["operation"])
        elif literal is not None:
            is_on_gpu = fault["works_on_gpu"] if fault["backend"] == "mps" else fault["gpus"]
            here = Place("gpu", 0) if is_on_gpu else CPU
            scope = site.view.scope().items()
            # With no GPU, only a name that says so is known to follow the machine.
            devices = [
                n for n, v in scope if v.kind == "device" and v.place == here and "device" in n
            ]
            if fault["backend"] == "mps" and is_on_gpu and not devices:
                devices = list(filter(None, [device_at(site, here) or mps_or_cpu(site)]))
            yield MissingGpu(
                site, fault["gpus"], fault["place"], replace(site, node=literal), tuple(devices)
            )

    def _missing_kernel(self, fault: Json, site: Site) -> Iterator[Fact]:
        yield MissingKernel(site, fault["gpus"], fault["error"].partition(": ")[2])

    def _too_wide(self, fault: Json, site: Site) -> Iterator[Fact]:
        moved = [
            it
            for it in fault["strays"][:1]
            if it["known"]["place"] == CPU_PLACE and not it["owner"]
        ]
        trail = self._trails.of(moved[0], site) if moved else None
        yield TooWide(site, 1, fault["partner"]["known"]["dtype"], trail)

    def _load(self, fault: Json, site: Site) -> Iterator[Fact]:
        if callee_of(site) != "torch.load" or not isinstance(site.node, ast.Call):
            return
        keywords = {keyword.arg for keyword in site.node.keywords}
        if len(site.node.args) < 2 and keywords.isdisjoint(("map_location", None)):
            # What becomes of the result is for the analysis to say, whose finding is preferred.
            yield BareLoad(site, fault["gpus"], None, False, direct=True, tag=fault["operation"])

    def _stale(self, fault: Json, site: Site) -> Iterator[Fact]:
        traced = fault["optimizer"]
        restore, move = self._sites.of(traced["restored"]), self._sites.of(traced["moved"])
        if restore is None or move is None or not isinstance(move.node, ast.Call):
            return
        receiver = move.node.func.value if isinstance(move.node.func, ast.Attribute) else None
        module = known((receiver and look_up(move, receiver)) or {"kind": "module"})
        module = replace(module, place=Place("gpu", fault["partner"]["known"]["place"]))
        module = _with_source(Operand(None, module, Step("moved", move))).known
        optimizer = known(traced["known"])
        yield StaleState(site, fault["gpus"], restore, move, optimizer, module, traced["busy"])


def _mixed(fault: Json, site: Site) -> MixedOperands:
    dtype, wanted = (it["known"]["dtype"] for it in (*fault["strays"], fault["partner"]))
    module, nodes = _module_called(site), operands_of(site)
    dtypes = {node: (look_up(site, node) or {}).get("dtype") for node in nodes}
    suspects = [it for it in nodes if dtypes[it] == dtype] or [it for it in nodes if not dtypes[it]]
    if len(suspects) == len(nodes) == 2 and not fault["partner"]["known"]["parameter"]:
        suspects = nodes[1:] if fault["direct"] else []  # the first operand sets the dtype
    operand = suspects[0] if len(suspects) == 1 else None
    others = (it for it in nodes if it is not operand and dtypes[it] in (wanted, None))
    partner = module or next(others, None)
    return MixedOperands(site, fault["gpus"], operand, dtype, wanted, partner, module is not None)


def _on_two_gpus(fault: Json) -> list[Json]:
    """The stray and its partner, if they are tensors on two GPUs."""
    pair = [*fault["strays"][:1], fault["partner"]]
    described = [operand["known"] for operand in pair if operand]
    on_gpus = [
        it for it in described if it["kind"] == "tensor" and it["place"] not in (CPU_PLACE, None)
    ]
    return pair if len(on_gpus) == 2 else []


def _module_called(site: Site) -> ast.expr | None:
    callee = site.node.func if isinstance(site.node, ast.Call) else None
    found = callee and look_up(site, callee)
    return callee if found and found["kind"] == "module" else None


def _may_hold_several(site: Site, node: ast.expr) -> bool:
    """Whether an operand may be a list or a tuple with the traced tensor in it."""
    if isinstance(node, (ast.ListComp, ast.GeneratorExp, ast.Starred, ast.Dict, ast.DictComp)):
        return True
    if not isinstance(site.node, ast.Call):
        return False
    callee = _module_called(site)
    name = ((callee and look_up(site, callee)) or {}).get("name") or callee_of(site) or ""
    position = site.node.args.index(node) if node in site.node.args else None
    return (name == "torch.nn.LSTM" and position == 1) or (
        position == 0 and bool(_JOINS.search(name))
    )


def _with_source(operand: Operand) -> Operand:
    """Say which device put the operand where it is, if the code names one."""
    call = operand.trail.history()[0].site.node if operand.trail else None
    names = []
    if isinstance(call, ast.Call):
        names = [keyword.value for keyword in call.keywords if keyword.arg == "device"]
        names += call.args[:1] if getattr(call.func, "attr", "") in ("to", "cuda") else []
    return replace(operand, known=chosen_by(operand.known, (names and dotted_text(names[0])) or ""))


def _meeting(fault: Json, site: Site, stray: Operand) -> Meeting:
    keywords = site.node.keywords if isinstance(site.node, ast.Call) else []
    weighs = any(each.value is stray.node and each.arg in _LOSS_WEIGHTS for each in keywords)
    if (stray.known.name or "").endswith("Loss") or (weighs and _LOSSES.search(fault["operation"])):
        return "weight"
    kind: Meeting = fault["kind"]
    is_loss = ((fault["layer"] or {}).get("name") or "").endswith("Loss")
    if kind == "combine" and _module_called(site) and not is_loss:
        return "layer"
    # What a library indexes or updates is, to its caller, only an argument.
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
