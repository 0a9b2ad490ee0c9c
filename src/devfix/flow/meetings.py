"""Operands that have to be on one device: where their result is, and the clash if they are not."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Literal

from devfix.facts import Clash, Fact, Meeting, NeedsCpu, Operand
from devfix.flow.guards import feasible
from devfix.flow.run import Intent, Run
from devfix.flow.trails import on_cpu, pin
from devfix.flow.values import (
    ARRAY,
    CERTAIN,
    LIKELY,
    NUMBER,
    SHAPE,
    UNKNOWN,
    Argument,
    At,
    Const,
    Module,
    Opaque,
    Tensor,
    Value,
    Weight,
)
from devfix.flow.views import describe
from devfix.pytorch import SOME

_TENSORS = (Tensor, Opaque, Weight)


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


def used_as_tensor(value: Value, surely: bool = False) -> None:
    """`surely` is for a use that takes nothing but a tensor."""
    if isinstance(value, Opaque):
        value.evidence = max(value.evidence, CERTAIN if surely or value.unpacked else LIKELY)
        if value.checkpoint:
            value.checkpoint.direct = True


def operand(run: Run, argument: Argument, at: At | None = None) -> Operand:
    value = argument.value
    if at is None and isinstance(value, (*_TENSORS, Module)):
        at = whereabouts(value)
    known = describe(value, run.clock, at=at)
    return Operand(
        argument.node, known, at.trail if at else None, at is not None and at.is_conditional
    )


def combine(run: Run, node: ast.expr, left: Argument, right: Argument) -> Value:
    """The result of arithmetic, or of a comparison, between two values of any kind."""
    a, b = left.value, right.value
    if isinstance(a, _TENSORS) or isinstance(b, _TENSORS):
        return elementwise(run, node, (left, right))
    if a is ARRAY or b is ARRAY:
        return ARRAY
    if a is SHAPE or b is SHAPE:
        return SHAPE
    plain = all(value is NUMBER or isinstance(value, Const) for value in (a, b))
    return NUMBER if plain else UNKNOWN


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
            if parent is None or value.evidence > parent.evidence:
                parent = value
            rank = _broadcast(rank, value.rank if value.evidence else None)
        elif isinstance(value, (Tensor, Weight)):
            rank, sure = _broadcast(rank, value.rank), True
        elif value is not NUMBER and not isinstance(value, Const):
            rank = _broadcast(rank, None)
    if sure or parent is None:
        return Tensor(at, rank)
    result = run.opaque(at, parent)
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
    away: list[tuple[Argument, At]] = []
    strays: list[tuple[Argument, At]] = []
    scalars: list[At] = []
    unknown = sized = False
    for argument in arguments:
        value = argument.value
        if not isinstance(value, (Tensor, Opaque, Weight, Module)):
            unknown = unknown or not (value is NUMBER or isinstance(value, Const))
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
        away.sort(key=lambda pair: not is_tensor(pair[0].value))
        _two_gpus(run, node, away, meeting)
    if away:
        partner, there = away[0]
        for stray, here in strays:
            kind = "combine" if meeting == "update" and stray is not arguments[0] else meeting
            clash(run, node, kind, stray, here, partner, there)
        if any(here.trail and here.trail.history()[0].event == "moved" for _, here in strays):
            return None  # sent to the CPU on purpose, so the result may be meant for either side
        if is_tensor(partner.value) or not (strays or scalars):
            return there
        unknown = True  # the partner may be a number
    elif len(strays) + len(scalars) > 1:
        run.survey.on_cpu.add(node)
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
        for nodes in histories if run.machine else ():
            run.survey.pinned |= nodes if unknown else nodes - shared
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
                if there.literal is None or here.place.source > there.place.source:
                    clash(run, node, meeting, stray, here, partner, there)
                    return
            elif there.place.kind == "caller" and mine is not None and _minds_index(run, here):
                clash(run, node, meeting, stray, here, partner, there)
                return


def _minds_index(run: Run, at: At) -> bool:
    """Whether code that names a GPU means to follow its caller's, whichever that is."""
    text = at.literal.code.segment(at.literal.node) if at.literal else ""
    is_bare = text.endswith(".cuda()") and run.intent > Intent.IMPLIED
    return (text.endswith(".type())") and run.frame.in_module) or (
        is_bare and run.frame.source.minds_devices
    )


def clash(
    run: Run,
    node: ast.expr,
    meeting: Meeting,
    stray: Argument,
    here: At,
    partner: Argument,
    there: At,
) -> None:
    if not run.machine or here.trail is None or not feasible(run.path, here.guards, there.guards):
        return
    is_given = there.trail is not None and there.trail.history()[0].event == "received"
    if is_given and run.intent is Intent.NONE:
        return
    if meeting == "update" and run.intent is Intent.IMPLIED and there.place.kind == "caller":
        return  # filling a table from the arguments is as likely to be CPU work
    if there.place.kind == "caller" and on_cpu(here) and here.trail.history()[0].event == "moved":
        return  # putting one operand on the CPU says that the caller's is expected there
    fact = Clash(
        run.site(node),
        run.machine if on_cpu(here) else 2,
        meeting,
        operand(run, stray, here),
        operand(run, partner, there),
    )
    stands = _standing(run, node, there)

    def settle() -> Fact | None:
        if here.presumed and not here.presumed.supported:
            return None
        return fact if stands() and is_tensor(partner.value) and is_tensor(stray.value) else None

    run.report_later(settle)


def _standing(run: Run, node: ast.expr, at: At) -> Callable[[], bool]:
    """Whether a value may be taken to be on an accelerator, once all its uses are known."""
    habitual, seen_on_cpu = run.habitual, run.survey.on_cpu
    insists = run.intent is Intent.MODEL or run.exported
    return lambda: (
        at.place.kind == "gpu"
        or (at.place.source not in habitual and (insists or node not in seen_on_cpu))
    )


def require_cpu(
    run: Run,
    node: ast.expr,
    argument: Argument,
    item: Value,
    name: str,
    sink: Literal["numpy", "argument"],
) -> None:
    """`item`, which is the argument or one of its members, has to be on the CPU."""
    if not isinstance(item, _TENSORS) or (at := whereabouts(item)) is None:
        return
    if at.place.kind == "cpu":
        run.survey.on_cpu.add(node)
        pin(run, at)
        return
    received = at.trail is not None and at.trail.history()[0].event == "received"
    if received and (sink == "argument" or run.intent < Intent.FORWARD):
        run.habitual.add(at.place.source)  # the function asks its callers for CPU tensors
    elif at.place.kind == "caller" and run.path[run.frame.path_start :] and sink == "numpy":
        return  # the test may be what tells a CPU input from the others
    elif run.machine and feasible(run.path, at.guards):
        fact = NeedsCpu(run.site(node), run.machine, sink, name, operand(run, argument, at))
        stands = _standing(run, node, at)
        run.report_later(lambda: fact if stands() and is_tensor(item) else None)
