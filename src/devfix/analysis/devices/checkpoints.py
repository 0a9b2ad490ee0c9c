"""Saving and loading. A load whose saver is in sight gives what that saver wrote."""

from __future__ import annotations

import ast
import os
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from devfix.analysis import guesses
from devfix.analysis.devices.device_expressions import read_device, request_device
from devfix.analysis.devices.guards import looks_at_device, path_mentions
from devfix.analysis.devices.modules import new_module
from devfix.analysis.devices.paths import file_name, is_exact, same_file
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import pin
from devfix.analysis.devices.values import (
    CONDITIONAL,
    GPU_COUNT,
    HOME,
    STATE_NAMES,
    UNPICKLED,
    At,
    Checkpoint,
    Module,
    Opaque,
    StateDict,
    Tensor,
)
from devfix.analysis.devices.views import describe
from devfix.analysis.python.interpreter import LIBRARY
from devfix.analysis.python.unions import claims_of
from devfix.analysis.python.values import (
    NONE,
    REST,
    UNKNOWN,
    Argument,
    Call,
    Claim,
    Function,
    Guard,
    Text,
    Value,
    is_none,
    members,
)
from devfix.data.code import Span
from devfix.data.facts import BareLoad, Fact, Saved, SavedWrapper
from devfix.data.known import CPU, Known, Place
from devfix.data.machine import NO_GPU, TWO_GPUS, Backend
from devfix.libraries import pytorch, stdlib


def _places(known: Known) -> Iterator[Place]:
    if known.place is not None and known.kind in ("tensor", "module", "state"):
        yield known.place
    for item in known.items.values():
        yield from _places(item)


def _whole_objects(
    run: Run, value: Value, node: ast.expr | None
) -> list[tuple[str | int | None, Span]]:
    """Where a whole module or optimizer is put into the checkpoint."""
    code, seen = run.frame.file.code, run.frame.seen
    if node is not None and isinstance(value, Module):
        return [(None, code.span(node))]
    literal = next((n for n, v in seen.items() if v is value and isinstance(n, ast.Dict)), None)
    return [
        (key.value, code.span(item))
        for key, item in (zip(literal.keys, literal.values, strict=True) if literal else ())
        if isinstance(key, ast.Constant) and isinstance(key.value, (str, int))
        if describe(seen[item], run.clock).kind in ("module", "optimizer")
    ]


@LIBRARY.on("torch.save")
def _save(run: Run, name: str, call: Call) -> Value:
    argument, path = call.get(0, "obj"), call.value(1, "f")
    if argument is None:
        return NONE
    run.may_differ()
    value = argument.value
    for item in (value, *members(value)):
        if isinstance(item, Tensor):
            pin(run, item.at)  # moving it would tie the file to a GPU
    contents = describe(value, run.clock)
    objects = tuple(_whole_objects(run, value, argument.node))
    span = run.frame.file.code.span(call.node)
    tag: Backend = "mps" if run.entry.uses_mps else "cuda"
    saved = Saved(file_name(path), span, run.machine.gpus, contents, objects, tag)
    run.world.files[_file_key(path)] = saved, tuple(run.path)
    _note_reloads_of_later_turns(run, call.node, _file_key(path))
    if run.frame.file is run.reading.file or run.frame.caller is not None:
        run.checkpoints.saves.append(saved)
    for item in (value, *members(value)):
        if (
            isinstance(item, Module)
            and item.layer == pytorch.DATA_PARALLEL
            and run.machine == TWO_GPUS
        ):
            shapes = {
                str(_outline(s.contents)).count("DataParallel")
                for s in run.checkpoints.saves
                if s.span == span
            }
            always = not item.settings.get(CONDITIONAL) and len(shapes) == 1
            run.report(
                SavedWrapper(run.site(call.node), run.machine.gpus, saved, always),
                guesses.LOADED_ELSEWHERE,
            )
    return NONE


def _note_reloads_of_later_turns(run: Run, save: ast.expr, file: Hashable) -> None:
    """Early stopping loads the best weights further up in the loop that saves them."""
    code = run.frame.file.code
    for load, (checkpoint, *_) in run.checkpoints.read.items():
        if checkpoint.file == file and checkpoint.may_be_own and checkpoint.site.code is code:
            around = set(code.enclosing(code.span(save))) & {*code.enclosing(checkpoint.site.span)}
            if any(isinstance(it, (ast.For, ast.While)) for it in around):
                run.checkpoints.reloads.add(load)


@LIBRARY.on(*stdlib.COPYING_FILES)
def _copy(run: Run, name: str, call: Call) -> Value:
    source, target = call.value(0, "src"), call.value(1, "dst")
    if written := run.world.files.get(_file_key(source)):
        copy = replace(written[0], name=file_name(target))
        run.world.files[_file_key(target)] = copy, tuple(run.path)
    return UNKNOWN


