"""`torch.cuda.FloatTensor` and its kin: called, cast to, kept in a variable, or the default."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis import guesses
from devfix.analysis.index.syntax import callee_name, last_name, receiver
from devfix.data.edits import AppendCall, Edit, Enclose, Insert, Replace, ReplaceMethod, Unwrap
from devfix.data.known import Known
from devfix.libraries import portability, pytorch
from devfix.planner.syntax import is_pure
from devfix.port.draft import Change
from devfix.port.gpu.demands import cuda_type
from devfix.port.gpu.rewriter import Rewriter
from devfix.port.outline import Outline
from devfix.port.result import NotForMps

_HANDED_ON = "a CUDA tensor type is handed to code that `port` cannot follow"
_KEEPS_A_MAC_OFF = f"{_HANDED_ON}, so a Mac uses its CPU"


def _dtype(kind: str) -> str:
    return pytorch.LEGACY_TYPES[kind.removeprefix("sparse.")]


def types(rewriter: Rewriter) -> Iterator[Change]:
    """Those that are used where they are written."""
    for outline, node in rewriter.unguarded("type"):
        kind = cuda_type(outline, node)
        assert kind is not None
        if _alias_of(rewriter, outline, node):
            continue
        if change := _use(rewriter, outline, node, kind, is_alias=False):
            yield change
        else:
            rewriter.give_up(outline, node, _HANDED_ON)


def _use(
    rewriter: Rewriter,
    outline: Outline,
    node: ast.expr,
    kind: str,
    is_alias: bool,
    is_open: bool = False,
) -> Change | None:
    """An alias is to name the CPU's type, unless it is left `open` to the user's options."""
    call = outline.parents[node]
    if not isinstance(call, ast.Call) or call.keywords:
        return None
    is_cast = callee_name(call) == "type" and call.args == [node]
    is_mapped = callee_name(call) == "map" and call.args[:1] == [node]
    if call.func is not node and not is_cast and not is_mapped:
        return None
    torch = rewriter.namer.module(outline, "torch", node)
    device, dtype = rewriter.namer.device(outline, node).text, f"{torch}.{_dtype(kind)}"
    if is_open:
        device += f" if {outline.text(node)}.is_cuda else {outline.quoted('cpu')}"
    on_cpu = outline.text(node) if is_alias and not is_open else f"{torch}.{kind}"
    if is_cast:
        if is_alias:
            dtype = f"{outline.text(node)}.dtype"
        return (ReplaceMethod(outline.span(call), "to", f"{device}, {dtype}"),)
    if is_mapped:
        return (Replace(outline.span(node), f"lambda data: {on_cpu}(data).to({device})"),)
    if len(call.args) == 1 and not isinstance(data := call.args[0], (ast.Constant, ast.List)):
        # The CPU's type refuses a tensor that is on a GPU.
        known = rewriter.snapshot.known(outline, call, data)
        if all(it.kind == "tensor" for it in known):
            return (Replace(outline.span(call), f"{outline.operand(data)}.to({device}, {dtype})"),)
        if _may_be_on_a_gpu(data, known):
            text = outline.text(data)
            fetched = f"{text}.cpu() if {torch}.is_tensor({text}) else {text}"
            return (Replace(outline.span(call), f"{on_cpu}({fetched}).to({device})"),)
    renamed = [] if on_cpu == outline.text(node) else [Replace(outline.span(node), on_cpu)]
    return (*renamed, AppendCall(outline.span(call), "to", device))


def _may_be_on_a_gpu(data: ast.expr, known: list[Known]) -> bool:
    is_unknown = any(it.kind in ("unknown", "tensor") for it in known)
    is_variable = isinstance(data, (ast.Name, ast.Attribute)) and is_pure(data)
    return is_unknown and is_variable and not guesses.NUMBER.is_in(last_name(data))


def _alias_of(rewriter: Rewriter, outline: Outline, node: ast.expr) -> str | None:
    while isinstance(parent := outline.parents[node], ast.IfExp):
        node = parent
    return rewriter.snapshot.settings.names.get(node)


def is_alias_in_use(rewriter: Rewriter, outline: Outline, node: ast.expr) -> bool:
    name = _alias_of(rewriter, outline, node) or ""
    return any(next(_reads(rewriter, it, name), None) for it in rewriter.snapshot.changeable)


def aliases(rewriter: Rewriter) -> Iterator[Change]:
    """A variable that holds a type gets the CPU's, and each of its uses gets a move."""
    by_name: dict[str, list[tuple[Outline, ast.expr]]] = {}
    for outline, demands in rewriter.demands.items():
        for kind, node in demands:
            if kind == "type" and (name := _alias_of(rewriter, outline, node)):
                by_name.setdefault(name, []).append((outline, node))
    for name, written in by_name.items():
        if change := _alias(rewriter, name, written):
            yield change


