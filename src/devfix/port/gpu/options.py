"""A script's own options, such as `--gpu 1` and `--no-cuda`, which its new device has to heed."""

from __future__ import annotations

import ast

from devfix.analysis import guesses
from devfix.analysis.index.syntax import is_main_guard, last_name
from devfix.port.gpu.demands import Demand
from devfix.port.gpu.following import moves_a_module
from devfix.port.gpu.insisting import is_needed_anyway
from devfix.port.gpu.moves import index_of, is_current_gpu
from devfix.port.gpu.rewriter import Rewriter
from devfix.port.naming import Options
from devfix.port.outline import Outline
from devfix.port.preamble import last_to_set


def note_options(rewriter: Rewriter) -> None:
    for outline, demands in rewriter.demands.items():
        needs = [it.node for it in demands if it.kind in ("move", "use", "type", "default")]
        if outline.path not in rewriter.snapshot.scripts or not needs:
            continue
        index, flag = _index(rewriter, outline), _flag(rewriter, outline)
        numbered = index and _ready(rewriter, outline, index, needs)
        flagged = flag and _ready(rewriter, outline, flag[0], needs)
        name = outline.quoted(f"cuda:{{{index and outline.text(index)}}}")
        if isinstance(index, ast.Constant):
            name, numbered = outline.quoted(f"cuda:{str(index.value).removeprefix('cuda:')}"), None
        elif numbered:
            name = f"f{name}"
        has_index = isinstance(index, ast.Constant) or numbered is not None
        rewriter.namer.options[outline] = Options(
            name if has_index else None,
            f"{'not ' * flag[1]}{outline.text(flag[0])}" if flag and flagged else None,
            max((it for it in (numbered, flagged) if it), key=lambda it: it.lineno, default=None),
        )


def _index(rewriter: Rewriter, outline: Outline) -> ast.expr | None:
    """The number of the GPU, if every move of the script names the same one."""
    demands = [it for it in rewriter.demands[outline] if it.places]
    named = [index_of(it.node) if isinstance(it.node, ast.Call) else it.node for it in demands]
    is_direct = all(it.kind == "move" or _is_given_to_torch(outline, it) for it in demands)
    first = named[0] if named and is_direct else None
    if first is None or {it and ast.dump(it) for it in named} != {ast.dump(first)}:
        return None
    settings = rewriter.snapshot.settings
    if isinstance(first, ast.Constant):
        return None if is_current_gpu(rewriter, outline, first) else first
    is_plain = isinstance(first, (ast.Name, ast.Attribute)) and settings.is_numbered(outline, first)
    is_sure = all(
        type(number := getattr(it, "value", None)) is int and number >= 0
        for it in settings.leaves(outline, first)
    )
    # Under a test such as `gpu >= 0`, the option has values that name no GPU.
    tests = (test for it in demands for test, _ in rewriter.conditions.around(outline, it.node))
    is_tested = any(last_name(first) in map(last_name, ast.walk(test)) for test in tests)
    return first if is_plain and is_sure and not is_tested else None


def _is_given_to_torch(outline: Outline, demand: Demand) -> bool:
    """`x.to("cuda:1")`, as opposed to the program's own `torch.device("cuda:1")`."""
    is_literal = demand.kind == "use" and isinstance(demand.node, ast.Constant)
    return is_literal and outline.callee(outline.parents[demand.node]) != "torch.device"


def _flag(rewriter: Rewriter, outline: Outline) -> tuple[ast.expr, bool] | None:
    """The flag that only some moves stand under, and whether it is true for a GPU."""
    flags, unflagged, is_partial = {}, [], False
    for demand in rewriter.demands[outline]:
        if demand.kind in ("move", "use", "type"):
            tests = [_plain(*it) for it in rewriter.conditions.around(outline, demand.node)]
            own = [(test, holds) for test, holds in tests if _is_about_gpus(test, holds)]
            own = [it for it in own if not rewriter.conditions.is_pure(outline, it[0])]
            flags.update({(ast.unparse(test), holds): (test, holds) for test, holds in own})
            tested = (it for _, it in outline.lineage(demand.node) if isinstance(it, ast.If))
            is_partial |= not own or any(is_needed_anyway(rewriter, outline, it) for it in tested)
            unflagged += [] if own else [demand.node]
    if not is_partial or len(flags) != 1:
        return None
    (flag,) = flags.values()
    # A model that goes to the GPU without an opt-in flag has to go on doing so.
    moves_a_model = any(moves_a_module(rewriter.snapshot, outline, it) for it in unflagged)
    return None if moves_a_model and _is_opt_in(rewriter, outline, *flag) else flag


def _is_opt_in(rewriter: Rewriter, outline: Outline, flag: ast.expr, holds: bool) -> bool:
    values = (it.value for it in rewriter.snapshot.settings.of(outline, flag))
    return any(isinstance(it, ast.Constant) and bool(it.value) != holds for it in values)


def _plain(test: ast.expr, holds: bool) -> tuple[ast.expr, bool]:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return _plain(test.operand, not holds)
    return test, holds


def _is_about_gpus(test: ast.expr, holds: bool) -> bool:
    pattern = guesses.GPU_FLAG if holds else guesses.CPU_FLAG
    return pattern.fullmatch(last_name(test)) is not None and last_name(test) != "is_cuda"


def _ready(
    rewriter: Rewriter, outline: Outline, setting: ast.expr, needs: list[ast.expr]
) -> ast.stmt | None:
    """The statement after which the device can be made from a setting, if that is early enough."""
    setter = last_to_set(outline, setting)
    if setter is None:
        return None
    outer = outline.outermost(setter, outline.tree)
    is_outside = any(outline.outermost(node, outline.tree) is not outer for node in needs)
    if is_main_guard(outer) and is_outside and rewriter.snapshot.is_imported(outline):
        return None
    anchor = outline.outermost(setter, outer) if is_main_guard(outer) else outer
    return anchor if all(outline.runs_before(anchor, node) for node in needs) else None
