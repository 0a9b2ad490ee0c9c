"""What cannot be ported: code that exists only for NVIDIA's GPUs."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis.index.syntax import keyword
from devfix.data.code import Span
from devfix.libraries import portability
from devfix.port.draft import Obstacle
from devfix.port.gpu.demands import demands, waits_for_stream
from devfix.port.gpu.rewriter import Rewriter
from devfix.port.outline import Outline, is_text
from devfix.port.preamble import sets_visible_devices
from devfix.sources.magics import unread_code

_NOT_GIVEN = "this needs CUDA, and its file is not among the paths given"
_KEPT_MODULE = "`torch.cuda` is kept in a variable, whose uses `port` cannot follow"
_HIDES_THE_GPU = "this hides the GPU of a machine that has only one, which then uses its CPU"


def unportable(rewriter: Rewriter) -> Iterator[Obstacle]:
    draft = rewriter.snapshot.draft
    for outline in rewriter.snapshot.changeable:
        for node in outline.nodes:
            reason = _reason(rewriter, outline, node)
            is_needed = reason is not None and not _is_optional(rewriter, outline, node)
            if reason and is_needed and not draft.is_silenced(outline.span(node)):
                yield draft.obstacle(outline.span(node), reason)


def out_of_reach(rewriter: Rewriter) -> Iterator[Obstacle]:
    """The first need for CUDA in each imported file that was not given to be changed."""
    snapshot = rewriter.snapshot
    for outline in (it for it in snapshot.outlines.values() if it not in snapshot.changeable):
        nodes = (it.node for it in demands(snapshot, outline))
        for node in (it for it in nodes if not rewriter.conditions.is_guarded(outline, it)):
            if not snapshot.draft.is_silenced(outline.span(node)):
                yield snapshot.draft.obstacle(outline.span(node), _NOT_GIVEN)
                break


def under_timers(rewriter: Rewriter) -> Iterator[Obstacle]:
    snapshot = rewriter.snapshot
    for outline in snapshot.changeable:
        for cell, text in snapshot.draft.workspace.store.current(outline.path).texts.items():
            code = unread_code(text) if cell else ""
            if "cuda" in code and "is_available" not in code:
                reason = f"cell {cell} uses CUDA under a timer, where `port` cannot change it"
                yield Obstacle(Span(outline.path, 0, 0), reason)


def hidden_gpus(rewriter: Rewriter) -> Iterator[Obstacle]:
    """Old releases cannot count the GPUs before `CUDA_VISIBLE_DEVICES` is set: no fallback."""
    draft = rewriter.snapshot.draft
    for outline in rewriter.snapshot.changeable:
        for statement in sets_visible_devices(outline):
            match statement:
                case ast.Assign([ast.Subscript()], ast.Constant(str(text))):
                    numbers, span = text.replace(" ", "").split(","), outline.span(statement)
                    is_other = numbers[0].isdecimal() and numbers[0] != "0"
                    # Once CUDA has been asked for, it has no effect.
                    is_late = rewriter.conditions.is_guarded(outline, statement)
                    if is_other and not is_late and not draft.is_silenced(span):
                        yield draft.obstacle(span, _HIDES_THE_GPU)


def _reason(rewriter: Rewriter, outline: Outline, node: ast.AST) -> str | None:
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        return next(
            filter(None, (_of_module(rewriter, outline, it) for it in _modules(node))), None
        )
    name = outline.callee(node)
    if isinstance(node, ast.Call) and name in portability.EXTENSION_BUILDERS:
        parameter, ending = portability.CUDA_SOURCES
        files = (str(it.value) for it in ast.walk(node) if isinstance(it, ast.Constant))
        is_cuda = keyword(node, parameter) or any(it.endswith(ending) for it in files)
        return portability.EXTENSION_REASON if is_cuda else None
    backend, reason = portability.NCCL
    if is_text(node, backend):
        is_used = isinstance(outline.parents[node], (ast.Call, ast.keyword, ast.Assign))
        return reason if is_used else None
    parent = outline.parents[node]
    field = getattr(parent, "attr", None)
    if waits_for_stream(outline, outline.parents.get(parent)):
        return None
    is_module = (
        isinstance(node, ast.Attribute) and f"{outline.qualified(node)}." == portability.CUDA
    )
    if is_module and isinstance(parent, (ast.Assign, ast.IfExp)):
        return _KEPT_MODULE
    if name == portability.PROPERTIES and field in portability.PROPERTY_ANSWERS:
        return None
    return portability.UNPORTABLE_CALLS.get(name)


def _modules(statement: ast.Import | ast.ImportFrom) -> list[str]:
    if isinstance(statement, ast.Import):
        return [alias.name for alias in statement.names]
    return [] if statement.level else [f"{statement.module}.{it.name}" for it in statement.names]


def _of_module(rewriter: Rewriter, outline: Outline, module: str) -> str | None:
    top = module.partition(".")[0]
    if rewriter.snapshot.draft.project.locate(outline.path, top, 0):
        return None
    for package, reason in portability.UNPORTABLE_PACKAGES.items():
        if f"{module}.".startswith(f"{package}."):
            return reason
    return portability.EXTENSION_REASON if top.endswith(portability.EXTENSION_ENDINGS) else None


def _is_optional(rewriter: Rewriter, outline: Outline, node: ast.AST) -> bool:
    """Whether the program does without it where it is missing."""
    return outline.is_caught(node) or rewriter.conditions.is_guarded(outline, node)