def _alias(rewriter: Rewriter, name: str, written: list[tuple[Outline, ast.expr]]) -> Change:
    conditions, settings = rewriter.conditions, rewriter.snapshot.settings
    is_guarded = all(conditions.is_guarded(*it) for it in written)
    if is_guarded and not all(rewriter.snapshot.uses_mps(outline) for outline, _ in written):
        return ()
    kinds = {node: cuda_type(outline, node) or "" for outline, node in written}
    reads = [
        (outline, read, own[0])
        for outline in rewriter.snapshot.changeable
        for read in _reads(rewriter, outline, name)
        if (own := [kinds[it] for it in settings.leaves(outline, read) if it in kinds])
    ]
    others = [(outline, read) for outline, read, _ in reads if not _is_applied(outline, read)]
    tests = [
        (outline, test) for outline, it in written for test, _ in conditions.around(outline, it)
    ]
    is_open = bool(others) or any(_is_an_option(rewriter, *it, name) for it in tests)
    if is_open and any(isinstance(node, ast.Constant) for node in kinds):
        others, reads = written, []  # a string has neither `dtype` nor `is_cuda`
    if others and is_guarded:  # a Mac would come to the type once its test takes in MPS
        draft = rewriter.snapshot.draft
        raise NotForMps([draft.obstacle(it.span(read), _KEEPS_A_MAC_OFF) for it, read in others])
    for outline, read in others:
        rewriter.give_up(outline, read, _HANDED_ON)
    if others and not reads:
        return ()
    edits: list[Edit] = []
    for outline, read, kind in reads:
        edits += _use(rewriter, outline, read, kind, True, is_open) or ()
    for outline, node in () if is_open else written:
        torch = rewriter.namer.module(outline, "torch", node)
        edits.append(Replace(outline.span(node), f"{torch}.{kinds[node]}"))
    return tuple(edits)


def _is_an_option(rewriter: Rewriter, outline: Outline, test: ast.expr, alias: str) -> bool:
    """Whether a test can give the alias the CPU's type on a machine that has a GPU."""
    if rewriter.conditions.is_pure(outline, test):
        return False
    bindings = rewriter.snapshot.settings.by_name[alias]
    parts = [(it.outline, part) for it in bindings for part in ast.walk(it.value)]
    return any(
        isinstance(part, ast.expr)
        and last_name(part) in pytorch.LEGACY_TYPES
        and owner.qualified(part).startswith("torch.")
        and not cuda_type(owner, part)
        for owner, part in parts
    )


def _reads(rewriter: Rewriter, outline: Outline, name: str) -> Iterator[ast.expr]:
    """The uses of an alias, but for those that only hand it on under its own name."""
    for node in outline.nodes:
        if not isinstance(node, (ast.Name, ast.Attribute)) or last_name(node) != name:
            continue
        parent = outline.parents[node]
        if not isinstance(node.ctx, ast.Load) or outline.qualified(node).startswith("torch."):
            continue
        if isinstance(node, ast.Attribute) and name == "dtype" and last_name(node.value) != "self":
            continue
        is_asked = isinstance(parent, ast.Attribute) and parent.attr in ("is_cuda", "dtype")
        is_passed = rewriter.snapshot.settings.names.get(node) == name or _keeps_its_name(
            rewriter, parent, node
        )
        if not is_asked and not is_passed:
            yield node


