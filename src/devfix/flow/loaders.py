"""Datasets and loaders: what a batch holds, and where."""

from __future__ import annotations

import ast
from typing import Literal

from devfix import pytorch
from devfix.facts import Fact, LoaderGpu, Site
from devfix.flow.classes import find_member, lineage
from devfix.flow.factories import check_generator
from devfix.flow.iteration import iterate, lower_rank
from devfix.flow.joins import join_all
from devfix.flow.run import LIBRARY, Run
from devfix.flow.trails import on_cpu, pin, unknown_call
from devfix.flow.values import (
    ARRAY,
    LIKELY,
    NUMBER,
    UNKNOWN,
    Argument,
    At,
    Call,
    Const,
    Dataset,
    Generator,
    Instance,
    Loader,
    Map,
    Opaque,
    Partial,
    Ref,
    Seq,
    Tensor,
    Text,
    Value,
    is_none,
    members,
)
from devfix.known import CPU
from devfix.pytorch import SOME

DATA = "torch.utils.data."


@LIBRARY.on(DATA + "TensorDataset")
def _tensor_dataset(run: Run, name: str, call: Call) -> Value:
    columns = []
    for argument in call.arguments:
        at = getattr(argument.value, "at", None)
        pin(run, at)  # whole datasets are kept off the GPU on purpose
        columns.append(Tensor(at, lower_rank(getattr(argument.value, "rank", None))))
    return Dataset(run.opaque() if call.spread else run.sequence("tuple", columns))


@LIBRARY.on(DATA + "Subset", DATA + "random_split")
def _part_of_dataset(run: Run, name: str, call: Call) -> Value:
    dataset = call.value(0, "dataset") or UNKNOWN
    return dataset if name.endswith("Subset") else run.sequence("list", [dataset], False)


def cpu_dataset(run: Run, call: Call) -> Value:
    """One of torchvision's: a transformed image and a label."""
    plain = not any(pytorch.DEVICE_WORDS.search(ast.unparse(a.node)) for a in call if a.node)
    sample = run.opaque(At(CPU) if plain else None)
    return Dataset(run.sequence("tuple", (sample, sample)))


def _sample(run: Run, dataset: Value, node: ast.expr) -> tuple[Value, bool]:
    """One sample, and whether whatever in it flow cannot see is surely on the CPU."""
    if isinstance(dataset, Instance) and dataset.cls is not None:
        texts = [cls.source.text_of(cls.node) for cls in lineage(run, dataset.cls).classes]
        plain = not any(word in text for text in texts for word in ("cuda", "device", ".to("))
        plain = plain and not any(_gpu_moves(item, 0) for item in dataset.cells.values())
        if method := find_member(run, dataset, "__getitem__"):
            return run.call(method, Call(node, [Argument(NUMBER, None)], {})), plain
    if isinstance(dataset, (Dataset, Seq, Tensor, Instance)):
        return join_all(run, iterate(run, dataset, node).members), False
    return run.opaque(), False


def _collate(run: Run, sample: Value, batch: At, sure: bool, depth: int = 0) -> Value:
    """What the default collate function makes of a list of such samples."""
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
    pin(run, at)
    number = sample is NUMBER or type(getattr(sample, "value", None)) in (int, float)
    if sample is ARRAY or number or (isinstance(sample, Tensor) and (at or sure)):
        return Tensor(batch, SOME)
    if isinstance(sample, (Const, Text, Instance, Seq)):
        return UNKNOWN
    unknown = run.opaque(batch if sure or at else At(CPU, batch.trail, presumed=run.survey.batches))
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
    if isinstance(value, Map) and depth < 3 and not value.movable:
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
    if not on_cpu(run.default) or getattr(call.value(1, "batch_size"), "value", 1) is None:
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
    run.loaders.append(loader)
    if loader.gpu_moves and run.machine:
        _report_gpu_samples(run, loader, call)
    return loader


def _check_shuffling(run: Run, call: Call) -> None:
    """Shuffling draws on the default device, from a CPU generator unless it is given one."""
    if getattr(call.value(2, "shuffle"), "value", None) is True and not call.spread:
        keywords = {"generator": Argument(Generator(At(CPU)), None), **call.keywords}
        at = getattr(keywords["generator"].value, "at", None)
        if at is None or at.place.kind == "caller":
            return  # written for callers who make their device the default
        check_generator(run, DATA + "DataLoader", Call(call.node, [], keywords), run.default)


@LIBRARY.on("torchvision.transforms.Normalize")
def _normaliser(run: Run, name: str, call: Call) -> Value:
    return Partial(Ref("torch.clone"), [], {})  # as far as devices go


@LIBRARY.on("torchvision.transforms.ToTensor", "torchvision.transforms.Compose")
def _transform(run: Run, name: str, call: Call) -> Value:
    """A pipeline of torchvision's own steps that ends up with a tensor gives it on the CPU."""
    steps = members(call.value(0, "transforms") or UNKNOWN)
    converts = name.endswith("ToTensor") or any(map(_converts, steps))
    plain = all(isinstance(step, (Partial, Opaque)) for step in steps)
    if converts and plain and "lambda" not in ast.unparse(call.node).lower():
        return Partial(Ref("torchvision.transforms.functional.to_tensor"), [], {})
    return unknown_call(run, call, foreign=True)


def _converts(step: Value) -> bool:
    return isinstance(step, Partial) and getattr(step.callee, "name", "").endswith("to_tensor")


def _report_gpu_samples(run: Run, loader: Loader, call: Call) -> None:
    workers, pinning = call.value(5, "num_workers"), call.value(7, "pin_memory")
    spawns = "spawn" in run.frame.source.code.text or "forkserver" in run.frame.source.code.text
    forks = isinstance(workers, Const) and bool(workers.value) and not spawns
    if not forks and not (isinstance(pinning, Const) and pinning.value):
        return
    loaders, machine = run.loaders, run.machine

    def settle() -> Fact:
        moves = {site.node for site in loader.gpu_moves}
        sharing = [each for each in loaders if any(s.node in moves for s in each.gpu_moves)]
        seen = all(each.targets and not each.escaped for each in sharing)
        targets = tuple(site for each in sharing for site in each.targets) if seen else None
        reason: Literal["workers", "pinning"] = "workers" if forks else "pinning"
        return LoaderGpu(loader.site, machine, reason, tuple(loader.gpu_moves), targets)

    run.report_later(settle)
