"""`.cuda()`, and the names and numbers of GPUs."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis import guesses
from devfix.analysis.index.syntax import callee_name, keyword, last_name, receiver
from devfix.data.edits import AppendCall, Edit, Replace, ReplaceMethod
from devfix.libraries import portability, pytorch
from devfix.port.draft import Change
from devfix.port.gpu.rewriter import Rewriter
from devfix.port.outline import Outline, is_text
from devfix.port.own_devices import is_a_tensors_device

_NARROW_CASTS = pytorch.CAST_METHODS.keys() - {"double"}


def index_of(move: ast.Call) -> ast.expr | None:
    """The GPU that a `.cuda(...)` names."""
    named = move.args[0] if move.args else keyword(move, "device") or keyword(move, "device_id")
    return None if isinstance(named, ast.Constant) and named.value is None else named


def moves(rewriter: Rewriter) -> Iterator[Change]:
    for outline, call in rewriter.unguarded("move"):
        assert isinstance(call, ast.Call)
        if loader := _as_map_location(outline, call):
            yield (Replace(outline.span(loader), rewriter.namer.device(outline, loader).text),)
        elif change := _move(rewriter, outline, call):
            yield change


def _as_map_location(outline: Outline, call: ast.Call) -> ast.Lambda | None:
    function = outline.parents[call]
    is_given = getattr(outline.parents.get(function), "arg", None) == "map_location"
    return function if isinstance(function, ast.Lambda) and is_given else None


def _move(rewriter: Rewriter, outline: Outline, call: ast.Call) -> Change | None:
    moved, index = receiver(call), index_of(call)
    assert moved is not None
    if any(isinstance(it, ast.Starred) for it in call.args) or keyword(call, None):
        if getattr(outline.function(call), "name", "") != "cuda":
            rewriter.give_up(outline, call, "this move's arguments are out of sight")
            return None
        index = None  # they are its caller's, which are ported where they are written
    if _may_have_its_own_move(rewriter, outline, call, moved):
        return None
    rest = [
        f"{it.arg}={outline.text(it.value)}" for it in call.keywords if it.arg == "non_blocking"
    ]
    rest += [f"non_blocking={outline.text(it)}" for it in call.args[1:2]]
    rest += [f"memory_format={outline.text(it)}" for it in [keyword(call, "memory_format")] if it]
    if index is not None and rewriter.snapshot.settings.may_be_none(outline, index):
        # `.cuda(None)` moves to the current GPU, and `.to(None)` does not move.
        arguments = ", ".join([rewriter.namer.device(outline, call).text, *rest])
        elsewhere = f"{outline.operand(moved)}.to({arguments})"
        either = rewriter.namer.choice(outline, call).either(outline.text(call), elsewhere)
        return (Replace(outline.span(call), either),)
    arguments = ", ".join([_target(rewriter, outline, call, index), *rest])
    return (*_cast_first(outline, call, moved), ReplaceMethod(outline.span(call), "to", arguments))


def _may_have_its_own_move(
    rewriter: Rewriter, outline: Outline, call: ast.Call, moved: ast.expr
) -> bool:
    """A class's own `cuda` method is ported like other code, so a call of it has to stay."""
    owners = rewriter.snapshot.classes_with("cuda")
    if not owners or callee_name(moved) == "super":
        return False
    names = {it.name for cls in owners for it in rewriter.snapshot.heirs(cls)}
    leaves = list(rewriter.snapshot.settings.leaves(outline, moved))
    # What a move gives is of the kind that it was given, so only the other values tell.
    leaves = [it for it in leaves if callee_name(it) not in ("cuda", "cpu", "to")]
    if leaves and all(isinstance(it, ast.BinOp) or _is_torchs(outline, it) for it in leaves):
        return False
    makers = set(map(callee_name, leaves))
    if last_name(moved) == "self":
        makers = {getattr(outline.owner(call), "name", "")}
    if makers & names:
        return True
    known = rewriter.snapshot.known(outline, call, moved)
    is_other_class = bool(makers) and makers <= rewriter.snapshot.classes.keys()
    if is_other_class or all(it.kind == "tensor" or it.name for it in known):
        return False
    if any(it.kind != "object" for it in known):
        rewriter.give_up(outline, call, f"this may be the `cuda` method of `{owners[0].name}`")
    return True


def _is_torchs(outline: Outline, value: ast.expr) -> bool:
    return outline.callee(value).startswith("torch.") and callee_name(value) != "load"


def _cast_first(outline: Outline, move: ast.Call, moved: ast.expr) -> tuple[Edit, ...]:
    """MPS has no float64, so `x.cuda().float()` has to cast before it moves."""
    cast = outline.parents.get(outline.parents[move])
    if not isinstance(cast, ast.Call) or receiver(cast) is not move or cast.args or cast.keywords:
        return ()
    if callee_name(cast) != "float" or callee_name(moved) in _NARROW_CASTS:
        return ()
    return AppendCall(outline.span(moved), "float"), ReplaceMethod(outline.span(cast), None)


