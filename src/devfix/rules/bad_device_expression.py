"""A device expression that cannot mean what it says."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from dataclasses import replace

from devfix.analysis.index.memory import bindings
from devfix.analysis.index.syntax import callee_name, last_name, receiver
from devfix.data.edits import Replace, Wrap
from devfix.data.facts import BadDevice
from devfix.data.findings import Finding, Fix, Related
from devfix.data.known import UNKNOWN
from devfix.data.sites import Site
from devfix.libraries import pytorch
from devfix.planner.syntax import is_pure, library_name, source_of
from devfix.rules.support.rule import Rule
from devfix.rules.support.witness import failure, stop

rule = Rule(__name__)

_PARTS = re.compile(r"\s*([A-Za-z]+)[\s:_]*(\d*)\s*")


def _matched(node: ast.AST) -> Iterable[ast.AST | None]:
    """What a string is compared with, or looked up among."""
    if isinstance(node, (ast.Compare, ast.MatchValue)):
        return ast.walk(node)
    return node.keys if isinstance(node, ast.Dict) else ()


def _is_only_printed(site: Site) -> bool:
    """Whether the answer goes nowhere but into the output, so that no run fails by it."""
    chosen = {last_name(target) for target, _ in bindings(site.statement)}
    nodes = list(ast.walk(site.code.tree))
    printed = {it for call in nodes if callee_name(call) == "print" for it in ast.walk(call)}
    reads = [it for it in nodes if isinstance(getattr(it, "ctx", None), ast.Load)]
    reads = [it for it in reads if last_name(it) in chosen] or [site.node]
    return printed.issuperset(reads)


def _respell(fact: BadDevice, literal: Site) -> Fix | None:
    written = getattr(literal.node, "value", None)
    match = _PARTS.fullmatch(written) if isinstance(written, str) else None
    kind = match and pytorch.MISSPELT_DEVICES.get(match[1].lower())
    if match is None or not kind:
        return None
    device = f"{kind}:{int(match[2])}" if match[2] else kind
    quote = literal.code.segment(literal.node)[-1]
    compared = any(
        isinstance(inner, ast.Constant) and inner.value == written and inner is not literal.node
        for node in ast.walk(literal.code.tree)
        for inner in _matched(node)
    )
    risk = "the program compares something with the same text" if compared else None
    edit = Replace(literal.span, f"{quote}{device}{quote}")
    return Fix(f'Write "{device}"', (edit,), failure(fact, stop("made", literal)), risk)


def _read_index(fact: BadDevice) -> Fix | None:
    site, parser = fact.site, library_name(fact.site, "torch.device")
    text = next(node.value for node in ast.walk(site.node) if isinstance(node, ast.Subscript))
    edit = Replace(site.span, f"{parser}({source_of(site, text)}).index or 0")
    risk = 'a text such as "cuda:10" now picks another GPU than it did'
    return Fix("Let torch read the index", (edit,), failure(fact), risk) if parser else None


def _ask_parameter(fact: BadDevice) -> Fix | None:
    site, module = fact.site, getattr(fact.site.node, "value", None)
    if module is None or not site.view.values().get(module, UNKNOWN).parameter:
        return None
    edit = Wrap(site.code.span(module), "next(__it__.parameters())")
    return Fix("Take it from a parameter", (edit,), failure(fact))


def _use_device(fact: BadDevice, call: Site) -> Fix | None:
    tensor = receiver(call.node)
    if tensor is None or not is_pure(tensor):
        return None
    risk = None if call.node is fact.site.node else "the variable may be used as a number too"
    edit = Replace(call.span, f"{source_of(call, tensor)}.device")
    site = fact.site
    calls = [
        n for n in site.code.enclosing(site.span) if isinstance(n, ast.Call) and n is not site.node
    ]
    use = replace(fact, site=replace(site, node=calls[-1])) if calls else fact
    before = [] if use.site.span.contains(call.span) else [stop("made", call)]
    proof = replace(failure(use, *before), changes=frozenset({"format"} if risk else ()))
    return Fix("Use `.device`", (edit,), proof, risk)


@rule.on(BadDevice)
def _(fact: BadDevice) -> Finding:
    site = fact.site
    if fact.fault == "uncalled":
        risk = "a run with no GPU prints something else" if _is_only_printed(site) else None
        fix = Fix("Call it", (Wrap(site.span, "__it__()"),), failure(fact), risk)
        message = "`is_available` is not called, and a function is always true"
        return rule.finding(fact, site.span, message, "always true", fix=fix)
    if fact.fault == "attribute":
        message = "`nn.Module` has no `.device`"
        advice = "keep the device in a variable, or take it from a parameter"
        return rule.finding(fact, site.span, message, fix=_ask_parameter(fact), advice=advice)
    if fact.fault == "index":
        message = 'the last character of a device is not its index in "cuda" or "cuda:10"'
        advice = "use `torch.device(...).index`"
        return rule.finding(fact, site.span, message, fix=_read_index(fact), advice=advice)
    literal = fact.literal or site
    if fact.fault == "flag":
        message = "the first argument is the device, and torch takes no `True` or `False` for one"
        return rule.finding(fact, site.span, message, advice="write `non_blocking=True`")
    if fact.fault == "compared":
        message = f"a `torch.device` never equals the string {source_of(site, literal.node)}"
        advice = "compare its `.type`"
        return rule.finding(fact, site.span, message, "not a string", advice=advice)
    if fact.fault == "number":
        message = "`get_device()` gives -1 on the CPU, which is not a device"
        related = [Related(site.span, "fails here")]
        return rule.finding(fact, literal.span, message, "", related, _use_device(fact, literal))
    return rule.finding(
        fact,
        literal.span,
        f"torch has no device called {literal.code.segment(literal.node)}",
        "not a device",
        [Related(site.span, "fails here")],
        _respell(fact, literal),
        'write "cpu", "cuda" or "cuda:N"',
    )
