"""Rewrites built by hand, so that the verifier is tested apart from the analysis and the rules."""

import ast
from difflib import SequenceMatcher
from textwrap import dedent

from devfix.data.code import Code, Span
from devfix.data.edits import Patch
from devfix.data.findings import Finding, Fix, Stop, Witness
from devfix.data.known import CPU, Known, Place
from devfix.verify import Rewrite

GPU = Place("gpu")
ON_GPU = Known("tensor", GPU)
ON_CPU = Known("tensor", CPU)
ANYWHERE = Known("tensor", Place("caller"))
DEVICE = Known("device", GPU)


def module(place, identity=1, name=None, **more):
    return Known("module", place, name, parameter=True, identity=identity, **more)


def rewrite(source, change, stops, known, scenario="operation", machine=1, **more):
    """`change` is pairs of old and new text. A stop is (event, its text[, what else is known])."""
    code = Code(more.pop("path", "/project/train.py"), dedent(source))
    nodes = [node for node in ast.walk(code.tree) if isinstance(node, ast.expr)]
    made = []
    for event, text, *extra in [*stops, *more.pop("asides", ())]:
        facts = known | (extra[0] if extra else {})
        # "a «b» c" is the text b, where it stands between a and c.
        lead, _, rest = text.rpartition("«")
        start = code.text.index(lead + rest.replace("»", "")) + len(lead)
        span = Span(code.path, start, start + len(rest.partition("»")[0]))
        values = {
            code.span(it): facts[code.segment(it)] for it in nodes if code.segment(it) in facts
        }
        made.append(Stop(event, span, facts, values))
    changed = [
        patch
        for old, new in zip(change[::2], change[1::2], strict=True)
        for patch in patches(code, old, new)
    ]
    made, asides = tuple(made[: len(stops)]), tuple(made[len(stops) :])
    starts = [(code.text.index(text), len(text)) for text in more.pop("calls", ())]
    more["calls"] = tuple(Span(code.path, start, start + size) for start, size in starts)
    witness = Witness(scenario, machine, made, asides=asides, **more)
    fix = Fix("fix", (), witness)
    finding = Finding("rule", frozenset(), "message", made[-1].span, machine, fix=fix)
    return Rewrite(finding, tuple(changed)), {code.path: code}


def patches(code, old, new):
    start = code.text.index(old)
    if "\n" in old + new:
        pieces = old.splitlines(keepends=True), new.splitlines(keepends=True)
    else:
        pieces = list(old), list(new)
    changes = [it for it in SequenceMatcher(None, *pieces).get_opcodes() if it[0] != "equal"]
    for _, a, b, c, d in changes:
        begin, end = (start + len("".join(pieces[0][:at])) for at in (a, b))
        yield Patch(Span(code.path, begin, end), "".join(pieces[1][c:d]))
