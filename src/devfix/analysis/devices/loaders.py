"""Datasets and loaders: what a batch holds, and where."""

from __future__ import annotations

import ast
from typing import Literal

from devfix.analysis import guesses
from devfix.analysis.devices.factories import check_generator
from devfix.analysis.devices.guards import is_about_devices
from devfix.analysis.devices.iteration import lower_rank
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.signs import handles_devices, moves_batches
from devfix.analysis.devices.trails import on_cpu, pin, unknown_call
from devfix.analysis.devices.values import (
    FLOAT,
    LIKELY,
    Array,
    At,
    Batch,
    Dataset,
    Generator,
    Loader,
    Opaque,
    Presumption,
    Tensor,
)
from devfix.analysis.python.classes import find_member, lineage
from devfix.analysis.python.interpreter import LIBRARY
from devfix.analysis.python.joins import join_all
from devfix.analysis.python.unions import mapped
from devfix.analysis.python.values import (
    NUMBER,
    REST,
    UNKNOWN,
    Argument,
    Call,
    Const,
    Instance,
    Map,
    Seq,
    Text,
    Union,
    Value,
    is_none,
    is_number,
    members,
)
from devfix.data.facts import Fact, LoaderGpu
from devfix.data.grades import PROVED
from devfix.data.known import CPU
from devfix.data.known import UNKNOWN as UNDESCRIBED
from devfix.data.sites import Site
from devfix.libraries.effects import Samples
from devfix.libraries.pytorch import SOME

DATA = "torch.utils.data."


def _dtype_of(run: Run, sample: Value) -> str | None:
    """Only a Mac minds the dtype of a batch."""
    return sample.dtype if run.machine.is_mac and isinstance(sample, (Tensor, Array)) else None


@LIBRARY.on(DATA + "TensorDataset")
def _tensor_dataset(run: Run, name: str, call: Call) -> Value:
    columns = []
    for argument in call.arguments:
        at = getattr(argument.value, "at", None)
        pin(run, at)  # whole datasets are kept off the GPU on purpose
        rank = lower_rank(getattr(argument.value, "rank", None))
        columns.append(Tensor(at, rank, _dtype_of(run, argument.value)))
    return Dataset(run.opaque() if call.spread else run.sequence("tuple", columns))


@LIBRARY.on(DATA + "Subset", DATA + "random_split")
def _part_of_dataset(run: Run, name: str, call: Call) -> Value:
    dataset = call.value(0, "dataset") or UNKNOWN
    return dataset if name.endswith("Subset") else run.sequence("list", [dataset], False)


def library_data(run: Run, samples: Samples, call: Call) -> Value:
    """A library's data set or loader: of a transformed input and a label, or of objects."""
    first = call.value(0, "dataset")
    plain = not any(is_about_devices(it.node) or getattr(it.value, "moved", False) for it in call)
    if not samples.fields:
        sample = run.opaque(At(CPU)) if plain else moved_sample(run)
        return Dataset(run.sequence("tuple", (sample, sample)))
    if not plain or not on_cpu(run.world.default):
        return unknown_call(run, call, foreign=True)
    is_sure = not samples.batched or isinstance(first, Dataset)
    at = At(CPU, run.step("batch", call.node), basis=PROVED if is_sure else guesses.SAMPLES_ON_CPU)
    fields = [(name, Tensor(at, SOME)) for name in sorted(samples.fields)]
    batch = Batch(run.mapping([*fields, (REST, UNKNOWN)]).cells)
    return (
        Loader(run.site(call.node), batch, first or UNKNOWN) if samples.batched else Dataset(batch)
    )


def moved_sample(run: Run) -> Opaque:
    """A sample of which the program has chosen the device, in a way that was not followed."""
    sample = run.opaque()
    sample.moved = True
    return sample


def _sample(run: Run, dataset: Value, node: ast.expr) -> tuple[Value, bool]:
    """One sample, and whether whatever in it cannot be seen is surely on the CPU."""
    if isinstance(dataset, Instance) and dataset.cls is not None:
        classes = lineage(run, dataset.cls).classes
        plain = not any(handles_devices(cls.file.contents(cls.node)) for cls in classes)
        plain = plain and not any(_gpu_moves(item, 0) for item in dataset.cells.values())
        if method := find_member(run, dataset, "__getitem__"):
            return run.call(method, Call(node, [Argument(NUMBER, None)], {})), plain
    if isinstance(dataset, (Dataset, Seq, Tensor, Instance)):
        return join_all(run, run.iterate(dataset, node).members), False
    return run.opaque(), False


