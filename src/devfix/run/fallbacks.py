"""Device errors that no rule can repair from the run alone: `check` may, and all are reported."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from devfix.analysis.index.syntax import keyword, method_name
from devfix.cuda.trace.stacks import Json
from devfix.data.code import Span
from devfix.data.facts import CompiledKeys
from devfix.data.findings import Finding, Related
from devfix.data.grades import PROVED
from devfix.data.machine import Machine
from devfix.data.sites import Site
from devfix.engine import Workspace
from devfix.libraries import errors
from devfix.rules import review
from devfix.run.sites import CPU_PLACE, cuda_gpus
from devfix.run.trails import Trails, callee_of

# For a fault that no rule takes from the run, the rules under which `check` may have found it.
# The first names the finding if it has not.
_CAUSES = {
    "combine": ("input-not-moved",),
    "update": ("factory-on-cpu",),
    "index": ("cpu-table-cuda-index",),
    "state": ("rnn-state-on-cpu",),
    "fork": ("cuda-in-dataloader",),
    "pinning": ("cuda-in-dataloader",),
    "numpy": ("cuda-to-numpy",),
    "argument": ("cpu-only-argument",),
    "kernel": ("kernel-missing-on-cuda",),
    "generator": ("generator-mismatch",),
    "legacy": ("legacy-constructor",),
    "replicate": ("dataparallel-misuse",),
    "checkpoint": ("load-without-map-location",),
    "missing": ("wrong-gpu-index", "hardcoded-cuda", "bad-device-expression"),
    "float64": ("float64-on-mps",),
    "operator": ("operator-missing-on-mps",),
    "type": ("type-string-on-mps",),
    **dict.fromkeys(("sent", "received"), ("cpu-tensor-in-collective",)),
    **dict.fromkeys(("strided input", "strided output"), ("non-contiguous-in-collective",)),
    "shared": ("ranks-share-gpu",),
    "unplaced": ("ddp-module-misplaced",),
    "banned": ("bce-under-autocast",),
    "overflow": ("half-overflow",),
    "write": ("half-in-indexed-write",),
    "mixed": ("half-meets-float",),
    "bfloat16": ("bfloat16-to-numpy",),
    "scaler": ("scaler-on-half-weights",),
}
_ABOUT_CHECKPOINTS = ("dataparallel-checkpoint", "load-without-map-location", "compiled-checkpoint")
# How the message for a missing GPU starts.
NO_SUCH_GPU = "this machine has no"
_DONE_THERE = {
    "made": "makes",
    "built": "builds",
    "batch": "loads",
    "loaded": "loads",
    "moved": "moves",
}


def or_by_reading(
    found: list[Finding], fault: Json, site: Site, workspace: Workspace
) -> list[Finding]:
    """Where a device's name comes from, and what a file holds, reading tells better than a run."""
    is_vague = fault["kind"] in ("missing", "checkpoint") and not fault["job"]
    if not is_vague and any(finding.fix for finding in found):
        return found
    by_reading = _found_by_reading(_likely_rules(fault), site, workspace)
    if fault["kind"] == "missing" and fault["backend"] == "mps":
        # What cures a machine with no GPU may leave a value behind on a Mac.
        by_reading = [f for f in by_reading if f.backend == "mps" or f.rule != "hardcoded-cuda"]
    if fault["kind"] == "missing" and not fault["pickled"]:
        # A bug that takes more GPUs to show than this machine has is another bug.
        by_reading = [finding for finding in by_reading if _cuda_gpus(finding) <= cuda_gpus(fault)]
    return by_reading if any(finding.fix for finding in by_reading) else found or by_reading


def _cuda_gpus(finding: Finding) -> int:
    return Machine(finding.machine, finding.backend).cuda_gpus


def _likely_rules(fault: Json) -> tuple[str, ...]:
    if fault["optimizer"]:
        return ("optimizer-state-before-move",)
    return ("dataparallel-checkpoint",) if fault["pickled"] else _CAUSES[fault["kind"]]


def _found_by_reading(rules: Sequence[str], site: Site, workspace: Workspace) -> list[Finding]:
    """What `check` finds, under one of these rules, on the way to a failure that did happen."""
    if rules[0] in _ABOUT_CHECKPOINTS:  # whatever saved the file is seldom imported
        workspace.add(Path(site.code.path).parent.glob("*.py"))
    findings = [finding for finding in workspace.all_findings() if finding.rule in rules]
    # A wrong test for a GPU lies on no trail, but explains any request for one.
    found = [finding for finding in findings if finding.rule == "bad-device-expression"]
    for call in site.stack():
        statement = call.code.span(_head(call))
        found = found or [f for f in findings if any(map(statement.contains, _spans(f)))]
    return found


def _head(site: Site) -> Any:
    """The statement, but for the body of a compound one."""
    return site.node if hasattr(site.statement, "body") else site.statement


def _spans(finding: Finding) -> Iterator[Span]:
    yield finding.span
    yield from (related.span for related in finding.related)
    yield from (stop.span for stop in (finding.fix.witness.stops if finding.fix else ()))


def unexplained(fault: Json, site: Site, trails: Trails) -> Finding:
    """In torch's own words, under the nearest rule's name."""
    rule = _likely_rules(fault)[0]
    message = _message(fault["error"])
    if fault["kind"] == "missing":
        rule = rule if cuda_gpus(fault) or fault["pickled"] else "hardcoded-cuda"
        message = f"{NO_SUCH_GPU} cuda:{fault['place']}: {message}"
    related = []
    for operand in (*fault["strays"], fault["partner"]):
        if fault["stack"] and operand and (trail := trails.of(operand, site)):
            first = trail.history()[0]
            does = _DONE_THERE.get(first.event, "holds")
            where = _place_name(operand["known"].get("place"), fault["backend"])
            related.append(Related(first.site.span, f"{does} the operand that is on {where}"))
    label = f"`{fault['operation']}` fails here" if fault["operation"] else "fails here"
    return Finding(
        rule, PROVED, message, site.span, fault["gpus"], label, tuple(dict.fromkeys(related))
    )


def _place_name(place: int | None, backend: str) -> str:
    if place is None:
        return "another device"
    return "the CPU" if place == CPU_PLACE else f"{backend}:{place}"


def from_crash(crash: Json, site: Site, workspace: Workspace) -> list[Finding]:
    """For an error that Python or torch's own code has raised, and so has ended the run."""
    error, gpus = crash["error"], crash["gpus"]

    def finding(rule: str, message: str) -> Finding:
        return Finding(rule, PROVED, message, site.span, gpus, "fails here")

    if keys := errors.COMPILED_KEYS.search(error):
        is_load = method_name(site.node) == "load_state_dict" and not keys["outer"]
        state = next(iter(getattr(site.node, "args", ())), None) if is_load else None
        fact = CompiledKeys(site, gpus, None, state, keys["how"] == "Unexpected")
        return _found_by_reading(("compiled-checkpoint",), site, workspace) or review([fact])
    is_mapped = callee_of(site) == "torch.load" and keyword(site.node, "map_location")
    if is_mapped and errors.NUMBER_IS_CALLED in error:
        message = "`map_location` takes a device, and not the number of a GPU"
        return [finding("bad-device-expression", message)]
    for wording in errors.WORDINGS:
        if wording.rules and any(phrase in error for phrase in wording.phrases):
            found = _found_by_reading(wording.rules, site, workspace)
            if found or wording.needs_check:
                return found
            return [finding(wording.rules[0], _message(error))]
    return []


def _message(error: str) -> str:
    return " ".join(error.partition(": ")[2].split())[:300]
