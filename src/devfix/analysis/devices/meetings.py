"""Operands that have to be on one device: where their result is, and the clash if they are not."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from devfix.analysis import guesses
from devfix.analysis.devices.guards import together
from devfix.analysis.devices.run import Intent, Run
from devfix.analysis.devices.signs import minds_devices
from devfix.analysis.devices.trails import on_cpu, pin
from devfix.analysis.devices.values import (
    ARRAY,
    CERTAIN,
    LIKELY,
    SHAPE,
    TENSOR_LIKE,
    Array,
    At,
    Module,
    Opaque,
    Tensor,
    Weight,
)
from devfix.analysis.devices.views import describe
from devfix.analysis.python.values import (
    NUMBER,
    UNKNOWN,
    Argument,
    Const,
    Seq,
    Value,
    is_number_or_constant,
    members,
)
from devfix.data.facts import Clash, Fact, Meeting, NeedsCpu, Operand
from devfix.data.grades import PROVED, Basis, doubt
from devfix.libraries.pytorch import SOME


def whereabouts(value: Tensor | Opaque | Weight | Module) -> At | None:
    """Where a value is. For a weight left on the CPU, the trail is its outermost module's."""
    at = value.at
    if isinstance(value, (Weight, Module)):
        owner = value.parent
        for _ in range(32):
            if owner is None or not on_cpu(at) or (at and at.trail and at.trail.event == "moved"):
                break
            if owner.at is None:
                return None
            if not on_cpu(owner.at):
                break
            at, owner = owner.at, owner.parent
    return at


def is_tensor(value: Value) -> bool:
    """Whether an operand of an operation is a tensor, as opposed to a number."""
    return value.tensor_level() >= LIKELY if isinstance(value, Opaque) else True


def dimensions(value: Tensor | Opaque | Weight) -> Value:
    is_exact = not isinstance(value, Opaque) and value.rank not in (None, SOME)
    return Const(value.rank) if is_exact else NUMBER


def used_as_tensor(value: Value, surely: bool = False) -> None:
    """`surely` is for a use that takes nothing but a tensor."""
    if isinstance(value, Opaque):
        value.evidence = max(value.evidence, CERTAIN if surely or value.unpacked else LIKELY)
        if value.checkpoint:
            value.checkpoint.direct = True
        if surely and value.is_slice and value.parent is not None:
            used_as_tensor(value.parent, surely)


def used_as_number(*values: Value | None) -> None:
    for value in values:
        for each in members(value) if isinstance(value, Seq) else [value]:
            if isinstance(each, Opaque):
                each.counts = True
                if each.parent is not None and not each.parent.tensor_level():
                    each.parent.counts = True


def _is_no_tensor(value: Value) -> bool:
    return (
        isinstance(value, Opaque)
        and (value.not_tensor or value.counts)
        and not value.tensor_level()
    )


def kind_basis(value: Value) -> Basis:
    """The guesses by which an operand is a tensor, once all its uses are known."""
    level = value.tensor_level() if isinstance(value, Opaque) else CERTAIN
    return (guesses.MAY_BE_TENSOR, guesses.TENSOR_BY_USE, PROVED)[level]


def operand(run: Run, argument: Argument, at: At | None = None) -> Operand:
    value = argument.value
    if at is None and isinstance(value, (*TENSOR_LIKE, Module)):
        at = whereabouts(value)
    known = describe(value, run.clock, at=at)
    return Operand(
        argument.node, known, at.trail if at else None, at is not None and at.is_conditional
    )


def compute(run: Run, node: ast.expr, op: ast.AST, *operands: Argument) -> Value:
    """The result of arithmetic, or of a comparison, on values of any kind."""
    values = [each.value for each in operands]
    if not any(isinstance(value, TENSOR_LIKE) for value in values):
        is_array = any(isinstance(value, Array) and value.is_sized for value in values)
        return ARRAY if is_array else SHAPE if SHAPE in values else UNKNOWN
    if isinstance(op, (ast.FloorDiv, ast.Mod)):
        used_as_number(*values)
    if not isinstance(op, ast.MatMult) or not any(isinstance(v, (Tensor, Weight)) for v in values):
        return elementwise(run, node, operands)
    for value in values:
        used_as_tensor(value)
    product = elementwise(run, node, operands, exact=True)
    if isinstance(product, Tensor) and {getattr(v, "rank", 0) for v in values} <= {1, SOME}:
        product.rank = None if on_cpu(product.at) else SOME  # two vectors give a number
    return product