def _collate(run: Run, sample: Value, batch: At, sure: bool, depth: int = 0) -> Value:
    """What the default collate function makes of a list of such samples."""
    if type(sample) is Union:
        return mapped(sample, lambda option: _collate(run, option, batch, sure, depth))
    if isinstance(sample, Seq) and sample.items.exact and depth < 3:
        held = [_collate(run, item, batch, sure, depth + 1) for item in sample.items.members]
        return run.sequence("list", held)
    if isinstance(sample, Map) and depth < 3:
        return run.mapping(
            (k, _collate(run, v, batch, sure, depth + 1)) for k, v in sample.cells.items()
        )
    at = sample.at if isinstance(sample, (Tensor, Opaque)) else None
    if at is not None and not on_cpu(at):
        return Tensor(at, SOME)
    if at is None and isinstance(sample, Opaque) and sample.moved:
        return run.opaque()
    pin(run, at)
    if sample is FLOAT or (run.machine.is_mac and type(getattr(sample, "value", 0)) is float):
        return Tensor(batch, SOME, "float64")
    if (
        isinstance(sample, Array)
        or is_number(sample)
        or (isinstance(sample, Tensor) and (at or sure))
    ):
        return Tensor(batch, SOME, _dtype_of(run, sample))
    if isinstance(sample, (Const, Text, Instance, Seq)):
        return UNKNOWN
    presumed = Presumption(not moves_batches(run.frame.file), guesses.SAMPLES_ON_CPU)
    unknown = run.opaque(batch if sure or at else At(CPU, batch.trail, presumed=presumed))
    unknown.evidence = LIKELY
    return unknown


def _as_batch(run: Run, value: Value, batch: At, depth: int = 0) -> Value:
    """What a custom collate function returns, with the CPU tensors' trails starting afresh."""
    if isinstance(value, Tensor) and on_cpu(value.at):
        pin(run, value.at)
        return Tensor(batch, value.rank, value.dtype)
    if isinstance(value, Seq) and depth < 3:
        held = [_as_batch(run, item, batch, depth + 1) for item in value.items.members]
        return run.sequence(value.kind, held, value.items.exact)
    if type(value) is Map and depth < 3:
        return run.mapping((k, _as_batch(run, v, batch, depth + 1)) for k, v in value.cells.items())
    return value


def _gpu_moves(value: Value, depth: int) -> list[Site]:
    at = value.at if isinstance(value, (Tensor, Opaque)) else None
    if at is not None and at.place.kind != "cpu" and at.trail is not None and not at.guards:
        first = at.trail.history()[0]
        return [first.site] if first.event != "received" else []
    return [site for item in members(value) if depth < 3 for site in _gpu_moves(item, depth + 1)]


@LIBRARY.on(DATA + "DataLoader")
def _loader(run: Run, name: str, call: Call) -> Value:
    _check_shuffling(run, call)
    if not on_cpu(run.world.default) or getattr(call.value(1, "batch_size"), "value", 1) is None:
        return run.opaque()
    sample, sure = _sample(run, call.value(0, "dataset") or UNKNOWN, call.node)
    at = At(CPU, run.step("batch", call.node))
    collate = call.value(6, "collate_fn")
    if collate is None or is_none(collate):
        batch = _collate(run, sample, at, sure and not call.spread)
    else:
        samples = Argument(run.sequence("list", [sample], False), None)
        batch = _as_batch(run, run.call(collate, Call(call.node, [samples], {})), at)
    loader = Loader(run.site(call.node), batch, call.value(0, "dataset") or UNKNOWN)
    loader.gpu_moves = _gpu_moves(batch, 0)
    run.world.loaders.append(loader)
    if loader.gpu_moves and run.machine.gpus:
        _report_gpu_samples(run, loader, call)
    return loader


def _check_shuffling(run: Run, call: Call) -> None:
    """Shuffling draws on the default device, from a CPU generator unless it is given one."""
    if getattr(call.value(2, "shuffle"), "value", None) is True and not call.spread:
        keywords = {"generator": Argument(Generator(At(CPU)), None), **call.keywords}
        at = getattr(keywords["generator"].value, "at", None)
        if at is None or at.place.kind == "caller":
            return  # written for callers who make their device the default
        check_generator(run, DATA + "DataLoader", Call(call.node, [], keywords), run.world.default)


def _report_gpu_samples(run: Run, loader: Loader, call: Call) -> None:
    workers, pinning = call.value(5, "num_workers"), call.value(7, "pin_memory")
    spawns = run.frame.file.mentions("spawn", "forkserver")
    forks = isinstance(workers, Const) and bool(workers.value) and not spawns
    if not forks and not (isinstance(pinning, Const) and pinning.value):
        return
    loaders, machine = run.world.loaders, run.machine.gpus
    move = loader.gpu_moves[0]
    place = move.view.values().get(move.node, UNDESCRIBED).place
    basis = PROVED if place is not None and place.kind == "gpu" else guesses.NAMED_DEVICE

    def settle() -> Fact:
        moves = {site.node for site in loader.gpu_moves}
        sharing = [each for each in loaders if any(s.node in moves for s in each.gpu_moves)]
        seen = all(each.targets and not each.escaped for each in sharing)
        targets = tuple(site for each in sharing for site in each.targets) if seen else None
        reason: Literal["workers", "pinning"] = "workers" if forks else "pinning"
        return LoaderGpu(
            loader.site, machine, reason, tuple(loader.gpu_moves), targets, basis=basis
        )

    run.report_later(settle)
