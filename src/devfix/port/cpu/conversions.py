"""Bringing values back to the CPU for NumPy, plots and `apply_`."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator

from devfix.analysis.index.syntax import callee_name, keyword, receiver
from devfix.analysis.index.users import Reach
from devfix.analysis.ties import Conversion
from devfix.data.edits import AppendCall, Replace, Wrap
from devfix.data.known import Known
from devfix.libraries import portability
from devfix.planner.syntax import fresh_name, is_pure
from devfix.port.cpu.placing import Placing
from devfix.port.draft import Change
from devfix.port.outline import Outline


def leaving(placing: Placing) -> dict[ast.expr, list[Conversion]]:
    """The conversions whose values may leave the CPU, by their expression."""
    by_node: dict[ast.expr, list[Conversion]] = defaultdict(list)
    for conversion in placing.ties.conversions:
        if conversion.site.code.path in placing.snapshot.outlines:
            by_node[conversion.node].append(conversion)
    return {
        node: every
        for node, every in by_node.items()
        if any(
            it is None or (it in placing.moving and not it.is_data_work)
            for conversion in every
            for it in conversion.origins
        )
        and not _is_on_the_cpu(node)
    }


def _is_on_the_cpu(node: ast.expr | None) -> bool:
    while node is not None and callee_name(node) != "cpu":
        node = receiver(node) or (
            node.value if isinstance(node, (ast.Attribute, ast.Subscript)) else None
        )
    return node is not None


def back_to_the_cpu(placing: Placing) -> Iterator[Change]:
    for node, every in leaving(placing).items():
        outline, call = placing.outline(every[0].site), every[0].site.node
        is_traced = any(origin for it in every for origin in it.origins)
        if not is_traced and placing.snapshot.classes_with(callee_name(call)):
            continue  # it may be the project's method, whose object has no `cpu`
        if receiver(call) is node and callee_name(call) in portability.ELEMENT_MAPS:
            yield _mapped_on_the_cpu(placing, outline, call, node)
        elif receiver(call) is node or all(_is_tensor(it.known) for it in every):
            yield (AppendCall(outline.span(node), "cpu"),)
        elif change := _whatever_it_holds(placing, outline, node, [it.known for it in every]):
            yield change
    yield from _unread(placing)


def _is_tensor(known: Known) -> bool:
    return known.kind == "tensor" and not known.doubtful and not known.others


def _mapped_on_the_cpu(
    placing: Placing, outline: Outline, call: ast.expr, tensor: ast.expr
) -> Change:
    home = AppendCall(outline.span(tensor), "cpu")
    if is_pure(tensor):
        return home, Wrap(outline.span(call), f"{outline.operand(tensor)}.copy_(__it__)")
    return home, AppendCall(outline.span(call), "to", placing.namer.device(outline, call).text)


def _whatever_it_holds(
    placing: Placing, outline: Outline, node: ast.expr, kinds: list[Known]
) -> Change | None:
    def on_the_cpu(text: str, known: Known, depth: int) -> str:
        items = list(known.items.values())
        if _is_tensor(known):
            return f"{text}.cpu()"
        if known.kind == "sequence" and items and not known.others:
            name = fresh_name("item" if depth else "each", outline.text(node))
            is_alike = all(it == items[0] for it in items)
            inner = on_the_cpu(name, items[0] if is_alike else Known("unknown"), depth + 1)
            return f"[{inner} for {name} in {text}]"
        is_tensor = f"{placing.namer.module(outline, 'torch', node)}.is_tensor"
        return f"{text}.cpu() if {is_tensor}({text}) else {text}"

    if all(it.kind == "sequence" and not it.others for it in kinds):
        fullest = max(kinds, key=lambda it: len(it.items))
        return (Wrap(outline.span(node), on_the_cpu("__it__", fullest, 0)),)
    if is_pure(node) and not any(it.kind == "mapping" for it in kinds):
        return (
            Replace(outline.span(node), on_the_cpu(outline.operand(node), Known("unknown"), 0)),
        )
    return None


def _unread(placing: Placing) -> Iterator[Change]:
    """A `.numpy()` that the analysis did not come to, or could tell nothing of.

    If a class of the project has such a method, none is taken for a tensor's.
    """
    snapshot = placing.snapshot
    if snapshot.classes_with("numpy"):
        return
    judged = {it.node for it in placing.ties.conversions if it.origins}
    reaches = [Reach(snapshot.draft.files(files)) for files in placing.programs]
    for outline in snapshot.outlines.values():
        for call in () if outline.file.imports_any("tensorflow") else outline.calls:
            tensor = receiver(call)
            if callee_name(call) != "numpy" or tensor is None or keyword(call, "force"):
                continue
            if tensor in judged or _is_on_the_cpu(tensor) or outline.callee(call):
                continue
            is_script = outline.path in snapshot.scripts
            is_reached = any(outline.is_reached(call, it, is_script) for it in reaches)
            if is_reached and getattr(outline.function(call), "name", "") != "__getitem__":
                yield (AppendCall(outline.span(tensor), "cpu"),)
