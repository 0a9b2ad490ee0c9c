"""Whether values that exist on only some paths can meet on one path."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import combinations

from devfix.flow.values import Guard
from devfix.pytorch import DEVICE_WORDS, PLACE_WORDS

_TYPE_TEST = re.compile(r"\b(?:isinstance|hasattr|is_tensor|type)\(")
_NOT_VARIABLES = frozenset({"self", "args", "cfg", "config", "opt", "torch", "len", "isinstance"})


@lru_cache(maxsize=1024)
def _words(test: ast.expr) -> frozenset[str]:
    words = set()
    for node in ast.walk(test):
        if isinstance(node, ast.Name):
            words.add(node.id)
        elif isinstance(node, ast.Attribute):
            words.add(node.attr)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            words.add(node.value)
    return frozenset(words - _NOT_VARIABLES)


def is_about_devices(test: ast.expr | None) -> bool:
    return test is not None and any(DEVICE_WORDS.search(word) for word in _words(test))


def looks_at_device(test: ast.expr | None) -> bool:
    return test is not None and any(PLACE_WORDS.search(word) for word in _words(test))


def tests_type(test: ast.expr | None) -> bool:
    is_match = isinstance(test, ast.Tuple)
    return is_match or (test is not None and _TYPE_TEST.search(ast.unparse(test)) is not None)


def may_guard_gpu(test: ast.expr | None) -> bool:
    """Any flag may stand for "there is a GPU"; a test for None or a count of steps does not."""
    while isinstance(test, ast.UnaryOp):
        test = test.operand
    is_none_test = isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Is, ast.IsNot))
    counts = isinstance(test, ast.Compare) and isinstance(test.left, ast.BinOp)
    harmless = is_none_test or counts or getattr(test, "attr", "") == "training"
    return is_about_devices(test) or not harmless


def _plain(guard: Guard) -> tuple[str, bool]:
    test, outcome = guard.test, bool(guard.outcome)
    while isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        test, outcome = test.operand, not outcome
    assert test is not None
    return ast.dump(test), outcome


def _may_exclude(first: Guard, second: Guard) -> bool:
    """Two conditions on the same variable, or both on devices, are not independent."""
    if first.test is None or second.test is None or _plain(first) == _plain(second):
        return False
    if is_about_devices(first.test) and is_about_devices(second.test):
        return True
    return not _words(first.test).isdisjoint(_words(second.test))


def feasible(path: Sequence[Guard], *groups: Iterable[Guard]) -> bool:
    """Whether one run can take `path` and the paths of each group of guards."""
    sides = [list(group) for group in groups]
    if any(guard.test is None and len(path) > guard.outcome for side in sides for guard in side):
        return False  # a value from before a loop, under a test that may skip the first turn
    own = [guard.test for side in sides for guard in side]
    for test, _ in path:
        if test not in own and looks_at_device(test):
            return False  # the program has looked at a device, in a way that flow could not follow
    return not any(
        _may_exclude(first, second)
        for one, other in combinations([*sides, list(path)], 2)
        for first in one
        for second in other
    )
