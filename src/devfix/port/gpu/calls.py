"""The parts of `torch.cuda` that fail or warn without it, and pinned memory."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from devfix.analysis.index.syntax import callee_name, keyword, last_name, passed, receiver
from devfix.data.edits import Enclose, Replace, SetKeyword, Wrap
from devfix.libraries import portability
from devfix.port.draft import Change
from devfix.port.gpu.rewriter import Rewriter
from devfix.port.outline import Outline, is_text

Rewrite = Callable[[Rewriter, Outline, ast.Call], Iterator[Change]]

_SCALING = (ast.Mult, ast.Div, ast.FloorDiv, ast.Mod)


def failing(rewriter: Rewriter) -> Iterator[Change]:
    calls = list(rewriter.unguarded("call"))
    outer = {call for outline, call in calls if outline.callee(call) != portability.DEVICE_CONTEXT}
    for outline, call in calls:
        assert isinstance(call, ast.Call)
        if any(parent in outer for _, parent in outline.lineage(call)):
            continue  # the test that the outer call gets serves both
        name, parent = outline.callee(call), outline.parents[call]
        statement = outline.statement(call)
        field = parent.attr if isinstance(parent, ast.Attribute) else ""
        if name == portability.DEVICE_CONTEXT:
            for gpu in call.args[:1]:
                if not (
                    isinstance(gpu, ast.IfExp) and rewriter.conditions.is_guarded(outline, gpu.body)
                ):
                    yield _or_else(rewriter, outline, gpu, -1)
        elif isinstance(statement, ast.Expr) and statement.value is call:
            yield _only_with_cuda(rewriter, outline, statement)
        elif name != portability.PROPERTIES:
            yield _or_else(rewriter, outline, call, portability.CUDA_QUESTIONS.get(name))
        elif isinstance(parent, ast.expr) and field in portability.PROPERTY_ANSWERS:
            yield _or_else(rewriter, outline, parent, portability.PROPERTY_ANSWERS[field])
        elif isinstance(statement, ast.Expr) and callee_name(statement.value) == "print":
            yield _only_with_cuda(rewriter, outline, statement)


def optional_features(rewriter: Rewriter) -> Iterator[Change]:
    """Mixed precision, pinned memory and events."""
    for outline in rewriter.snapshot.changeable:
        for call in outline.calls:
            if (rewrite := _rewrite_of(outline, call)) and not _is_kept(rewriter, outline, call):
                yield from rewrite(rewriter, outline, call)


def _is_kept(rewriter: Rewriter, outline: Outline, call: ast.expr) -> bool:
    is_silenced = rewriter.snapshot.draft.is_silenced(outline.span(call))
    return is_silenced or rewriter.conditions.is_guarded(outline, call)


def _rewrite_of(outline: Outline, call: ast.Call) -> Rewrite | None:
    name, method = outline.callee(call), callee_name(call)
    if name in portability.MIXED_PRECISION:
        return _mixed_precision
    if method == "pin_memory" or keyword(call, "pin_memory"):
        return _pinning
    if method in ("record", "elapsed_time", *portability.EVENT_WAITS):
        return _event
    return None


def _only_with_cuda(
    rewriter: Rewriter, outline: Outline, node: ast.stmt, otherwise: str = ""
) -> Change:
    return (Enclose(outline.span(node), rewriter.namer.choice(outline, node).has_cuda, otherwise),)


def _or_else(rewriter: Rewriter, outline: Outline, node: ast.expr, answer: object) -> Change:
    choice = rewriter.namer.choice(outline, node)
    return (Wrap(outline.span(node), choice.either("__it__", choice.literal(answer))),)


def _mixed_precision(rewriter: Rewriter, outline: Outline, call: ast.Call) -> Iterator[Change]:
    """Elsewhere it stays off: turning it on there would change a dtype."""
    name = outline.callee(call)
    if not name.startswith(portability.CUDA):
        named = (passed(call, 0, it) for it in portability.DEVICE_TYPE_KEYWORDS)
        if any(it is not None and not is_text(it, "cuda") for it in named):
            return
    position = portability.MIXED_PRECISION[name]
    enabled = keyword(call, "enabled")
    is_always_on = enabled is None or getattr(enabled, "value", None) is True
    if is_always_on and len(call.args) <= position and not keyword(call, None):
        has_cuda = rewriter.namer.choice(outline, call, outline.function(call) is None).has_cuda
        yield (SetKeyword(outline.span(call), "enabled", has_cuda),)


def counts(rewriter: Rewriter) -> Iterator[Change]:
    """A batch size that is scaled by the number of GPUs would come to nothing."""
    for outline in rewriter.snapshot.changeable:
        for node in outline.nodes:
            if isinstance(node, (ast.BinOp, ast.AugAssign)) and isinstance(node.op, _SCALING):
                for factor in (
                    (node.left, node.right) if isinstance(node, ast.BinOp) else [node.value]
                ):
                    is_count = rewriter.conditions.counts_gpus(outline, factor)
                    if is_count and not _is_kept(rewriter, outline, factor):
                        yield (Wrap(outline.span(factor), "__it__ or 1"),)


def _pinning(rewriter: Rewriter, outline: Outline, call: ast.Call) -> Iterator[Change]:
    pinned, mover = receiver(call), outline.parents.get(outline.parents[call])
    if getattr(keyword(call, "pin_memory"), "value", None) is True:
        has_cuda = rewriter.namer.choice(outline, call).has_cuda
        yield (SetKeyword(outline.span(call), "pin_memory", has_cuda),)
    elif callee_name(call) == "pin_memory" and pinned and callee_name(mover) != "cuda":
        is_for_a_loader = getattr(outline.function(call), "name", "") == "pin_memory"
        if not is_for_a_loader:
            either = rewriter.namer.choice(outline, call).either("__it__", outline.operand(pinned))
            yield (Wrap(outline.span(call), either),)


def _event(rewriter: Rewriter, outline: Outline, call: ast.Call) -> Iterator[Change]:
    """Without CUDA, an event's variable holds the time at which it was recorded."""
    event, statement = receiver(call), outline.statement(call)
    if event is None or not _is_event(rewriter, outline, event):
        return
    text, is_alone = outline.text(event), getattr(statement, "value", None) is call
    if callee_name(call) == "elapsed_time" and len(call.args) == 1:
        elapsed = f"({outline.text(call.args[0])} - {text}) * 1000"
        either = rewriter.namer.choice(outline, call).either(outline.text(call), elapsed)
        yield (Replace(outline.span(call), either),)
    elif callee_name(call) in portability.EVENT_WAITS and is_alone:
        yield _only_with_cuda(rewriter, outline, statement)
    elif is_alone and _can_be_assigned(outline, event):
        clock = f"{text} = {rewriter.namer.module(outline, 'time', call)}.perf_counter()"
        yield _only_with_cuda(rewriter, outline, statement, clock)
    else:
        rewriter.give_up(outline, call, "a CUDA event that is made elsewhere is recorded here")


def _is_event(rewriter: Rewriter, outline: Outline, node: ast.expr) -> bool:
    holder = node.value if isinstance(node, ast.Subscript) else node
    bindings = rewriter.snapshot.settings.of(outline, holder) if last_name(holder) else []
    return any(
        it.outline.callee(part) == portability.EVENT
        for it in bindings
        for part in ast.walk(it.value)
    )


def _can_be_assigned(outline: Outline, event: ast.expr) -> bool:
    """An assignment to an outer function's variable, or to a global, would make a new one."""
    if not isinstance(event, ast.Name):
        return True
    return outline.scope_of(event, event.id) is next(outline.scopes(event))
