"""A traced value's history as the steps that rules read.

The run notes where a value was made, moved and stored. The hands that it passed through
between are read off the two stacks.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Collection, Sequence
from dataclasses import replace

from devfix.cuda.trace.stacks import Json
from devfix.data.code import Span
from devfix.data.known import UNKNOWN, Known, Place
from devfix.data.sites import (
    AFTER_MOVE,
    PART_OF_BATCH,
    PLAIN_ATTRIBUTE,
    PLAIN_CONTAINER,
    Site,
    Step,
)
from devfix.libraries import pytorch
from devfix.run.operands import expression_giving, operands_of
from devfix.run.sites import CPU_PLACE, Sites, known, learn, look_up


class Trails:
    def __init__(self, sites: Sites, pinned: Collection[Span], closed: bool) -> None:
        """With `closed`, no step is offered as a place for a move: only the use is left."""
        self._sites, self._pinned, self._closed = sites, pinned, closed

    def of(self, operand: Json, use: Site) -> Step | None:
        trail = self._trail(operand, use)
        for step in trail.history() if trail and self._closed else ():
            step.refuted = True
            step.pinned = step.pinned or step.event == "stored"
        return trail

    def out_of_call(self, operand: Json, use: Site) -> Step | None:
        """Where the using function took a tensor from a call that placed it, if into a variable."""
        placed = self._sites.of(operand["steps"][0]["stack"]) if operand["steps"] else None
        callers = list(placed.stack())[1:] if placed else []
        call = next((site for site in callers if site.activation == use.activation), None)
        if call is None or not isinstance(call.statement, ast.Assign):
            return None
        target, value = call.statement.targets[0], call.statement.value
        held = look_up(use, target) if isinstance(target, ast.Name) else None
        if not held or held["kind"] != "tensor" or held["origin"] != operand["known"]["origin"]:
            return None
        learn(call, value, known(held))
        return Step("returned", replace(call, node=value), refuted=self._closed)

    def _trail(self, operand: Json, use: Site) -> Step | None:
        owner = operand["owner"] or {}
        if "module" in owner:
            built = self._sites.of(owner["built"])
            if built is None:
                return None
            first = Step("built", built, detail=owner["module"]["name"] or "")
            learn(built, built.node, known(owner["module"]) if _builds_one(built) else UNKNOWN)
            return self._stored(self._onwards(first, use), owner)
        step = None
        for traced in operand["steps"]:
            site = self._sites.of(traced["stack"], traced["detail"])
            if site is None:
                return None
            step = self._traced(traced, site, step)
            if traced is operand["steps"][0] and step.event in ("made", "loaded"):
                step = self._onwards(step, use)
        if step is None:
            return None
        if not owner:
            step = self._passed(step, use, operand["known"])
        elif step.event != "dropped":
            step = self._stored(step, owner)
        _learn_tensors(step, use, operand["known"])
        if step.history()[0].site.span in self._pinned:
            for each in step.history():
                each.pinned = each.event != "passed"
        return step

    def _traced(self, traced: Json, site: Site, previous: Step | None) -> Step:
        event, detail = traced["event"], traced["detail"]
        if event == "batch":
            target, depth = _loop_target(site, detail)
            if target is not None and depth < 2:
                return Step("batch", replace(site, node=target), detail=PART_OF_BATCH * depth)
            return Step("made", site)
        if event == "made" and callee_of(site) == "torch.load":
            return Step("loaded", site)
        if event == "made":
            return Step("made", site, detail=detail and _factory(site, detail))
        if event == "moved" and (legacy := _legacy_type(site)):
            return Step("made", site, detail=legacy)
        return Step(event, site, previous if event == "dropped" else None)

    def _onwards(self, step: Step, use: Site) -> Step:
        """Follow a new value out of the calls that have ended by the time of its use."""
        running = {site.activation for site in use.stack()}
        site = step.site
        while True:
            statement = site.statement
            if isinstance(statement, (ast.Assign, ast.AnnAssign)) and statement.value is not None:
                target = (
                    statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
                )
                if site.code.span(statement.value).contains(site.span):
                    value = replace(site, node=statement.value)
                    if isinstance(target, (ast.Attribute, ast.Subscript)):
                        return Step("stored", value, step)
                    if isinstance(target, ast.Name) and _gives(statement.value, site.node):
                        step = Step("bound", value, step)
            if site.activation in running or site.caller is None or _is_constructor(site):
                return step
            site = site.caller
            step = Step("returned", site, step)

    def _stored(self, step: Step, owner: Json) -> Step:
        site = self._sites.of(owner.get("stored", ()))
        if site is None:
            return step
        detail = ""
        if owner["holder_moved"]:
            holds_layers = "module" in owner and owner["contained"]
            plain = "" if owner["contained"] else PLAIN_ATTRIBUTE
            detail = (
                AFTER_MOVE if owner["registered"] else PLAIN_CONTAINER if holds_layers else plain
            )
        statement = site.statement
        if isinstance(statement, (ast.Assign, ast.AnnAssign)) and not isinstance(
            site.node, ast.Call
        ):
            if detail == PLAIN_CONTAINER and statement.value and (held := look_up(site, site.node)):
                learn(site, statement.value, known(held))
            site = replace(site, node=statement.value or site.node)
        elif isinstance(site.node, ast.Call) and len(site.node.args) > 1:
            site = replace(site, node=site.node.args[1])
        if step.previous and step.event == "stored":
            step = step.previous
        return Step("stored", site, step, detail)

    def _passed(self, step: Step, use: Site, value: Json) -> Step:
        """Follow a value down the calls that lead to its use."""
        calls = list(use.stack())[::-1]
        activations = [site.activation for site in calls]
        if step.site.activation not in activations or value.get("place") != CPU_PLACE:
            return step
        start = activations.index(step.site.activation)
        births = [each.site for each in step.history()]
        for call, inner in zip(calls[start:], calls[start + 1 :], strict=False):
            node = expression_giving(call, operands_of(call), value, births)
            if node is not None and isinstance(call.node, ast.Call):
                is_input = inner.in_module and getattr(inner.function, "name", "") == "forward"
                step = Step("passed", replace(call, node=node), step, "module" if is_input else "")
        return step


def callee_of(site: Site) -> str | None:
    """The full name of the imported function that is called at `site`."""
    found = look_up(site, site.node.func) if isinstance(site.node, ast.Call) else None
    return found["name"] if found and found["kind"] == "import" else None


def _factory(site: Site, traced: str) -> str:
    """The factory that is called at `site`; none for a builtin that calls it, such as `map`."""
    node = site.node
    if not isinstance(node, ast.Call) or hasattr(builtins, getattr(node.func, "id", "")):
        return ""
    # The user's own spelling tells `torch.fft.fftfreq` from what torch calls it.
    return callee_of(site) or traced


def _legacy_type(site: Site) -> str | None:
    """The CPU type in `x.type(torch.FloatTensor)`, which has taken `x` off the GPU."""
    match site.node:
        case ast.Call(ast.Attribute(tensor, "type"), [wanted]):
            name = wanted.value if isinstance(wanted, ast.Constant) else None
            name = str(name or (look_up(site, wanted) or {}).get("name"))
            if name.removeprefix("torch.") in pytorch.LEGACY_TYPES:
                learn(site, tensor, Known("tensor", place=Place("gpu", 0)))
                return name
    return None


def _builds_one(site: Site) -> bool:
    """Whether the call gives the module itself, and not, say, a checkpoint that holds it."""
    return isinstance(site.node, ast.Call) and callee_of(site) != "torch.load"


def _learn_tensors(last: Step, use: Site, value: Json) -> None:
    """Note the steps whose expression is surely a tensor: a library may return anything."""
    running = {site.activation: site for site in use.stack()}
    tensor = replace(known(value), parameter=False)
    for step in last.history():
        site, statement = step.site, step.site.statement
        sure = step.event == "made" and bool(step.detail) and value["kind"] == "tensor"
        if isinstance(statement, ast.Assign) and statement.value is site.node:
            frame = running.get(site.activation)
            held = frame and look_up(frame, statement.targets[0])
            sure = sure or bool(held and held["kind"] == "tensor" and not held["parameter"])
        if sure:
            learn(site, site.node, tensor)


def _is_constructor(site: Site) -> bool:
    return getattr(site.function, "name", "") == "__init__"


def _gives(whole: ast.expr, part: ast.expr) -> bool:
    """Whether the value of `whole` is plainly computed from that of `part`, and is one value."""
    return whole is part or not isinstance(whole, (ast.Tuple, ast.List, ast.Dict, ast.ListComp))


def _loop_target(site: Site, path: str) -> tuple[ast.expr | None, int]:
    """The loop variable that takes the batch's tensor at `path`, such as "/1", and how deep in."""
    loop = site.statement
    if not isinstance(loop, ast.For) or not site.code.span(loop.iter).contains(site.span):
        return None, 0
    target: ast.expr = loop.target
    if isinstance(loop.iter, ast.Call) and isinstance(target, ast.Tuple):
        if "enumerate(" in ast.unparse(loop.iter):
            target = target.elts[-1]
        elif "zip(" in ast.unparse(loop.iter):
            return None, 0
    keys: Sequence[str] = path.split("/")[1:]
    while isinstance(target, (ast.Tuple, ast.List)) and keys and keys[0].isdigit():
        if int(keys[0]) >= len(target.elts):
            return None, 0
        target, keys = target.elts[int(keys[0])], keys[1:]
    return target if isinstance(target, ast.Name) else None, len(keys)