def elementwise(
    run: Run,
    node: ast.expr,
    arguments: Sequence[Argument],
    meeting: Meeting = "combine",
    exact: bool = False,
) -> Value:
    at = meet(run, node, arguments, meeting, exact)
    rank: int | None = 0
    parent: Opaque | None = None
    sure = False
    for argument in arguments:
        value = argument.value
        if isinstance(value, Opaque):
            value.fed |= bool(value.at and value.at.trail and value.at.trail.event == "dropped")
            if parent is None or value.evidence > parent.evidence:
                parent = value
            rank = _broadcast(rank, value.rank if value.evidence else None)
        elif isinstance(value, (Tensor, Weight)):
            rank, sure = _broadcast(rank, value.rank), True
        elif not is_number_or_constant(value):
            rank = _broadcast(rank, None)
    if sure or parent is None:
        return Tensor(at, rank)
    result = run.opaque(at, parent)
    result.counts = all(getattr(a.value, "counts", True) for a in arguments)
    result.rank = rank or parent.rank
    return result


def _broadcast(a: int | None, b: int | None) -> int | None:
    if a is None or b is None:
        return SOME if a or b else None
    return SOME if SOME in (a, b) else max(a, b)


def meet(
    run: Run,
    node: ast.expr,
    arguments: Sequence[Argument],
    meeting: Meeting = "combine",
    exact: bool = False,
) -> At | None:
    """Where the result is. `exact` refuses 0-dim CPU operands; "update" changes the first."""
    run.note_meeting(node, arguments, exact)
    away: list[tuple[Argument, At]] = []
    strays: list[tuple[Argument, At]] = []
    scalars: list[At] = []
    unknown = sized = False
    for argument in arguments:
        value = argument.value
        if not isinstance(value, (Tensor, Opaque, Weight, Module)):
            unknown = unknown or not is_number_or_constant(value)
        elif (at := whereabouts(value)) is None or (isinstance(value, Module) and not exact):
            unknown = True
        elif at.place.kind != "cpu":
            away.append((argument, at))
        elif exact or _rank(value) or (meeting == "update" and argument is arguments[0]):
            strays.append((argument, at))
        else:
            scalars.append(at)
            sized = sized or _rank(value) is None
    if len(away) > 1:
        away.sort(key=lambda pair: (not is_tensor(pair[0].value), doubt(pair[1].basis)))
        _two_gpus(run, node, away, meeting)
    if away:
        partner, there = away[0]
        for stray, here in strays:
            # Only the first is changed in place, and only the last is a loss's weights.
            special = {"update": arguments[0], "weight": arguments[-1]}.get(meeting, stray)
            kind = meeting if stray is special else "combine"
            clash(run, node, kind, stray, here, partner, there)
        if any(here.trail and here.trail.history()[0].event == "moved" for _, here in strays):
            return None  # sent to the CPU on purpose, so the result may be meant for either side
        if is_tensor(partner.value) or not (strays or scalars):
            return there
        unknown = True  # the partner may be a number
    elif len(strays) + len(scalars) > 1:
        run.note_on_cpu(node)
        for _, at in strays if sized else ():
            pin(run, at)  # the other CPU operand may have dimensions too
    return _result_on_cpu(run, [at for _, at in strays], scalars, unknown)


def _rank(value: Tensor | Opaque | Weight | Module) -> int | None:
    return 0 if isinstance(value, Module) else value.rank


def _result_on_cpu(run: Run, strays: list[At], scalars: list[At], unknown: bool) -> At | None:
    sure = [at for at in strays if not at.presumed or at.presumed.supported]
    if len(strays) > 1 or (unknown and sure):
        # A move at a step that all of them share keeps them together.
        histories = [{step.site.node for step in at.trail.history()} for at in strays if at.trail]
        shared = set.intersection(*histories) if len(histories) == len(strays) else set()
        for nodes in histories if run.machine.gpus else ():
            run.uses.pinned |= nodes if unknown else nodes - shared
    if strays or unknown or len(scalars) > 1:
        for at in scalars:
            pin(run, at)
    if sure or not unknown:
        # With an unknown operand the result is on the CPU too, or the operation has failed.
        return next(iter(sure or strays or scalars), None)
    return None


