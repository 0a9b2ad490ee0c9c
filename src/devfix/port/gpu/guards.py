"""Tests for CUDA that decide where the work goes come to mean "there is an accelerator"."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator
from typing import TypeGuard

from devfix.analysis import guesses
from devfix.analysis.index.contents import words_of
from devfix.analysis.index.syntax import bound_names, callee_name, last_name, receiver
from devfix.edits import Remove, Replace, Unwrap
from devfix.libraries import portability
from devfix.port.draft import Change
from devfix.port.gpu.conditions import Branch, Sign, branches, gives_up
from devfix.port.gpu.demands import Demand
from devfix.port.gpu.rewriter import Rewriter
from devfix.port.naming import is_a_tensors_device
from devfix.port.outline import Outline, ends, is_text, position, within

_PLACING = ("cuda", "to", "device", "print")


def refusals(rewriter: Rewriter) -> Iterator[Change]:
    """The statements that end the program where there is no CUDA."""
    for outline in rewriter.scene.changeable:
        for node in outline.nodes:
            if not isinstance(node, (ast.Assert, ast.If)):
                continue
            span = outline.span(node)
            holds = isinstance(node, ast.Assert) or not gives_up(node.body)
            signs = rewriter.conditions.signs(outline, node.test, holds)
            if isinstance(node, ast.If) and not holds and not signs:
                # `if args.cuda and not available`, which ends it only where there is none.
                parts = node.test.values if _is_and(node.test) else []
                signs = [s for it in parts for s in rewriter.conditions.signs(outline, it, False)]
            elif isinstance(node.test, ast.BoolOp):
                continue  # it insists on something else too
            if not signs or any(sign.kind != "machine" for sign in signs):
                continue
            if rewriter.scene.draft.is_silenced(span) or _is_elif(outline, node):
                continue
            if isinstance(node, ast.Assert) or (not holds and not node.orelse):
                yield (Remove(span),)
            elif holds and gives_up(node.orelse):
                yield (Unwrap(span),)


def assertions(rewriter: Rewriter) -> Iterator[Change]:
    """`assert x.is_cuda`, in a program that has no other need for it."""
    conditions = rewriter.conditions
    for outline in rewriter.scene.changeable:
        for node in (it for it in outline.nodes if isinstance(it, ast.Assert)):
            parts = node.test.values if _is_and(node.test) else [node.test]
            signs = [conditions.signs(outline, it, True) for it in parts]
            is_plain = all(len(it) == 1 and it[0].kind in ("tensor", "device") for it in signs)
            is_kept = rewriter.scene.draft.is_silenced(outline.span(node))
            if is_plain and not is_kept and not conditions.is_guarded(outline, node):
                yield (Remove(outline.span(node)),)


def needed_branches(rewriter: Rewriter, with_options: bool = True) -> Iterator[Change]:
    """A branch for GPUs that alone gives a variable its value has to run on any machine."""
    for outline in rewriter.scene.changeable:
        for node in outline.nodes:
            if isinstance(node, ast.If) and is_needed_anyway(rewriter, outline, node):
                is_due = with_options or rewriter.conditions.is_pure(outline, node.test)
                yield from [(Unwrap(outline.span(node)),)] if is_due else []


def is_needed_anyway(rewriter: Rewriter, outline: Outline, branch: ast.If) -> bool:
    def is_for_gpus(test: ast.expr) -> bool:
        signs = rewriter.conditions.signs(outline, test, True)
        is_named = guesses.GPU_FLAG.fullmatch(last_name(test)) is not None
        return is_named or any(sign.kind != "several" for sign in signs)

    values: list[ast.expr] = [getattr(it, "value", branch.test) for it in branch.body]
    only_moves = all(callee_name(it) in _PLACING or is_text(it, "cuda", "cuda:0") for it in values)
    if branch.orelse or not only_moves or _is_elif(outline, branch) or not is_for_gpus(branch.test):
        return False
    for name in {name for statement in branch.body for name in bound_names(statement)}:
        scope = outline.scope_of(branch, name)
        is_given = any(isinstance(it, ast.arg) and it.arg == name for it in ast.walk(scope))
        if is_given or position(outline.binders(scope, name)[0]) < position(branch):
            continue
        uses = (it for it in outline.nodes if isinstance(it, ast.Name) and it.id == name)
        first = next((it for it in uses if position(it) > ends(branch)), None)
        if first and isinstance(first.ctx, ast.Load) and outline.scope_of(first, name) is scope:
            is_read_inside = name in {getattr(it, "id", "") for it in within(values)}
            tests = rewriter.conditions.around(outline, first)
            if not is_read_inside and not any(is_for_gpus(test) for test, _ in tests):
                return True
    return False


def _is_and(test: ast.expr) -> TypeGuard[ast.BoolOp]:
    return isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And)


def _is_elif(outline: Outline, node: ast.stmt) -> bool:
    parent = outline.parents[node]
    is_last = isinstance(parent, ast.If) and parent.orelse == [node]
    return is_last and isinstance(parent, ast.If) and parent.col_offset == node.col_offset


def widenings(rewriter: Rewriter) -> Iterator[Change]:
    outlines = list(filter(rewriter.scene.uses_mps, rewriter.demands))
    placing = [it for outline in outlines for it in _placing_branches(rewriter, outline)]
    flags = _flags_to_widen(rewriter, placing)
    for outline, branch, signs, own in placing:
        is_direct = not any(sign.kind == "flag" for sign in signs)
        cpu = _cpu_names(rewriter, outline, branch, own)
        is_pure = rewriter.conditions.is_pure(outline, branch.holder.test)
        if cpu and is_pure and flags.isdisjoint(last_name(sign.node) for sign in signs):
            choice = rewriter.namer.choice(outline, branch.holder)
            yield tuple(Replace(outline.span(it), choice.without_cuda) for it in cpu)
        elif cpu and is_direct and (rest := _without(outline, branch, signs)):
            yield (Replace(outline.span(branch.holder.test), rest),)
        elif is_direct and is_pure and (change := _dropped(outline, branch)):
            yield change
        else:
            yield from _widened(rewriter, outline, signs, is_test=True)
    for outline in outlines:
        yield from _widened_flags(rewriter, outline, flags)


Placing = tuple[Outline, Branch, list[Sign], list[Demand]]


def _placing_branches(rewriter: Rewriter, outline: Outline) -> Iterator[Placing]:
    """Those that only a machine with CUDA takes, and that put something on the GPU."""
    placed = [it for it in rewriter.demands[outline] if it.places]
    # The program's own device is about to take in MPS, and these moves have to go with it.
    placed += [
        Demand("move", call)
        for call in outline.calls
        if callee_name(call) == "to" and call.args and not is_a_tensors_device(call.args[0])
        if rewriter.scene.settings.is_own_device(outline, call.args[0])
    ]
    for node in outline.nodes if placed else ():
        for branch in branches(outline, node):
            signs = rewriter.conditions.signs(outline, branch.holder.test, branch.holds)
            if not signs or any(sign.kind == "several" for sign in signs):
                continue
            inside = set(within(branch.own))
            own = [it for it in placed if it.node in inside]
            own = [it for it in own if not _has_nearer_test(rewriter, outline, it, branch)]
            if own and not _provides_for_macs(outline, branch, own):
                yield outline, branch, signs, own


def _has_nearer_test(rewriter: Rewriter, outline: Outline, demand: Demand, branch: Branch) -> bool:
    """Whether a test of its own leaves the demand nothing to do with this branch."""
    for child, parent in outline.lineage(demand.node):
        if parent is branch.holder:
            break
        for inner in branches(outline, parent):
            signs = rewriter.conditions.signs(outline, inner.holder.test, inner.holds)
            is_several = any(sign.kind == "several" for sign in signs)
            if child in inner.own and signs:
                return is_several or _provides_for_macs(outline, inner, [demand])
    return False


def _provides_for_macs(outline: Outline, branch: Branch, own: list[Demand]) -> bool:
    holder = branch.holder
    tests = [it.test for it, _ in outline.lineage(holder) if isinstance(it, ast.IfExp)]
    if isinstance(holder, ast.If) and all(it.kind == "name" for it in own):
        top = outline.parents[holder] if _is_elif(outline, holder) else holder
        assert isinstance(top, ast.stmt)
        tests += [it.test for it in outline.block(top) if isinstance(it, ast.If)]
    if any("mps" in words_of(it) for it in (*tests, *branch.other)):
        return True
    reads = (it for it in within(branch.other) if isinstance(it, (ast.Name, ast.Attribute)))
    return isinstance(holder, ast.IfExp) and any(
        guesses.DEVICE_NAME.fullmatch(last_name(it))
        and not outline.qualified(it).startswith("torch")
        for it in reads
    )


def _cpu_names(
    rewriter: Rewriter, outline: Outline, branch: Branch, own: list[Demand]
) -> list[ast.expr]:
    """Where the branches only pick a device, the names that the other one gives the CPU."""
    if any(it.kind not in ("name", "use") for it in own):
        return []
    names = [it for it in within(branch.other) if isinstance(it, ast.expr) and is_text(it, "cpu")]
    is_for_a_file = any(
        getattr(parent, "arg", "") == "map_location" for _, parent in outline.lineage(own[0].node)
    )
    return names if len(names) == len(own) or is_for_a_file else []


def _without(outline: Outline, branch: Branch, signs: list[Sign]) -> str | None:
    """The rest of a test, once the GPU's name is to ask the machine itself."""
    test, asked = branch.holder.test, [sign.node for sign in signs if sign.kind == "machine"]
    if not branch.holds or not _is_and(test) or not set(asked) <= set(test.values):
        return None
    rest = [it for it in test.values if it not in asked]
    texts = (outline.operand(it) if isinstance(it, ast.BoolOp) else outline.text(it) for it in rest)
    return " and ".join(texts) if asked else None


