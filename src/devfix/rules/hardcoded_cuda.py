"""A program that can run without a GPU asks for one anyway."""

from __future__ import annotations

import ast

from devfix.analysis.index.file import index_of
from devfix.analysis.index.syntax import callee_name, last_name, method_name, receiver
from devfix.data.edits import Edit, Replace, Wrap
from devfix.data.facts import DeviceLeftOut, MissingGpu, NeedsCuda
from devfix.data.findings import Finding, Fix, Related, Stop
from devfix.data.sites import Site
from devfix.libraries import distributed
from devfix.planner.gpus import mps_or_cpu, retarget
from devfix.planner.kinds import is_given
from devfix.planner.syntax import is_pure, is_whole_statement, library_name, source_of
from devfix.rules.support.rule import Rule
from devfix.rules.support.witness import lack, stop

rule = Rule(__name__)

_CUDA = '"cuda"'


def _is_signed(literal: Site, number: ast.expr) -> bool:
    """Whether the program compares an option of this name with a number, as in `gpu >= 0`."""
    return any(
        isinstance(node, ast.Compare)
        and isinstance(node.ops[0], (ast.Gt, ast.GtE, ast.Lt, ast.LtE))
        and last_name(node.left) == last_name(number)
        for node in ast.walk(literal.code.tree)
    )


def _guard(literal: Site) -> str | None:
    """A test that holds on every run which gets the GPU today."""
    available = library_name(literal, "torch.cuda.is_available")
    match literal.node:
        case ast.JoinedStr([_, ast.FormattedValue(number)]) if available and is_pure(number):
            if _is_signed(literal, number):
                return f"{available}() and {source_of(literal, number)} >= 0"
    return available and f"{available}()"


def _guarded(fact: MissingGpu, otherwise: str) -> tuple[str, Edit] | None:
    literal = fact.literal
    is_string = isinstance(literal.node, (ast.Constant, ast.JoinedStr))
    # Under a test of its own, it is the test that is wrong.
    is_tested = any(isinstance(it, ast.IfExp) for it in literal.code.enclosing(literal.span))
    if is_tested or (guard := _guard(literal)) is None or getattr(literal.node, "args", None):
        return None
    device = (
        f"{source_of(literal, literal.node) if is_string else _CUDA} if {guard} else {otherwise}"
    )
    edit = Replace(literal.span, device) if is_string else retarget(fact.site, device)
    return (device, edit) if edit else None


def _fallback(fact: MissingGpu) -> str | None:
    """A Mac's program has its own GPU to fall back on."""
    # The alternatives are names at the move. Where the literal is, they may not be bound yet.
    if fact.on.is_mac and fact.alternatives and fact.site.span.contains(fact.literal.span):
        return fact.alternatives[0]
    return mps_or_cpu(fact.literal) if fact.works_on_mps or fact.on.is_mac else None


def _may_lack_to(site: Site) -> bool:
    """Whether a caller may pass an object on which `.cuda()` works and `.to(...)` does not."""
    if method_name(site.node) != "cuda" or not is_given(site, receiver(site.node)):
        return False
    return any("cuda" in it and "to" not in it for _, it in index_of(site.code).classes)


def _only_with_cuda(fact: MissingGpu | NeedsCuda, *before: Stop) -> Fix | None:
    site = fact.site
    available = library_name(site, "torch.cuda.is_available")
    if not available or not is_whole_statement(site):
        return None
    edit = Wrap(site.span, f"__it__ if {available}() else None")
    return Fix(f"Call it only if `{available}()`", (edit,), lack(fact, *before))


def _fix(fact: MissingGpu) -> Fix | None:
    before = [] if fact.site.span.contains(fact.literal.span) else [stop("made", fact.literal)]
    if callee_name(fact.site.node) in distributed.SETTING_THE_GPU:
        return None if fact.index else _only_with_cuda(fact, *before)  # it takes no other device
    own = [(it, edit) for it in fact.alternatives[:1] if (edit := retarget(fact.site, it))]
    guarded = _guarded(fact, _fallback(fact) or '"cpu"')
    risk = None if fact.certain else "which device the function should follow is a guess"
    if fact.certain and not fact.is_same_gpu:
        own = own if guarded is None else []
        risk = "with several GPUs the program's device may be another one" if own else None
    if _may_lack_to(fact.site):
        risk = risk or "a class of this file has a `cuda` method and no `to`"
    plan = next(iter(own), guarded)
    if plan is None or fact.index:
        return None
    return Fix(f"Use `{plan[0]}`", (plan[1],), lack(fact, *before), risk)


@rule.on(MissingGpu)
def _(fact: MissingGpu) -> Finding | None:
    if fact.on.cuda_gpus:
        return None
    reason = "the program can run without one" if fact.certain else "the arguments may be elsewhere"
    message, label = f"this always asks for a GPU, though {reason}", "fails without a GPU"
    if fact.on.is_mac:
        message, label = "this asks for `cuda`, which a Mac does not have", "fails on a Mac"
    is_inline = fact.site.span.contains(fact.literal.span)
    return rule.finding(
        fact,
        fact.site.span if is_inline else fact.literal.span,
        message,
        label,
        [Related(fact.site.span, "fails here")],
        _fix(fact),
        "use the device that the program has chosen",
    )


@rule.on(NeedsCuda)
def _(fact: NeedsCuda) -> Finding:
    return rule.finding(
        fact,
        fact.site.span,
        f"`{fact.name}` is called on a machine that cannot run it",
        "fails on a Mac" if fact.on.is_mac else "fails without a GPU",
        fix=_only_with_cuda(fact),
        advice="call it only if `torch.cuda.is_available()`",
    )


@rule.on(DeviceLeftOut)
def _(fact: DeviceLeftOut) -> Finding:
    name = fact.name
    return rule.finding(
        fact,
        fact.site.span,
        f"this call is not given `{name}`, so it uses the GPU that its default names",
        f"no `{name}`",
        [Related(fact.default.span, "names a GPU")],
        advice=f"pass `{name}={name}`",
    )