def _file_key(path: Value | None) -> Hashable:
    return file_name(path) or _identity(path)


def _identity(path: Value | None) -> Hashable:
    return path.pattern if isinstance(path, Text) else path


def _saver(run: Run, name: str | None) -> Saved | None:
    """The save in the project that writes this file, as on the machine with the most GPUs."""
    latest: dict[Span, Saved] = {}
    for saved in sorted(run.checkpoints.saves_elsewhere, key=lambda saved: saved.machine):
        if same_file(saved.name, name):
            latest[saved.span] = saved
    # Unrelated programs use the same names, so the nearest savers count.
    here = run.frame.file.code.path
    nearness = {span: (span.path == here, _shared_folders(span.path, here)) for span in latest}
    nearest = max(nearness.values(), default=None)
    found = [latest[span] for span in sorted(latest) if nearness[span] == nearest]
    alike = all(_outline(saved.contents) == _outline(found[0].contents) for saved in found)
    # Of several programs whose names fit only in part, none is more likely than the others.
    exact = [saved for saved in found if is_exact(saved.name, name)]
    is_clear = bool(exact) or len({saved.span.path for saved in found}) == 1
    return (exact or found)[0] if alike and is_clear else None


def _shared_folders(first: str, second: str) -> int:
    pairs = zip(first.split(os.sep)[:-1], second.split(os.sep)[:-1], strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _outline(known: Known) -> object:
    held = {k: _outline(v) for k, v in known.items.items() if v.place or v.items}
    return known.kind, known.place, known.name, known.kind == "state" and known.value, held


@LIBRARY.on("torch.load")
def _load(run: Run, function: str, call: Call) -> Value:
    path, mapping = call.value(0, "f"), call.get(1, "map_location")
    name = file_name(path)
    trusting = getattr(call.value(None, "weights_only"), "value", None) is False
    if name is not None or trusting:
        run.checkpoints.loads.add(name)
    written = [
        (saved, guards)
        for key, (saved, guards) in run.world.files.items()
        if key == _identity(path) or same_file(saved.name, name)
        if not run.path.shown().contradicts(claims_of(guards))
    ]
    resumes = path_mentions(run.path, guesses.FILE_TEST)
    # A run's own file is of its own machine, unless its options can ask for the load alone.
    is_asked_for = not _options_in(run.path) <= {
        it for _, guards in written for it in _options_in(guards)
    }
    is_optional = all(not _options_in(guards) <= _options_in(run.path) for _, guards in written)
    if written and not resumes and not (is_optional and is_asked_for):
        run.checkpoints.reloads.add(call.node)
    saved = written[-1][0] if written else _saver(run, name)
    checkpoint = Checkpoint(run.site(call.node), saved)
    checkpoint.file = _file_key(path)
    checkpoint.may_be_own = bool(run.path) and not resumes and not _options_in(run.path)
    run.checkpoints.read.setdefault(call.node, []).append(checkpoint)
    if saved is not None and not written and not is_exact(saved.name, name):
        checkpoint.basis = guesses.SAME_FILE
    bare = (mapping is None or is_none(mapping.value)) and not call.spread
    if bare and (mapping is None or isinstance(mapping.node, ast.Constant)):
        _report_bare(run, checkpoint)
    target = None if mapping is None or bare else _mapped_to(run, mapping, call)
    if saved is not None:
        run.may_differ(NO_GPU, TWO_GPUS)
        return _unpack(run, saved.contents, checkpoint, target, bare)
    result = run.opaque(target)
    result.checkpoint, result.rank = checkpoint, None
    if target is not None and target.place.kind != "cpu":
        result.cells[HOME] = target  # should it be a whole model
    return result


@LIBRARY.on(*pytorch.DOWNLOADS)
def _download(run: Run, function: str, call: Call) -> Value:
    result = run.opaque()
    if call.get(2, "map_location") is None and not call.spread:
        result.checkpoint, result.rank = Checkpoint(run.site(call.node), None), None
        run.checkpoints.read.setdefault(call.node, []).append(result.checkpoint)
        _report_bare(run, result.checkpoint, is_download=True)
    return result


def _options_in(guards: Sequence[Guard]) -> set[Claim]:
    """What these conditions ask of the program's options."""
    return {
        it for it in claims_of(guards) if isinstance(it.subject, Opaque) and it.subject.is_option
    }


def _mapped_to(run: Run, mapping: Argument, call: Call) -> At | None:
    value = mapping.value
    if isinstance(value, Function):
        node = value.node
        keeps = isinstance(node, ast.Lambda) and isinstance(node.body, ast.Name)
        at = At(CPU) if keeps else None
    else:
        at = request_device(run, read_device(run, mapping).at, call.node)
    return at and at.then(run.step("loaded", call.node))


def _report_bare(run: Run, checkpoint: Checkpoint, is_download: bool = False) -> None:
    run.may_differ(NO_GPU)
    saved, machine, site = checkpoint.saved, run.machine.gpus, checkpoint.site
    gpus = [place for place in _places(saved.contents) if place.kind != "cpu"] if saved else []
    if saved is not None and not gpus and _is_understood(saved.contents):
        return
    tag = saved.tag if saved and gpus else "cuda"
    has_gpu = run.machine.cuda_gpus > max((place.index or 0 for place in gpus), default=0)
    if run.machine.is_mac if tag == "mps" else has_gpu:
        return
    entry = run.entry
    if any(looks_at_device(guard.test) for guard in run.path):
        return
    reloads, reads = run.checkpoints.reloads, run.checkpoints.read[site.node]
    elsewhere = saved is not None and bool(gpus) and saved.span.path != site.code.path
    is_own = run.frame.in_module and run.frame.file.calls("torch.save")

    def settle() -> Fact | None:
        # A file of plain tensors that the same program writes is a cache.
        restores, direct = any(it.restores for it in reads), any(it.direct for it in reads)
        if site.node in reloads or not (restores or elsewhere or is_own):
            return None
        if has_gpu and (entry.uses_mps or not entry.eager):
            return None  # this machine stands in for a Mac, or the caller may have one
        is_likely = restores and not is_download
        unpaired = guesses.SAVED_ON_GPU if is_likely else guesses.MAYBE_SAVED_ON_GPU
        basis = checkpoint.basis if elsewhere else unpaired
        return BareLoad(site, machine, saved if gpus else None, restores, direct, tag, basis=basis)

    run.report_later(settle)


def _is_understood(known: Known) -> bool:
    """Whether every tensor that the analysis saw in a checkpoint has a known place."""
    if known.kind in ("tensor", "module", "state"):
        return known.place is not None
    return all(map(_is_understood, known.items.values()))


def _unpack(run: Run, known: Known, checkpoint: Checkpoint, target: At | None, bare: bool) -> Value:
    """The value that a description in a checkpoint comes back as."""
    at = target
    if bare and known.place is not None and known.place.kind != "caller":
        # What comes back on a second GPU is reported at the load, not at each use.
        exists = known.place.kind == "cpu" or (run.machine.gpus > 0 and not known.place.index)
        step = run.step("loaded", checkpoint.site.node)
        at = At(Place(known.place.kind, known.place.index), step, basis=checkpoint.basis)
        at = at if exists else None
    if known.kind == "state":
        prefixed = known.value if isinstance(known.value, bool) else None
        compiled = next(it for it, name in STATE_NAMES.items() if name == known.name)
        return StateDict(at, prefixed, checkpoint, compiled)
    if known.kind in ("mapping", "sequence"):
        held = {k: _unpack(run, v, checkpoint, target, bare) for k, v in known.items.items()}
        if known.kind == "sequence":
            return run.sequence(known.name or "list", held.values(), "*" not in held)
        result = run.mapping((REST if key == "*" else key, item) for key, item in held.items())
        result.cells.setdefault(REST, UNKNOWN)
        return result
    if known.kind == "module":
        checkpoint.direct = checkpoint.restores = True
        return _unpack_module(run, known, checkpoint, at)
    if known.kind == "tensor":
        checkpoint.direct |= known.place != CPU
        return Tensor(at, known.rank, known.dtype)
    if known.kind in ("constant", "number"):
        return UNKNOWN
    unknown = run.opaque(target)
    unknown.checkpoint, unknown.rank = checkpoint, None
    return unknown


def _unpack_module(run: Run, known: Known, checkpoint: Checkpoint, at: At | None) -> Module:
    node = checkpoint.site.node
    wraps = known.name == pytorch.DATA_PARALLEL
    module = new_module(run, node, pytorch.DATA_PARALLEL if wraps else UNPICKLED)
    module.cells[HOME] = at or UNKNOWN
    module.weighted = known.parameter and known.name is not None and not wraps
    if wraps and checkpoint.saved is not None:
        module.cells["module"] = _unpack_module(
            run, known.items.get("module", Known("module")), checkpoint, at
        )
        module.settings[GPU_COUNT] = (
            known.items[GPU_COUNT].value if GPU_COUNT in known.items else None
        )
        run.world.pickled[module] = checkpoint
    return module