def _dropped(outline: Outline, branch: Branch) -> Change | None:
    """A test is not needed if its branches differ only in their moves."""
    holder = branch.holder
    own, other = (_without_moves(outline, it) for it in (branch.own, branch.other))
    if isinstance(holder, ast.IfExp):
        kept = branch.own[0]
        assert isinstance(kept, ast.expr)
        return (Replace(outline.span(holder), outline.text(kept)),) if own == other else None
    is_plain = branch.holds and not _is_elif(outline, holder)
    is_alike = own == other if holder.orelse else not own
    return (Unwrap(outline.span(holder)),) if is_plain and is_alike else None


class _Unmoved(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        moved = receiver(node)
        return moved if moved and callee_name(node) in ("cuda", "cpu") else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        return node.value if node.attr == "cuda" and last_name(node.value) == "torch" else node


def _without_moves(outline: Outline, code: list[ast.stmt] | list[ast.expr]) -> list[str]:
    """What the code does apart from moving things."""
    found = []
    for node in code:
        match plain := _Unmoved().visit(copy.deepcopy(node)):
            case ast.Expr(ast.Name() | ast.Attribute()):
                continue
            case ast.Assign([target], value) if ast.unparse(target) == ast.unparse(value):
                continue
        found.append(ast.unparse(plain))
    return found


def _widened(
    rewriter: Rewriter, outline: Outline, signs: list[Sign], is_test: bool
) -> Iterator[Change]:
    for sign in signs:
        node, cpu = sign.node, outline.quoted("cpu")
        differs = "!=" if sign.holds else "=="
        if sign.kind == "tensor" and isinstance(node, ast.Attribute):
            text = f"{outline.operand(node.value)}.device.type != {cpu}"
        elif sign.kind == "device":
            text = _against_the_cpu(outline, node, differs)
        elif sign.kind != "machine":
            continue
        elif is_test and (device := _best_device(rewriter, outline, node)):
            text = f"{device}.type {differs} {cpu}"
        else:
            has_mps = rewriter.namer.choice(outline, node).has_mps
            joint = f"or {has_mps}" if sign.holds else f"and not ({has_mps})"
            text = f"{outline.text(node)} {joint}"
        yield (Replace(outline.span(node), text),)


def _against_the_cpu(outline: Outline, test: ast.expr, differs: str) -> str:
    """A test that compares a device with CUDA."""
    cpu = outline.quoted("cpu")
    match test:
        case ast.Compare(_, [ast.In() | ast.NotIn()], [device]) | ast.Call(ast.Attribute(device)):
            pass
        case ast.Compare(device, _, [ast.Call(maker)]):
            cpu = f"{outline.text(maker)}({cpu})"
        case ast.Compare(device):
            pass
    return f"{outline.text(device)} {differs} {cpu}"


def _best_device(rewriter: Rewriter, outline: Outline, test: ast.expr) -> str | None:
    """The script's new device, if the branch is going to need it anyway."""
    holder = outline.statement(test)
    moves = {it.node for it in rewriter.demands[outline] if it.kind == "move"}
    is_needed = isinstance(holder, ast.If) and not moves.isdisjoint(ast.walk(holder))
    if not is_needed or outline.path not in rewriter.scene.scripts:
        return None
    device = (
        None if rewriter.namer.is_in_layer(outline, test) else rewriter.namer.at_hand(outline, test)
    )
    return device.text if device and device.is_best else None


def _flags_to_widen(rewriter: Rewriter, placing: list[Placing]) -> set[str]:
    """The names of the flags that decide more than which of two names a device gets."""
    flags = set()
    for outline, branch, signs, own in placing:
        is_pure = rewriter.conditions.is_pure(outline, branch.holder.test)
        if not (is_pure and _cpu_names(rewriter, outline, branch, own)):
            flags |= {last_name(sign.node) for sign in signs if sign.kind == "flag"}
    # A flag that shows nothing by itself may still be set from a test for CUDA somewhere.
    for outline, own in rewriter.demands.items():
        for demand in own:
            tests = rewriter.conditions.around(outline, demand.node) if demand.places else ()
            for test, holds in tests:
                if not rewriter.conditions.signs(outline, test, holds):
                    flags |= set(filter(guesses.PLACES.is_in, _names_in(outline, test)))
    flags |= _handed_on(rewriter) if flags else set()
    new = flags
    while new:
        bindings = (it for name in new for it in rewriter.scene.settings.by_name.get(name, ()))
        sources = (name for it in bindings for name in _names_in(it.outline, it.value))
        new = set(filter(guesses.PLACES.is_in, sources)) - flags
        flags = flags | new
    return flags


def _names_in(outline: Outline, test: ast.expr) -> Iterator[str]:
    """The variables and the settings that a test reads as flags."""
    match test:
        case ast.BoolOp(values=parts):
            yield from (name for part in parts for name in _names_in(outline, part))
        case ast.UnaryOp(operand=inner) | ast.Compare(inner, [ast.Eq() | ast.Is()]):
            yield from _names_in(outline, inner)
        case _ if last_name(test) and not outline.qualified(test).startswith("torch."):
            yield last_name(test)


def _handed_on(rewriter: Rewriter) -> set[str]:
    """The flags that a call is given by position, and so are read under another name."""
    return {
        last_name(argument)
        for outline in rewriter.demands
        for call in outline.calls
        if callee_name(call) not in ("print", "format", "str")
        for argument in call.args
        if [it.kind for it in rewriter.conditions.signs(outline, argument, True)] == ["flag"]
    }


def _widened_flags(rewriter: Rewriter, outline: Outline, flags: set[str]) -> Iterator[Change]:
    conditions, names = rewriter.conditions, rewriter.scene.settings.names
    for node in outline.nodes if flags else ():
        if not isinstance(node, ast.expr) or "mps" in words_of(node):
            continue
        parent = outline.parents[node]
        is_argument = isinstance(parent, ast.Call) and node in parent.args
        is_argument = is_argument and callee_name(parent) in rewriter.scene.classes
        if names.get(node) in flags - portability.CUDA_SWITCHES or is_argument:
            yield from _widened(rewriter, outline, conditions.signs(outline, node, True), False)
        if names.get(node) in flags and isinstance(getattr(node, "value", None), bool):
            for test, holds in conditions.around(outline, node):
                parts = test.values if _is_and(test) and holds else [test]
                meant = holds == getattr(node, "value", None)
                signs = [sign for part in parts for sign in conditions.signs(outline, part, meant)]
                yield from _widened(rewriter, outline, signs, False)
