"""Saving and loading. A load whose saver is in sight gives what that saver wrote."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Hashable, Iterator
from fnmatch import fnmatchcase
from itertools import takewhile

from devfix import pytorch
from devfix.code import Span
from devfix.facts import BareLoad, Fact, KeyMismatch, Saved, SavedWrapper
from devfix.flow.classes import defines
from devfix.flow.devices import last_name, place_only, read_device, request
from devfix.flow.meetings import operand
from devfix.flow.modules import PART, WRAPPERS, new_module
from devfix.flow.optimizers import note_restore
from devfix.flow.run import LIBRARY, METHODS, Run
from devfix.flow.trails import pin
from devfix.flow.values import (
    HOME,
    NONE,
    REST,
    UNKNOWN,
    Argument,
    At,
    Call,
    Checkpoint,
    Function,
    Map,
    Method,
    Module,
    Opaque,
    Seq,
    StateDict,
    Tensor,
    Text,
    Value,
    is_none,
    members,
)
from devfix.flow.views import describe
from devfix.known import CPU, Known, Place


def file_name(path: Value | None) -> str | None:
    """The last part of a path, with `*` for what varies; None if too little of it is known."""
    text = path.pattern if isinstance(path, Text) else getattr(path, "value", None)
    if not isinstance(text, str):
        return None
    name = text.replace("\\", "/").rpartition("/")[2]
    return (
        name
        if name.rpartition(".")[0].strip("*_-.") or ("." not in name and "*" not in name)
        else None
    )


def same_file(first: str | None, second: str | None) -> bool:
    if first is None or second is None:
        return False
    return first == second or fnmatchcase(first, second) or fnmatchcase(second, first)


def _places(known: Known) -> Iterator[Place]:
    if known.place is not None and known.kind in ("tensor", "module", "state"):
        yield known.place
    for item in known.items.values():
        yield from _places(item)


def _whole_objects(
    run: Run, value: Value, node: ast.expr | None
) -> list[tuple[str | int | None, Span]]:
    """Where a whole module or optimizer is put into the checkpoint."""
    code, seen = run.frame.source.code, run.frame.seen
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
    value = argument.value
    for item in (value, *members(value)):
        if isinstance(item, Tensor):
            pin(run, item.at)  # moving it would tie the file to a GPU
    contents = describe(value, run.clock)
    objects = tuple(_whole_objects(run, value, argument.node))
    span = run.frame.source.code.span(call.node)
    saved = Saved(file_name(path), span, run.machine, contents, objects)
    run.files[saved.name or _identity(path)] = saved
    if run.frame.source is run.survey.source or run.frame.caller is not None:
        run.survey.saves.append(saved)
    for item in (value, *members(value)):
        if isinstance(item, Module) and item.layer == pytorch.DATA_PARALLEL and run.machine == 2:
            shapes = {
                str(_outline(s.contents)).count("DataParallel")
                for s in run.survey.saves
                if s.span == span
            }
            always = not item.settings.get("conditional") and len(shapes) == 1
            run.report(SavedWrapper(run.site(call.node), run.machine, saved, always))
    return NONE


def _identity(path: Value | None) -> Hashable:
    return path.pattern if isinstance(path, Text) else path


def _saver(run: Run, name: str | None) -> Saved | None:
    """The save in the project that writes this file, as on the machine with the most GPUs."""
    latest: dict[Span, Saved] = {}
    for saved in sorted(run.survey.saves_elsewhere, key=lambda saved: saved.machine):
        if same_file(saved.name, name):
            latest[saved.span] = saved
    # Unrelated programs use the same names, so the nearest savers count.
    here = run.frame.source.code.path
    nearness = {span: _shared_folders(span.path, here) for span in latest}
    nearest = max(nearness.values(), default=0)
    found = [latest[span] for span in sorted(latest) if nearness[span] == nearest]
    alike = all(_outline(saved.contents) == _outline(found[0].contents) for saved in found)
    return found[0] if found and alike else None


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
        run.survey.loads.add(name)
    written = [
        saved
        for key, saved in run.files.items()
        if key == _identity(path) or same_file(saved.name, name)
    ]
    resumes = any(g.test and re.search("exists|is_?file", ast.unparse(g.test)) for g in run.path)
    if written and not resumes:
        run.survey.reloads.add(call.node)
    saved = written[-1] if written else _saver(run, name)
    checkpoint = Checkpoint(run.site(call.node), saved)
    bare = (mapping is None or is_none(mapping.value)) and not call.spread
    if bare and (mapping is None or isinstance(mapping.node, ast.Constant)):
        _report_bare(run, checkpoint)
    target = None if mapping is None or bare else _mapped_to(run, mapping, call)
    if saved is not None:
        run.sensitive.update((0, 2))
        return _unpack(run, saved.contents, checkpoint, target, bare)
    result = run.opaque(target)
    result.checkpoint, result.rank = checkpoint, None
    if target is not None and target.place.kind != "cpu":
        result.cells[HOME] = target  # should it be a whole model
    return result


def _mapped_to(run: Run, mapping: Argument, call: Call) -> At | None:
    value = mapping.value
    if isinstance(value, Function):
        node = value.node
        keeps = isinstance(node, ast.Lambda) and isinstance(node.body, ast.Name)
        at = At(CPU) if keeps else None
    else:
        at = request(run, read_device(run, mapping).at, call.node)
    return at and at.then(run.step("loaded", call.node))


def _report_bare(run: Run, checkpoint: Checkpoint) -> None:
    run.sensitive.add(0)
    saved, machine, site = checkpoint.saved, run.machine, checkpoint.site
    gpus = [place for place in _places(saved.contents) if place.kind != "cpu"] if saved else []
    if saved is not None and not gpus and _is_understood(saved.contents):
        return
    if machine > max((place.index or 0 for place in gpus), default=0):
        return
    if any(pytorch.DEVICE_WORDS.search(ast.unparse(g.test)) for g in run.path if g.test):
        return
    reloads = run.survey.reloads
    elsewhere = saved is not None and bool(gpus) and saved.span.path != site.code.path

    def settle() -> Fact | None:
        # A file of plain tensors that the same program writes is a cache.
        if site.node in reloads or not (checkpoint.restores or elsewhere):
            return None
        return BareLoad(
            site, machine, saved if gpus else None, checkpoint.restores, checkpoint.direct
        )

    run.report_later(settle)


def _is_understood(known: Known) -> bool:
    """Whether every tensor that flow saw in a checkpoint has a known place."""
    if known.kind in ("tensor", "module", "state"):
        return known.place is not None
    return all(map(_is_understood, known.items.values()))


def _unpack(run: Run, known: Known, checkpoint: Checkpoint, target: At | None, bare: bool) -> Value:
    """The value that a description in a checkpoint comes back as."""
    at = target
    if bare and known.place is not None and known.place.kind != "caller":
        # What comes back on a second GPU is reported at the load, not at each use.
        exists = known.place.kind == "cpu" or (run.machine > 0 and not known.place.index)
        at = At(
            Place(known.place.kind, known.place.index), run.step("loaded", checkpoint.site.node)
        )
        at = at if exists else None
    if known.kind == "state":
        return StateDict(at, known.value if isinstance(known.value, bool) else None, checkpoint)
    if known.kind in ("mapping", "sequence"):
        held = {k: _unpack(run, v, checkpoint, target, bare) for k, v in known.items.items()}
        if known.kind == "sequence":
            return run.sequence(known.name or "list", held.values(), "*" not in held)
        result = run.mapping((REST if key == "*" else key, item) for key, item in held.items())
        result.cells.setdefault(REST, UNKNOWN)
        return result
    if known.kind == "module":
        checkpoint.direct = True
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
    module = new_module(run, node, pytorch.DATA_PARALLEL if wraps else "loaded")
    module.cells[HOME] = at or UNKNOWN
    module.weighted = known.parameter and known.name is not None and not wraps
    if wraps and checkpoint.saved is not None:
        module.cells["module"] = _unpack_module(
            run, known.items.get("module", Known("module")), checkpoint, at
        )
        module.settings["gpus"] = known.items["gpus"].value if "gpus" in known.items else None
        run.pickled[module] = (checkpoint.saved, checkpoint.site)
    return module


def is_wrapped(run: Run, module: Module) -> bool | None:
    """Whether the keys of its state dict start with "module."."""
    if module.layer in WRAPPERS:
        return None if module.settings.get("conditional") else True
    custom = module.cls is not None and defines(run, module.cls, "state_dict")
    return None if custom or "module" in module.cells or module.layer in (PART, "loaded") else False


def restore(run: Run, receiver: Module | Opaque, call: Call) -> Value:
    callee = getattr(getattr(call.node, "func", None), "value", None)
    if pytorch.TENSORLESS_NAME.search(last_name(callee)):
        return run.opaque()
    state = note_restore(call)
    if isinstance(state, (Map, Seq)):
        for item in members(state):
            note_restore(Call(call.node, [Argument(item, None)], {}))
    if isinstance(receiver, Module) and isinstance(state, StateDict) and state.prefixed is not None:
        saved = state.checkpoint.saved if state.checkpoint else None
        if is_wrapped(run, receiver) is (not state.prefixed):
            given = operand(run, call.get(0, "state_dict") or Argument(state, None))
            run.report(KeyMismatch(run.site(call.node), run.machine, saved, given, state.prefixed))
    if getattr(call.value(None, "assign"), "value", None) is True:
        run.store(receiver.cells, HOME, UNKNOWN)
        if isinstance(state, (Opaque, StateDict)) and state.checkpoint:
            state.checkpoint.direct = True
    return run.opaque()


@METHODS.on(StateDict)
def _state_method(run: Run, state: StateDict, method: Method, call: Call) -> Value:
    state.prefixed = None  # the program is looking at the keys, and may be changing them
    if method.name in ("items", "values") and state.checkpoint is None and state.at:
        tensor = Tensor(place_only(state.at))
        item = run.sequence("tuple", (UNKNOWN, tensor)) if method.name == "items" else tensor
        return run.sequence("iterator", [item], False)
    result = run.opaque()
    result.checkpoint = state.checkpoint
    return result
