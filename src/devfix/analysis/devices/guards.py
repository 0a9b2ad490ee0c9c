"""Whether values that exist on only some paths can meet on one path."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import combinations

from devfix.analysis import guesses
from devfix.analysis.index.contents import words_of
from devfix.analysis.python.unions import Shown, claims_of
from devfix.analysis.python.values import Guard
from devfix.data.grades import PROVED, Basis
from devfix.libraries import pytorch

_TYPE_TESTS = frozenset({"isinstance", "hasattr", "is_tensor", "type"})
_NOT_VARIABLES = frozenset({"self", "args", "cfg", "config", "opt", "torch", "len", "isinstance"})


@lru_cache(maxsize=2048)
def is_about_devices(test: ast.expr | None) -> bool:
    return test is not None and any(map(guesses.DEVICES.is_in, words_of(test)))


@lru_cache(maxsize=2048)
def looks_at_device(test: ast.expr | None) -> bool:
    """A legacy type, as in `x.type() == "torch.LongTensor"`, names a device too."""
    words = words_of(test) if test is not None else ()
    return any(
        guesses.PLACES.is_in(it) or it.rpartition(".")[2] in pytorch.LEGACY_TYPES for it in words
    )


@lru_cache(maxsize=2048)
def may_rule_out_macs(test: ast.expr | None) -> bool:
    return test is not None and any(map(guesses.MAC_TESTS.is_in, words_of(test)))


def path_mentions(path: Sequence[Guard], hint: guesses.Hint) -> bool:
    """Whether an undecided test on the way here has one of the hint's words."""
    return any(hint.is_in(word) for guard in path if guard.test for word in words_of(guard.test))


def tests_type(test: ast.expr | None) -> bool:
    is_match = isinstance(test, ast.Tuple)
    return is_match or (test is not None and not _TYPE_TESTS.isdisjoint(words_of(test)))


def may_guard_gpu(test: ast.expr | None) -> bool:
    """Any flag may stand for "there is a GPU"; a test for None or a count of steps does not."""
    if test is None:
        return False
    while isinstance(test, ast.UnaryOp):
        test = test.operand
    is_none_test = isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Is, ast.IsNot))
    counts = isinstance(test, ast.Compare) and isinstance(test.left, ast.BinOp)
    harmless = is_none_test or counts or getattr(test, "attr", "") == "training"
    return is_about_devices(test) or not harmless


@lru_cache(maxsize=2048)
def _plain(test: ast.expr, outcome: bool) -> tuple[str, bool]:
    while isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        test, outcome = test.operand, not outcome
    return ast.dump(test), outcome


def _may_exclude(first: Guard, second: Guard) -> bool:
    """Two conditions on the same variable, or both on devices, are not independent."""
    if first.test is None or second.test is None:
        return False
    if _plain(first.test, bool(first.outcome)) == _plain(second.test, bool(second.outcome)):
        return False
    if is_about_devices(first.test) and is_about_devices(second.test):
        return True
    return bool(words_of(first.test) & words_of(second.test) - _NOT_VARIABLES)


def together(path: Sequence[Guard], *groups: Iterable[Guard]) -> Basis | None:
    """The guesses by which one run takes `path` and the paths of each group; None if none can."""
    sides = [list(group) for group in groups]
    if any(guard.test is None and len(path) > guard.outcome for side in sides for guard in side):
        return None  # a value from before a loop, under a test that may skip the first turn
    own = [guard.test for side in sides for guard in side]
    if any(guard.test not in own and looks_at_device(guard.test) for guard in path):
        return None  # the program has looked at a device, in a way that could not be followed
    pairs = list(combinations([*sides, list(path)], 2))
    if any(Shown(other).contradicts(claims_of(one)) for one, other in pairs):
        return None
    if any(_may_exclude(a, b) for one, other in pairs for a in one for b in other):
        return guesses.TESTS_AGREE
    return guesses.SOME_PATHS if any(own) else PROVED
