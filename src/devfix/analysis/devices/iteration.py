"""What a loop over a value gets."""

from __future__ import annotations

import ast

from devfix.analysis import guesses
from devfix.analysis.devices.meetings import whereabouts
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.signs import moves_batches
from devfix.analysis.devices.values import (
    ARRAY,
    SHAPE,
    Array,
    At,
    Dataset,
    Loader,
    Module,
    Opaque,
    Parameters,
    Shape,
    Tensor,
    Weight,
    array_of,
    home,
)
from devfix.analysis.devices.views import children, leaves
from devfix.analysis.index.syntax import last_name
from devfix.analysis.python.interpreter import ITERATIONS
from devfix.analysis.python.iteration import iterate_instance, one_of
from devfix.analysis.python.values import ITEMS, NUMBER, UNKNOWN, Const, Instance, Items, Map, Value
from devfix.data.known import CPU
from devfix.libraries.pytorch import MODULE_LISTS, SOME


def lower_rank(rank: int | None) -> int | None:
    return rank - 1 if rank and rank != SOME else None


@ITERATIONS.on(Tensor, Weight)
def _rows(run: Run, value: Tensor | Weight, node: ast.expr | None) -> Items:
    return one_of(Tensor(whereabouts(value), lower_rank(value.rank)))


@ITERATIONS.on(Loader, Dataset)
def _data(run: Run, value: Loader | Dataset, node: ast.expr | None) -> Items:
    if isinstance(value, Loader) and _was_moved_since(value):
        return one_of(run.opaque())
    return one_of(fresh_sample(run, value.batch if isinstance(value, Loader) else value.sample))


def _was_moved_since(loader: Loader) -> bool:
    """Whether the user's data set has gone to the GPU after its loader was made."""
    if loader.gpu_moves or not isinstance(loader.dataset, Instance):
        return False
    places = (
        getattr(item, "at", None)
        for item in loader.dataset.cells.values()
        if isinstance(item, (Tensor, Opaque))
    )
    return any(at is not None and at.place.kind == "gpu" for at in places)


def fresh_sample(run: Run, sample: Value) -> Value:
    """Each is a new object, so moving one in place does not move the next."""
    return (
        type(sample)(run.mapping(sample.cells.items()).cells) if isinstance(sample, Map) else sample
    )


@ITERATIONS.on(Parameters)
def _weights(run: Run, value: Parameters, node: ast.expr | None) -> Items:
    return one_of(first_weight(run, value.owner))


@ITERATIONS.on(Shape, Array)
def _numbers(run: Run, value: Shape | Array, node: ast.expr | None) -> Items:
    if isinstance(value, Array) and value.dtype:
        return one_of(array_of(value.dtype, False))
    return one_of(NUMBER if value is SHAPE else ARRAY)


@ITERATIONS.on(Module)
def _layers(run: Run, value: Module, node: ast.expr | None) -> Items:
    if value.layer not in MODULE_LISTS:
        return iterate_instance(run, value, node)
    held = [item for item in children(value.cells, whole=True) if not isinstance(item, Const)]
    items = value.cells.get(ITEMS)
    return Items(tuple(held), isinstance(items, Items) and items.exact)


@ITERATIONS.on(Opaque)
def _opaque_items(run: Run, value: Opaque, node: ast.expr | None) -> Items:
    if node is not None and not value.prepared and guesses.LOADER_NAME.fullmatch(last_name(node)):
        if moves_batches(run.frame.file) or moves_batches(run.reading.file):
            return one_of(run.opaque())
        return one_of(run.opaque(At(CPU, run.step("batch", node), presumed=run.uses.batches)))
    item = run.opaque(value.at, value)
    item.rank, item.foreign, item.checkpoint = None, value.foreign, value.checkpoint
    return one_of(item)


def first_weight(run: Run, owner: Module | Opaque) -> Value:
    """One parameter that stands for all of a module's, if they are together."""
    if isinstance(owner, Opaque):
        return Weight(owner.cells, SOME, True)
    held = leaves(owner)
    places = [at and at.place for at in (home(leaf.cells) for leaf in held)]
    if not held:
        return Weight(owner.cells, SOME, True, owner)
    if any(place != places[0] for place in places):
        return UNKNOWN
    return Weight(held[0].cells, SOME, True, owner)
