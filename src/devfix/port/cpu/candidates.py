"""Which programs never leave the CPU, and which of those have a reason to stay there."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix import libraries
from devfix.analysis.devices.signs import hides_gpus
from devfix.analysis.index.contents import words_of
from devfix.analysis.index.syntax import callee_name, keyword, last_name
from devfix.analysis.index.users import Reach
from devfix.data.code import Span
from devfix.data.edits import Replace
from devfix.libraries import portability, pytorch
from devfix.port.draft import Change, Obstacle
from devfix.port.gpu.demands import Demand, demands
from devfix.port.naming import Namer
from devfix.port.outline import Outline, is_text
from devfix.port.own_devices import is_a_tensors_device
from devfix.port.settings import is_about_devices
from devfix.port.snapshot import Snapshot
from devfix.sources.magics import unread_code

_TIMED_CELL = "%%timeit"


def is_cpu_only(snapshot: Snapshot) -> bool:
    """For the files of one program, the script first. Code that it never calls does not count."""
    outlines = snapshot.outlines.values()
    if not any(it.file.imports_any("torch") for it in outlines):
        return False
    reach = Reach([it.file for it in outlines])
    return not any(hides_gpus(it.file) or _places_work(snapshot, it, reach) for it in outlines)


def _places_work(snapshot: Snapshot, outline: Outline, reach: Reach) -> bool:
    def is_reached(node: ast.AST) -> bool:
        return outline.is_reached(node, reach, outline.path == next(iter(snapshot.outlines)))

    reached = (it for it in demands(snapshot, outline) if is_reached(it.node))
    if any(_is_acted_on(snapshot, outline, it) for it in reached):
        return True
    if outline.file.imports_any(*libraries.batch_movers()):
        return True
    for call in filter(is_reached, outline.calls):
        name = outline.callee(call)
        is_driver = libraries.effect_of(name) and name.rpartition(".")[2] in libraries.drivers()
        if is_driver or name in (pytorch.DATA_PARALLEL, portability.DEFAULT_DEVICE):
            return True
        if keyword(call, "device_map"):
            return True
    named = filter(is_reached, _destinations(outline))
    return any(not snapshot.settings.is_always_cpu(outline, it) for it in named)


def _is_acted_on(snapshot: Snapshot, outline: Outline, demand: Demand) -> bool:
    """A device that is chosen and then at most printed leaves the program on the CPU."""
    if demand.kind not in ("name", "use"):
        return demand.kind != "call"
    holders = (node for node, _ in outline.lineage(demand.node))
    name = next(filter(None, map(snapshot.settings.names.get, holders)), None)
    value = getattr(outline.statement(demand.node), "value", None)
    if name is None or (demand.kind == "use" and outline.callee(value) != "torch.device"):
        return True
    return any(
        last_name(node) == name
        and isinstance(getattr(node, "ctx", None), ast.Load)
        and not other.qualified(node).startswith("torch.")
        and callee_name(getattr(other.statement(node), "value", None)) != "print"
        for other in snapshot.outlines.values()
        for node in other.nodes
        if isinstance(node, ast.expr)
    )


def _destinations(outline: Outline) -> Iterator[ast.expr]:
    """The devices that the code names for a move or a new tensor, other than another tensor's."""
    for named in outline.destinations:
        if outline.qualified(named) in pytorch.DTYPES or is_a_tensors_device(named):
            continue
        if any(map(is_about_devices, words_of(named))) and not _is_a_tensors(outline, named):
            yield named


def _is_a_tensors(outline: Outline, named: ast.expr) -> bool:
    """`device = x.device`, earlier in the same function."""
    scope = outline.function(named)
    binders = outline.binders(scope, named.id) if scope and isinstance(named, ast.Name) else []
    values = [getattr(it, "value", None) for it in binders]
    return bool(values) and all(map(is_a_tensors_device, values))


def own_cpu_devices(snapshot: Snapshot, namer: Namer) -> Iterator[Change]:
    """A program whose one device is `"cpu"` gets the choice there."""
    written = {
        name
        for outline in snapshot.outlines.values()
        for named in _destinations(outline)
        if last_name(named) and snapshot.settings.is_always_cpu(outline, named)
        for name in snapshot.settings.cpu_names(outline, named)
    }
    for outline in snapshot.outlines.values():
        for name in (it for it in outline.nodes if it in written and is_text(it, "cpu")):
            yield (Replace(outline.span(name), namer.choice(outline, name, at_start=True).best()),)


def reasons_to_stay(snapshot: Snapshot) -> Iterator[Obstacle]:
    for outline in snapshot.outlines.values():
        yield from _unread_cells(snapshot, outline)
        for call in outline.calls:
            name = f"{outline.callee(call)}."
            bound = (
                why for it, why in portability.CPU_BOUND_NAMES.items() if name.startswith(f"{it}.")
            )
            if reason := portability.CPU_BOUND_METHODS.get(callee_name(call)) or next(bound, None):
                yield snapshot.draft.obstacle(outline.span(call), reason)


def _unread_cells(snapshot: Snapshot, outline: Outline) -> Iterator[Obstacle]:
    """They run in the notebook's kernel, and would go on giving the model CPU tensors."""
    for cell, text in snapshot.draft.workspace.store.current(outline.path).texts.items():
        if cell and (text.lstrip().startswith(_TIMED_CELL) or "(" in unread_code(text)):
            reason = f"cell {cell} has code under a timer, where `port` cannot move tensors"
            yield Obstacle(Span(outline.path, 0, 0), reason)