def _keeps_its_name(rewriter: Rewriter, call: ast.AST, argument: ast.expr) -> bool:
    if not isinstance(call, ast.Call) or argument not in call.args:
        return False
    name = "__init__" if callee_name(call) in rewriter.snapshot.classes else callee_name(call)
    files = [it.file for it in rewriter.snapshot.outlines.values()]
    callees = [it for f in files for it in (f.functions.get(name), *f.methods.get(name, ())) if it]
    return any(last_name(argument) in (it.arg for it in callee.args.args) for callee in callees)


def _is_applied(outline: Outline, read: ast.expr) -> bool:
    call = outline.parents[read]
    if not isinstance(call, ast.Call) or call.keywords:
        return False
    return call.func is read or (callee_name(call) in ("type", "map") and call.args[:1] == [read])


def idle_tests(rewriter: Rewriter) -> Iterator[Change]:
    """A test for CUDA whose branches have become the same."""
    for outline in rewriter.snapshot.changeable:
        for node in outline.nodes:
            if not isinstance(node, (ast.If, ast.IfExp)) or not node.orelse:
                continue
            sides = [it if isinstance(it, list) else [it] for it in (node.body, node.orelse)]
            body, other = ([ast.dump(it) for it in side] for side in sides)
            if body == other and rewriter.conditions.is_pure(outline, node.test):
                if isinstance(node, ast.IfExp):
                    yield (Replace(outline.span(node), outline.text(node.orelse)),)
                else:
                    yield (Unwrap(outline.span(node)),)


def default_types(rewriter: Rewriter) -> Iterator[Change]:
    """With CUDA the call stays: a default device would not reach `torch.Tensor(...)`."""
    for outline, demands in rewriter.demands.items():
        for node in (it.node for it in demands if it.kind == "default"):
            statement, choice = outline.statement(node), rewriter.namer.choice(outline, node)
            dtype = _dtype(cuda_type(outline, node) or "")
            if not rewriter.conditions.is_guarded(outline, node):
                wide = f"{choice.torch}.set_default_dtype({choice.torch}.{dtype})"
                otherwise = wide if dtype == "float64" else ""
                yield (Enclose(outline.span(statement), choice.has_cuda, otherwise),)
            elif rewriter.snapshot.uses_mps(outline) and not outline.file.calls(
                portability.DEFAULT_DEVICE
            ):
                last = _outermost_test(rewriter, outline, statement)
                device = rewriter.namer.device(outline, last)
                spelt = device.text if device.is_object else f"{choice.torch}.device({device.text})"
                code = (
                    f"if {spelt}.type == {choice.name('mps')}:\n"
                    f"    {choice.torch}.set_default_device({device.text})"
                )
                yield (Insert(outline.span(last), code, after=True),)


def default_constructors(rewriter: Rewriter) -> Iterator[Change]:
    """`torch.Tensor(...)` follows the default type, but not the default device of a Mac."""
    if not any(it.kind == "default" for own in rewriter.demands.values() for it in own):
        return
    for outline in filter(rewriter.snapshot.uses_mps, rewriter.snapshot.changeable):
        for call in (it for it in outline.calls if outline.callee(it) == "torch.Tensor"):
            if last_name(outline.parents[call]) not in pytorch.MOVE_METHODS:
                default = f"{rewriter.namer.module(outline, 'torch', call)}.empty(0).device"
                yield (AppendCall(outline.span(call), "to", default),)


def _outermost_test(rewriter: Rewriter, outline: Outline, statement: ast.stmt) -> ast.stmt:
    for _, parent in outline.lineage(statement):
        if isinstance(parent, ast.If) and any(
            rewriter.conditions.signs(outline, parent.test, holds) for holds in (True, False)
        ):
            statement = parent
    return statement


def copied_types(rewriter: Rewriter) -> Iterator[Change]:
    """`x.type(y.type())` fails on MPS, whose types have no class."""
    for outline in filter(rewriter.snapshot.uses_mps, rewriter.snapshot.changeable):
        for call in outline.calls:
            match call.args:
                case [ast.Call(args=[]) as given] if callee_name(given) == "type":
                    if callee_name(call) == "type" and receiver(call) and (like := receiver(given)):
                        yield (ReplaceMethod(outline.span(call), "type_as", outline.text(like)),)
