"""Run the analysis on one file, and turn whatever goes wrong into a problem that names the file."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from devfix.config import unknown
from devfix.engine.analyser import Analyser, Examined
from devfix.engine.reports import Problem
from devfix.engine.syntax_errors import cannot_parse
from devfix.rules.names import RULE_NAMES
from devfix.sources import Source
from devfix.suppression import directives

# The analysis spends a few frames on each level of an expression. An 8 MB stack holds this many.
_RECURSION_LIMIT = 12_000
TOO_DEEP = "nested too deeply: split the expression or the block that goes over 1,000 levels"


class Outcome(NamedTuple):
    examined: Examined | None
    problems: tuple[Problem, ...] = ()


def examine(analyser: Analyser, source: Source) -> Outcome:
    try:
        with deep_recursion(), collecting_once():
            code = source.code()
            analyser.parse(code)
            _spare_from_collection()
            return Outcome(analyser.examine(code), tuple(_remarks(source)))
    except SyntaxError as error:
        problem = Problem(source.path, cannot_parse(error, source, None), line=error.lineno)
    except (RecursionError, MemoryError):  # the parser's own stack overflows as a MemoryError
        problem = Problem(source.path, TOO_DEEP)
    except Exception as error:
        # Before Python 3.11.4, a null byte is a ValueError.
        null = "\0" in source.python
        problem = Problem(source.path, f"cannot parse: {error}" if null else internal_error(error))
    return Outcome(None, (problem,))


@contextmanager
def collecting_once() -> Iterator[None]:
    """Collect a task's garbage while it is all young, so that cached trees are walked only once."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.collect(0)
            gc.enable()


def _spare_from_collection() -> None:
    """Make a new tree old at once: it has no cycles, and walking it costs half of parsing it."""
    if not gc.get_freeze_count():
        gc.freeze()
        gc.unfreeze()


def internal_error(error: Exception) -> str:
    from os.path import basename
    from traceback import extract_tb

    frame = extract_tb(error.__traceback__)[-1]
    where = f"{basename(frame.filename)}:{frame.lineno}"
    return f"internal error in devfix, please report it: {error!r} at {where}"


@contextmanager
def deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _remarks(source: Source) -> Iterator[Problem]:
    for cell, error in source.broken_cells.items():
        message = f"cell passed over: {cannot_parse(error, source, cell)}"
        yield Problem(source.path, message, cell, error.lineno, fatal=False)
    for directive in directives(source):
        for rule in directive.rules or ():
            if rule not in RULE_NAMES:
                where = source.locate(directive.offset)
                message = unknown("rule", rule, RULE_NAMES)
                yield Problem(source.path, message, where.cell, where.line, fatal=False)
