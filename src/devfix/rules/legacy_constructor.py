"""`torch.FloatTensor` and its kin are CPU types, whatever they are given."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from devfix.analysis.index.memory import holders
from devfix.analysis.index.syntax import keyword, method_name, receiver
from devfix.data.edits import Edit, Replace, ReplaceMethod, SetKeyword
from devfix.data.facts import Clash, LegacyDevice, history
from devfix.data.findings import Finding, Fix
from devfix.data.known import UNKNOWN
from devfix.data.sites import Site
from devfix.libraries import pytorch
from devfix.planner.plans import Candidate
from devfix.planner.sharing import is_written_by_a_caller, is_written_later
from devfix.planner.syntax import assigned_target, is_pure, library_name, source_of
from devfix.planner.tensors import moves
from devfix.rules.support.kinds import for_every_kind
from devfix.rules.support.placing import planned
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import Stray
from devfix.rules.support.witness import failure

rule = Rule(__name__)

_CASTS = {dtype: method for method, dtype in pytorch.CAST_METHODS.items()}


def _dtype(constructor: str) -> str | None:
    return pytorch.LEGACY_TYPES.get(constructor.removeprefix("torch."))


def _plan(clash: Clash) -> Iterator[Candidate]:
    origin = history(clash)[0]
    node = origin.site.node
    tensor = receiver(node) if method_name(node) == "type" else None
    if isinstance(node, ast.Call) and tensor is not None and not origin.pinned:
        place = origin.site.view.values().get(tensor, UNKNOWN).place
        spelt_out = (
            origin.detail.rpartition(".")[2] in ast.unparse(node.args[0]) if node.args else False
        )
        if spelt_out and place is not None and place.kind != "cpu":
            cast = _CASTS[_dtype(origin.detail) or ""]
            edit = ReplaceMethod(origin.site.span, cast)
            yield Candidate(f"Cast with `.{cast}()`, which does not move", edit)
    yield from moves(clash)


@rule.on_stray(order=80)
def _(stray: Stray) -> Finding | None:
    origin = stray.origin
    if origin is None or origin.event != "made" or _dtype(origin.detail) is None:
        return None
    return rule.stray_finding(
        stray,
        f"`{origin.detail}` gives a CPU tensor, and it meets {stray.partner}",
        "a CPU type",
        planned(stray, _plan),
        "use `torch.tensor(..., dtype=..., device=...)`, or a cast such as `.long()`",
    )


def _modernise(fact: LegacyDevice) -> tuple[str, list[Edit]] | None:
    site, call, dtype = fact.site, fact.site.node, _dtype(fact.constructor)
    if not isinstance(call, ast.Call) or dtype is None or len(call.keywords) > 1:
        return None
    device = keyword(call, "device")
    arguments = ", ".join(source_of(site, argument) for argument in call.args)
    if device is None:
        data = (
            arguments
            if isinstance(call.args[0], (ast.Name, ast.Attribute, ast.Call))
            else f"({arguments})"
        )
        return f"Cast with `.{_CASTS[dtype]}()`", [Replace(site.span, f"{data}.{_CASTS[dtype]}()")]
    given = fact.data.known if fact.data else UNKNOWN
    # The legacy constructor shares an array's memory, as `as_tensor` does.
    factory = library_name(site, "torch.as_tensor" if given.kind == "array" else "torch.tensor")
    spelt = library_name(site, f"torch.{dtype}")
    is_data = (given.kind == "array" or given.name == "list") and not given.others
    if is_data and factory and spelt and fact.constructor != "torch.Tensor":
        edits: list[Edit] = [
            Replace(site.code.span(call.func), factory),
            SetKeyword(site.span, "dtype", spelt),
        ]
        return f"Use `{factory}` with `dtype={spelt}`", edits
    return _move_afterwards(site, call, device)


def _move_afterwards(site: Site, call: ast.Call, device: ast.expr) -> tuple[str, list[Edit]]:
    """The constructor stays, so its arguments may be data or sizes."""
    arguments = ", ".join(source_of(site, argument) for argument in call.args)
    moved = f"{source_of(site, call.func)}({arguments}).to({source_of(site, device)})"
    return "Make it on the CPU, then move it", [Replace(site.span, moved)]


def _is_shared(fact: LegacyDevice) -> bool:
    """Whether the tensor is made from an array, and one of the two is written to later."""
    site, data = fact.site, fact.data
    if data is None or data.known.kind in ("tensor", "sequence") or not holders(data.node):
        return False
    names = holders(data.node) | holders(assigned_target(site))
    return is_written_later(site, names) or is_written_by_a_caller(site, names)


def _for_lists_too(fact: LegacyDevice, cast: Fix) -> Fix:
    """A cast is a tensor's method, and the constructor takes lists, arrays and sizes as well."""
    site, call, either = fact.site, fact.site.node, None
    assert isinstance(call, ast.Call)
    data, is_tensor = call.args[0], library_name(site, "torch.is_tensor")
    if is_tensor and isinstance(data, (ast.Name, ast.Attribute)) and is_pure(data):
        name, method = source_of(site, data), _CASTS[_dtype(fact.constructor) or ""]
        code = f"{name}.{method}() if {is_tensor}({name}) else {source_of(site, call)}"
        either = replace(cast, edits=(Replace(site.span, code),))
    return for_every_kind(site, data, "tensor", cast, either)


def _for_sizes_too(fact: LegacyDevice, modern: Fix) -> Fix:
    """`torch.tensor(2)` holds a two, where `torch.FloatTensor(2)` has two items."""
    site, call, device = fact.site, fact.site.node, keyword(fact.site.node, "device")
    if not isinstance(call, ast.Call) or device is None or fact.data is None or not call.args:
        return modern
    title, edits = _move_afterwards(site, call, device)
    either = replace(modern, title=title, edits=tuple(edits))
    return for_every_kind(site, call.args[0], fact.data.known.kind, modern, either)


@rule.on(LegacyDevice)
def _(fact: LegacyDevice) -> Finding:
    plan = _modernise(fact)
    risk = "on a GPU it is a copy, which later writes do not reach" if _is_shared(fact) else None
    fix = plan and Fix(plan[0], tuple(plan[1]), failure(fact), risk)
    if fix and keyword(fact.site.node, "device") is None:
        fix = _for_lists_too(fact, fix)
    elif fix:
        fix = _for_sizes_too(fact, fix)
    given = "a GPU as its device" if keyword(fact.site.node, "device") else "a tensor on the GPU"
    return rule.finding(
        fact,
        fact.site.span,
        f"`{fact.constructor}` is a CPU type and refuses {given}",
        "a CPU type",
        fix=fix,
        advice="use `torch.tensor(..., dtype=..., device=...)`",
    )
