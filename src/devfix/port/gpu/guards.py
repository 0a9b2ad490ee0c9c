"""Tests for CUDA that decide where the work goes come to mean "there is an accelerator"."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator

from devfix.analysis import guesses
from devfix.analysis.index.contents import words_of
from devfix.analysis.index.syntax import callee_name, last_name, receiver
from devfix.data.edits import Replace, Unwrap
from devfix.libraries import portability
from devfix.port.draft import Change
from devfix.port.gpu.conditions import Branch, Sign, branches, is_and, is_elif
from devfix.port.gpu.demands import Demand
from devfix.port.gpu.flags import flags_to_widen
from devfix.port.gpu.rewriter import Rewriter
from devfix.port.outline import Outline, is_text, within
from devfix.port.own_devices import is_a_tensors_device


def widenings(rewriter: Rewriter) -> Iterator[Change]:
    outlines = list(filter(rewriter.snapshot.uses_mps, rewriter.demands))
    placing = [it for outline in outlines for it in _placing_branches(rewriter, outline)]
    flags = flags_to_widen(rewriter, _deciding_flags(rewriter, placing))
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
        if rewriter.snapshot.settings.is_own_device(outline, call.args[0])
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
        top = outline.parents[holder] if is_elif(outline, holder) else holder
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
    if not branch.holds or not is_and(test) or not set(asked) <= set(test.values):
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
    is_plain = branch.holds and not is_elif(outline, holder)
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
    if not is_needed or outline.path not in rewriter.snapshot.scripts:
        return None
    device = (
        None if rewriter.namer.is_in_layer(outline, test) else rewriter.namer.at_hand(outline, test)
    )
    return device.text if device and device.is_best else None


def _deciding_flags(rewriter: Rewriter, placing: list[Placing]) -> set[str]:
    """The names of the flags that decide more than which of two names a device gets."""
    flags = set()
    for outline, branch, signs, own in placing:
        is_pure = rewriter.conditions.is_pure(outline, branch.holder.test)
        if not (is_pure and _cpu_names(rewriter, outline, branch, own)):
            flags |= {last_name(sign.node) for sign in signs if sign.kind == "flag"}
    return flags


def _widened_flags(rewriter: Rewriter, outline: Outline, flags: set[str]) -> Iterator[Change]:
    conditions, names = rewriter.conditions, rewriter.snapshot.settings.names
    for node in outline.nodes if flags else ():
        if not isinstance(node, ast.expr) or "mps" in words_of(node):
            continue
        parent = outline.parents[node]
        is_argument = isinstance(parent, ast.Call) and node in parent.args
        is_argument = is_argument and callee_name(parent) in rewriter.snapshot.classes
        if names.get(node) in flags - portability.CUDA_SWITCHES or is_argument:
            yield from _widened(rewriter, outline, conditions.signs(outline, node, True), False)
        if names.get(node) in flags and isinstance(getattr(node, "value", None), bool):
            for test, holds in conditions.around(outline, node):
                parts = test.values if is_and(test) and holds else [test]
                meant = holds == getattr(node, "value", None)
                signs = [sign for part in parts for sign in conditions.signs(outline, part, meant)]
                yield from _widened(rewriter, outline, signs, False)