def _target(rewriter: Rewriter, outline: Outline, call: ast.Call, index: ast.expr | None) -> str:
    if index is None:
        return _tested_tensor(rewriter, outline, call) or rewriter.namer.device(outline, call).text
    if callee_name(index) == "get_device" and (owner := receiver(index)):
        return f"{outline.operand(owner)}.device"
    is_wrapped = outline.callee(index) == "torch.device" and len(getattr(index, "args", ())) == 1
    named = index.args[0] if is_wrapped and isinstance(index, ast.Call) else index
    if is_a_tensors_device(index) or rewriter.snapshot.settings.is_own_device(outline, named):
        return outline.text(index)
    return _numbered(rewriter, outline, call, index)


def _tested_tensor(rewriter: Rewriter, outline: Outline, node: ast.expr) -> str | None:
    """Under `if x.device.type != "cpu":`, the device is that of `x`."""
    for test, holds in rewriter.conditions.around(outline, node):
        match test:
            case ast.Compare(ast.Attribute(ast.Attribute(attr="device") as device, "type"), [op]):
                if isinstance(op, ast.NotEq) == holds and is_text(test.comparators[0], "cpu"):
                    return outline.text(device)
    return None


def _numbered(rewriter: Rewriter, outline: Outline, node: ast.expr, gpu: ast.expr) -> str:
    """The device, or where there is CUDA, the GPU that `gpu` names."""
    device = rewriter.namer.device(outline, node)
    is_folded = device.text.isidentifier() and outline.path in rewriter.snapshot.scripts
    is_folded = is_folded and rewriter.namer.options[outline].index is not None
    if is_current_gpu(rewriter, outline, gpu) or (
        is_folded and _is_new(rewriter, outline, device.text)
    ):
        return device.text
    text = outline.operand(gpu) if isinstance(gpu, ast.IfExp) else outline.text(gpu)
    return rewriter.namer.choice(outline, node).either(text, device.text)


def _is_new(rewriter: Rewriter, outline: Outline, name: str) -> bool:
    return name not in outline.file.whole.names


def is_current_gpu(rewriter: Rewriter, outline: Outline, gpu: ast.expr) -> bool:
    if is_text(gpu, "cuda") or outline.callee(gpu) == portability.CURRENT_DEVICE:
        return True
    is_first = is_text(gpu, "cuda:0") or (isinstance(gpu, ast.Constant) and gpu.value == 0)
    return is_first and not rewriter.snapshot.mentions("set_device", "DataParallel")


def names(rewriter: Rewriter) -> Iterator[Change]:
    for outline, name in rewriter.unguarded("name"):
        choice = rewriter.namer.choice(outline, name, at_start=True)
        if outline.callee(name) == "torch.device":
            text = choice.either(
                outline.text(name), f"{choice.torch}.device({choice.without_cuda})"
            )
        else:
            text = choice.best(outline.text(name))
        yield (Replace(outline.span(name), text),)
    for outline, name in rewriter.unguarded("use"):
        parent, whole = outline.parents[name], name
        if outline.qualified(name) == portability.UNBOUND_MOVE:
            move = f"lambda tensor: tensor.to({rewriter.namer.device(outline, name).text})"
            yield (Replace(outline.span(name), move),)
            continue
        if outline.callee(parent) == "torch.device" and isinstance(parent, ast.Call):
            if parent in rewriter.snapshot.settings.names:  # this is the program's own device
                best = rewriter.namer.choice(outline, name, at_start=True).best(outline.text(name))
                yield (Replace(outline.span(name), best),)
                continue
            whole = parent if is_current_gpu(rewriter, outline, name) else name
        yield (Replace(outline.span(whole), _numbered(rewriter, outline, whole, name)),)


def numbers_of_tensors(rewriter: Rewriter) -> Iterator[Change]:
    """`x.get_device()` is -1 on the CPU, which is no device."""
    for outline in rewriter.snapshot.changeable:
        for call in outline.calls:
            owner, parent = receiver(call), outline.parents[call]
            if callee_name(call) != "get_device" or owner is None or call.args:
                continue
            if "get_device" in outline.file.methods or outline.callee(call):
                continue
            is_given = callee_name(parent) == "to" or getattr(parent, "arg", None) == "device"
            is_kept = guesses.DEVICE_NAME.fullmatch(rewriter.snapshot.settings.names.get(call, ""))
            if is_given or (is_kept and not _is_used_as_a_number(outline, call)):
                yield (Replace(outline.span(call), f"{outline.operand(owner)}.device"),)


def _is_used_as_a_number(outline: Outline, value: ast.expr) -> bool:
    statement, scope = outline.statement(value), outline.function(value)
    if not isinstance(statement, ast.Assign) or not isinstance(statement.targets[0], ast.Name):
        return True
    name = statement.targets[0].id
    reads = (it for it in ast.walk(scope or outline.tree) if getattr(it, "id", "") == name)
    return any(
        callee_name(parent := outline.parents[it]) not in ("to", "cuda")
        and getattr(parent, "arg", None) != "device"
        and parent is not statement
        for it in reads
    )
