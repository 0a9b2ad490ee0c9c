"""Wraps the parts of torch whose doings no tensor shows: modules, loaders and optimizers."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_post_hook

from ..backends import CPU
from ..patches import generators
from ..tags import place_of, storage_of
from .catching import note_thread
from .describing import is_a
from .records import origin_at, record_of
from .stacks import frames, runs_method
from .tracer import Tracer

_CONSTRUCTORS = ("__init__", "__setstate__")


def after(owner: Any, name: str) -> Callable[[Callable[..., None]], None]:
    """Decorates a function that is to get the result and the arguments of each call."""
    original = getattr(owner, name)

    def attach(note: Callable[..., None]) -> None:
        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            with torch._C.DisableTorchFunction():
                note(result, *args)
            return result

        setattr(owner, name, wrapper)

    return attach


def install(tracer: Tracer) -> None:
    _follow_modules(tracer)
    _follow_data(tracer)
    _follow_optimizers(tracer)
    start = threading.Thread.start

    def start_thread(thread: threading.Thread) -> None:
        vars(thread)["_devfix_started_at"] = tracer.stacks.here()
        note_thread(thread, sys._getframe(1))
        start(thread)

    threading.Thread.start = start_thread  # type: ignore[assignment,method-assign]


def _follow_modules(tracer: Tracer) -> None:
    def note_built(_: None, module: nn.Module, *args: Any) -> None:
        # The call that built it lies outside the constructors of its own classes.
        outside = next(f for f in frames() if not runs_method(f, module, _CONSTRUCTORS))
        record_of(module).built = tracer.stacks.here(frame=outside)

    after(nn.Module, "__init__")(note_built)
    after(nn.Module, "__setstate__")(note_built)

    def note_stored(
        _: None, module: nn.Module, name: str = "", value: Any = None, *rest: Any
    ) -> None:
        if is_a(value, (Tensor, nn.Module, list, tuple, dict)):
            # What is registered before its module's move needs no fix.
            record = record_of(module)
            is_registered = is_a(value, (nn.Parameter, nn.Module)) or name in vars(module).get(
                "_buffers", ()
            )
            setter = next(f for f in frames() if not runs_method(f, module, ("__setattr__",)))
            bare = is_registered and not record.moved
            record.stored[name] = tracer.stacks.here(frame=setter, bare=bare)

    for method in ("__setattr__", "add_module", "register_buffer"):
        after(nn.Module, method)(note_stored)

    @after(nn.Module, "_replicate_for_data_parallel")
    def share_record(replica: nn.Module, module: nn.Module) -> None:
        record_of(replica, shared=record_of(module))

    apply = nn.Module._apply

    def apply_and_note(module: nn.Module, convert: Any, *args: Any, **kwargs: Any) -> Any:
        # The module may hold no tensor that would show where `convert` sends it.
        method = sys._getframe(1).f_code.co_name
        if method in ("to", "cuda", "cpu", "half"):
            tracer.stacks.epoch += 1
            with torch.no_grad():
                with torch._C.DisableTorchFunction():
                    sample = torch.empty(0, device="cpu", dtype=torch.float32)
                converted = convert(sample)
            to_gpu = place_of(converted) != CPU
            cast_at = tracer.stacks.here() if converted.dtype == torch.float16 else None
            for record in map(record_of, nn.Module.modules(module)):
                record.moved = to_gpu if to_gpu or method == "cpu" else record.moved
                record.halved = cast_at or record.halved
        return apply(module, convert, *args, **kwargs)  # type: ignore[no-untyped-call]

    nn.Module._apply = apply_and_note  # type: ignore[assignment,method-assign]


def _leaves(batch: Any, path: str = "") -> Iterator[tuple[str, Tensor]]:
    """The tensors of a batch, each with its position in the outer tuples."""
    if is_a(batch, Tensor):
        yield path, batch
    elif is_a(batch, (list, tuple, dict)):
        for key, item in dict.items(batch) if is_a(batch, dict) else enumerate(batch[:16]):
            yield from _leaves(item, f"{path}/{key}")


def _follow_data(tracer: Tracer) -> None:
    @after(torch.utils.data.dataloader._BaseDataLoaderIter, "__next__")
    def note_batch(batch: Any, iterator: Any) -> None:
        call = tracer.stacks.here()
        for path, tensor in _leaves(batch):
            if storage_of(tensor)._place == CPU:
                storage_of(tensor)._origin = origin_at(call, "batch", path)

    from_numpy = torch.from_numpy

    @after(torch, "from_numpy")
    def note_array(tensor: Tensor, *args: Any) -> None:
        storage_of(tensor)._origin = tracer.made(from_numpy, CPU)

    @after(torch._utils, "_rebuild_tensor")
    def note_loaded(tensor: Tensor, *args: Any) -> None:
        storage_of(tensor)._origin = origin_at(tracer.stacks.here(), "made")

    @after(generators.Generator, "__new__")
    def note_generator(generator: Any, *args: Any) -> None:
        call = tracer.stacks.here()
        tracer.generators[id(generator)] = origin_at(call, "made", "torch.Generator")


def _follow_optimizers(tracer: Tracer) -> None:
    @after(torch.optim.Optimizer, "load_state_dict")
    def note_restored(_: None, optimizer: Any, *args: Any) -> None:
        record_of(optimizer).restored = tracer.stacks.here()

    limit, steps = tracer.plan.max_steps, 0

    def count_step(*args: Any) -> None:
        nonlocal steps
        steps += 1
        if limit is not None and steps >= limit:
            tracer.plan.report("stopped", steps=steps)
            raise SystemExit(0)

    if limit is not None:
        register_optimizer_step_post_hook(count_step)
