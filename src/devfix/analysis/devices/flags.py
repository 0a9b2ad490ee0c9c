"""Tests that say whether to use a GPU. Whoever has one asks for it, so they follow the machine."""

from __future__ import annotations

import ast
import operator
from itertools import pairwise

from devfix.analysis import guesses
from devfix.analysis.devices.device_expressions import MAYBE_DEVICE, is_absent
from devfix.analysis.devices.machine_calls import HAS_GPU
from devfix.analysis.devices.meetings import is_tensor, kind_basis, used_as_number
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.values import Device, Opaque, Optimizer, Tensor, Weight
from devfix.analysis.index.syntax import callee_name, last_name, passed
from devfix.analysis.python.conditions import ORDERINGS
from devfix.analysis.python.interpreter import Exit
from devfix.analysis.python.values import UNKNOWN, Const, Ref, Value, is_number
from devfix.data.facts import BadDevice
from devfix.data.grades import PROVED, Basis
from devfix.data.machine import ONE_GPU
from devfix.libraries import pytorch

_COMPARISONS = ORDERINGS | {ast.Eq: operator.eq, ast.NotEq: operator.ne}


def assume(run: Run, node: ast.expr, value: Value) -> bool | None:
    if isinstance(node, ast.Compare):
        _check_against_text(run, node)
        return _comparison(run, node) if len(node.ops) == 1 else None
    if value is UNKNOWN or isinstance(value, Opaque):
        name = last_name(node)
        if len(name) > 2 and guesses.PLACES.is_in(name):
            if run.machine.is_mac:
                return _flag_on_mac(name)
            for pattern, wants_gpu in ((guesses.GPU_FLAG, True), (guesses.CPU_FLAG, False)):
                if pattern.fullmatch(name):
                    return wants_gpu == bool(run.machine.gpus)
    elif isinstance(value, Ref) and value.name in pytorch.ANY_AVAILABILITY:
        run.report(BadDevice(value.site or run.site(node), 0, "uncalled"))
        # Go on as was meant, so that one slip is one finding.
        return (
            value.name in pytorch.MPS_AVAILABILITY if run.machine.is_mac else bool(run.machine.gpus)
        )
    return True if isinstance(value, Optimizer) else None


def _flag_on_mac(name: str) -> bool | None:
    """One that speaks of "the GPU" may mean either kind, and is left open."""
    if guesses.MPS_FLAG.fullmatch(name):
        return True
    if guesses.GPU_FLAG.fullmatch(name):
        return False if "cuda" in name.lower() else None
    is_for_cpu = guesses.CPU_FLAG.fullmatch(name) and "cuda" not in name.lower()
    return False if is_for_cpu or guesses.NO_MPS_FLAG.fullmatch(name) else None


def _check_against_text(run: Run, node: ast.Compare) -> None:
    """A `torch.device` equals no string, not even its own name."""
    operands = [node.left, *node.comparators]
    for op, pair in zip(node.ops, pairwise(operands), strict=True):
        for device, text in (pair, pair[::-1]) if isinstance(op, (ast.Eq, ast.NotEq)) else ():
            is_name = isinstance(text, ast.Constant) and MAYBE_DEVICE.fullmatch(str(text.value))
            if is_name and (basis := _is_device_object(run, device)) is not None:
                run.report(BadDevice(run.site(device), 1, "compared", run.site(text)), basis)


def _is_device_object(run: Run, node: ast.expr) -> Basis | None:
    if isinstance(node, ast.Attribute) and node.attr == "device":
        owner = run.seen(node.value)
        if isinstance(owner, (Tensor, Weight)) or (isinstance(owner, Opaque) and is_tensor(owner)):
            return kind_basis(owner)
    value = run.seen(node)
    # A function's parameter may be a string for other callers.
    is_own = isinstance(node, ast.Name) and node.id not in run.frame.arguments
    return PROVED if isinstance(value, Device) and value.is_object and is_own else None


def _comparison(run: Run, node: ast.Compare) -> bool | None:
    right, op = run.seen(node.comparators[0]), type(node.ops[0])
    if not isinstance(right, Device) and not isinstance(
        getattr(right, "value", None), (int, float)
    ):
        return None
    left = run.seen(node.left)
    if isinstance(left, Device) and isinstance(right, Device) and left.at and right.at:
        kinds = {left.at.place.kind, right.at.place.kind}
        if is_absent(run, left.at) != is_absent(run, right.at) and kinds == {"gpu"}:
            return op is ast.NotEq if op in (ast.Eq, ast.NotEq) else None
        known = kinds in ({"cpu", "gpu"}, {"cpu"}) and op in (ast.Eq, ast.NotEq)
        return (kinds == {"cpu"}) == (op is ast.Eq) if known else None
    if not isinstance(right, Const):
        return None
    if is_number(right) and isinstance(run.frame.statement, (ast.If, ast.While, ast.Assert)):
        used_as_number(left)
    if isinstance(right.value, bool):  # `args.cuda == True`
        wanted = assume(run, node.left, left)
        return None if wanted is None else (wanted == right.value) == (op in (ast.Eq, ast.Is))
    if type(right.value) is not int or op not in _COMPARISONS or isinstance(left, Const):
        return None
    measured = passed(node.left, 0, "obj") if callee_name(node.left) == "len" else None
    name = last_name(measured or node.left)
    if run.machine.is_mac or not guesses.GPU_OPTION.fullmatch(name):
        return None
    # An index is -1 for the CPU, and a count 0. Only a test that tells that from a GPU is decided.
    counts = measured or name.lower().startswith("n") or (op, right.value) == (ast.Gt, 0)
    answers = [
        _COMPARISONS[op](number, right.value) for number in ((0, 1, 2) if counts else (-1, 0, 1))
    ]
    return answers[bool(run.machine.gpus)] if answers[0] != answers[1] == answers[2] else None


def execute_chosen(run: Run, test: ast.expr, body: list[ast.stmt]) -> Exit | None:
    value = run.frame.seen[test]
    is_flag = not isinstance(value, Const) and guesses.GPU_FLAG.fullmatch(last_name(test))
    for_gpu = run.machine == ONE_GPU and (value is HAS_GPU or bool(is_flag))
    run.gpu_tests += for_gpu
    left = run.execute(body)
    run.gpu_tests -= for_gpu
    return left