def _two_gpus(run: Run, node: ast.expr, away: list[tuple[Argument, At]], meeting: Meeting) -> None:
    for stray, here in away:
        for partner, there in away:
            if here.literal is None or here.place.source == there.place.source:
                continue
            mine, theirs = here.place.index, there.place.index
            if there.place.kind == "gpu" and None not in (mine, theirs) and mine != theirs:
                run.on_two_gpus(node, here, there)
                if there.literal is None or here.place.source > there.place.source:
                    clash(run, node, meeting, stray, here, partner, there)
                    return
            elif there.place.kind == "caller" and mine is not None and _minds_index(run, here):
                clash(run, node, meeting, stray, here, partner, there)
                return


def _minds_index(run: Run, at: At) -> bool:
    """Whether code that names a GPU means to follow its caller's, whichever that is."""
    match at.literal and at.literal.node:
        case ast.Call(ast.Attribute(attr="cuda"), [], []):
            return run.entry.intent > Intent.IMPLIED and minds_devices(run.frame.file)
        case ast.Call(args=[ast.Call(ast.Attribute(attr="type"), [], [])]):
            return run.frame.in_module
    return False


def clash(
    run: Run,
    node: ast.expr,
    meeting: Meeting,
    stray: Argument,
    here: At,
    partner: Argument,
    there: At,
) -> None:
    if not run.machine.gpus or here.trail is None:
        return
    if run.entry.is_partial and on_cpu(here) and meeting != "replicate":
        return
    basis = together(run.path, here.guards, there.guards)
    if basis is None:
        return
    if there.place.kind == "caller":
        if on_cpu(here) and here.trail.history()[0].event == "moved":
            basis |= guesses.KEPT_ON_CPU  # one operand is put there, so the caller's is expected
        if meeting == "update" and run.entry.intent is Intent.IMPLIED:
            basis |= guesses.ANY_DEVICE  # filling a table from the arguments is often CPU work
    if isinstance(partner.value, Opaque):
        partner.value.suspected = True
    fact = Clash(
        run.site(node),
        run.machine.gpus if on_cpu(here) else 2,
        meeting,
        operand(run, stray, here),
        operand(run, partner, there),
        basis=basis | here.basis,
    )
    accelerator_basis = _accelerator_basis(run, node, there)

    def settle() -> Fact | None:
        presumed = here.presumed.basis if here.presumed else PROVED
        if presumed is None or _is_no_tensor(stray.value) or _is_no_tensor(partner.value):
            return None
        kinds = kind_basis(stray.value) | kind_basis(partner.value)
        return replace(fact, basis=fact.basis | presumed | kinds | accelerator_basis())

    run.report_later(settle)


def _accelerator_basis(run: Run, node: ast.expr, at: At) -> Callable[[], Basis]:
    """The guesses by which a value is on an accelerator, once all its uses are known."""
    entry, seen_on_cpu = run.entry, run.uses.on_cpu
    is_chosen = at.trail is not None and at.trail.history()[0].event != "received"
    insists = entry.intent is Intent.MODEL or entry.exported or is_chosen

    def basis() -> Basis:
        is_kept = at.place.source in entry.kept_on_cpu or (not insists and node in seen_on_cpu)
        return at.basis | guesses.KEPT_ON_CPU if is_kept and at.place.kind != "gpu" else at.basis

    return basis


def require_cpu(
    run: Run,
    node: ast.expr,
    argument: Argument,
    item: Value,
    name: str,
    sink: Literal["numpy", "argument"],
) -> None:
    """`item`, which is the argument or one of its members, has to be on the CPU."""
    run.note_conversion(node, argument)
    if not isinstance(item, TENSOR_LIKE) or (at := whereabouts(item)) is None:
        return
    if at.place.kind == "cpu":
        run.note_on_cpu(node)
        pin(run, at)
        return
    received = at.trail is not None and at.trail.history()[0].event == "received"
    if received and (sink == "argument" or run.entry.intent < Intent.FORWARD):
        run.entry.kept_on_cpu.add(at.place.source)  # the function asks its callers for CPU tensors
    elif at.place.kind == "caller" and run.path[run.frame.path_start :] and sink == "numpy":
        return  # the test may be what tells a CPU input from the others
    elif run.machine.gpus and (basis := together(run.path, at.guards)) is not None:
        fact = NeedsCpu(run.site(node), run.machine.gpus, sink, name, operand(run, argument, at))
        accelerator_basis = _accelerator_basis(run, node, at)
        run.report_later(
            lambda: (
                replace(fact, basis=basis | accelerator_basis() | kind_basis(item))
                if is_tensor(item)
                else None
            )
        )
