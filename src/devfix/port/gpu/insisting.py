"""Code that insists on CUDA: it ends the program without it, or leaves a variable unset."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis import guesses
from devfix.analysis.index.syntax import bound_names, callee_name, last_name
from devfix.data.edits import Remove, Unwrap
from devfix.port.draft import Change
from devfix.port.gpu.conditions import is_and, is_elif
from devfix.port.gpu.rewriter import Rewriter
from devfix.port.outline import Outline, ends, gives_up, is_text, position, within

_PLACING = ("cuda", "to", "device", "print")


def refusals(rewriter: Rewriter) -> Iterator[Change]:
    """The statements that end the program where there is no CUDA."""
    for outline in rewriter.snapshot.changeable:
        for node in outline.nodes:
            if not isinstance(node, (ast.Assert, ast.If)):
                continue
            span = outline.span(node)
            holds = isinstance(node, ast.Assert) or not gives_up(node.body)
            signs = rewriter.conditions.signs(outline, node.test, holds)
            if isinstance(node, ast.If) and not holds and not signs:
                # `if args.cuda and not available`, which ends it only where there is none.
                parts = node.test.values if is_and(node.test) else []
                signs = [s for it in parts for s in rewriter.conditions.signs(outline, it, False)]
            elif isinstance(node.test, ast.BoolOp):
                continue  # it insists on something else too
            if not signs or any(sign.kind != "machine" for sign in signs):
                continue
            if _has_to_stay(rewriter, outline, node) or is_elif(outline, node):
                continue
            if isinstance(node, ast.Assert) or (not holds and not node.orelse):
                yield (Remove(span),)
            elif holds and gives_up(node.orelse):
                yield (Unwrap(span),)


def _has_to_stay(rewriter: Rewriter, outline: Outline, statement: ast.stmt) -> bool:
    """A refusal that is caught is the program's way to test for CUDA."""
    return outline.is_caught(statement) or rewriter.snapshot.draft.is_silenced(
        outline.span(statement)
    )


def assertions(rewriter: Rewriter) -> Iterator[Change]:
    """`assert x.is_cuda`, in a program that has no other need for it."""
    conditions = rewriter.conditions
    for outline in rewriter.snapshot.changeable:
        for node in (it for it in outline.nodes if isinstance(it, ast.Assert)):
            parts = node.test.values if is_and(node.test) else [node.test]
            signs = [conditions.signs(outline, it, True) for it in parts]
            is_plain = all(len(it) == 1 and it[0].kind in ("tensor", "device") for it in signs)
            is_kept = _has_to_stay(rewriter, outline, node)
            if is_plain and not is_kept and not conditions.is_guarded(outline, node):
                yield (Remove(outline.span(node)),)


def needed_branches(rewriter: Rewriter, with_options: bool = True) -> Iterator[Change]:
    """A branch for GPUs that alone gives a variable its value has to run on any machine."""
    for outline in rewriter.snapshot.changeable:
        for node in outline.nodes:
            if isinstance(node, ast.If) and is_needed_anyway(rewriter, outline, node):
                is_due = with_options or rewriter.conditions.is_pure(outline, node.test)
                yield from [(Unwrap(outline.span(node)),)] if is_due else []


def is_needed_anyway(rewriter: Rewriter, outline: Outline, branch: ast.If) -> bool:
    def is_for_gpus(test: ast.expr) -> bool:
        signs = rewriter.conditions.signs(outline, test, True)
        is_named = guesses.GPU_FLAG.fullmatch(last_name(test)) is not None
        return is_named or any(sign.kind != "several" for sign in signs)

    values: list[ast.expr] = [getattr(it, "value", branch.test) for it in branch.body]
    only_moves = all(callee_name(it) in _PLACING or is_text(it, "cuda", "cuda:0") for it in values)
    if branch.orelse or not only_moves or is_elif(outline, branch) or not is_for_gpus(branch.test):
        return False
    for name in {name for statement in branch.body for name in bound_names(statement)}:
        scope = outline.scope_of(branch, name)
        is_given = any(isinstance(it, ast.arg) and it.arg == name for it in ast.walk(scope))
        if is_given or position(outline.binders(scope, name)[0]) < position(branch):
            continue
        uses = (it for it in outline.nodes if isinstance(it, ast.Name) and it.id == name)
        first = next((it for it in uses if position(it) > ends(branch)), None)
        if first and isinstance(first.ctx, ast.Load) and outline.scope_of(first, name) is scope:
            is_read_inside = name in {getattr(it, "id", "") for it in within(values)}
            tests = rewriter.conditions.around(outline, first)
            if not is_read_inside and not any(is_for_gpus(test) for test, _ in tests):
                return True
    return False
