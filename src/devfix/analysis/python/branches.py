"""Running both sides of a test that cannot be decided."""

from __future__ import annotations

import ast
from collections.abc import Callable

from devfix.analysis.python.conditions import guards_of, test
from devfix.analysis.python.interpreter import EXPRESSIONS, STATEMENTS, Exit, Interpreter
from devfix.analysis.python.joins import join, merge
from devfix.analysis.python.names import bind
from devfix.analysis.python.unions import TAKEN, claims_of
from devfix.analysis.python.values import Guard, Unknown, Value

# The relation of a claim that a value is of a type whose instances are plain Python or NumPy.
IS_PLAIN = "is plain"
# The side of a branch with the lower number gets further.
_HOW_EARLY = {None: 0, Exit.LOOP: 1, Exit.RETURN: 2, Exit.RAISE: 3}


@EXPRESSIONS.on(ast.IfExp)
def _conditional(run: Interpreter, node: ast.IfExp) -> Value:
    known = test(run, node.test)
    if known is not None:
        return run.eval_whole(node.body if known else node.orelse)
    yes, no = guards_of(run, node.test)
    results = []

    def side(expression: ast.expr) -> Callable[[], None]:
        return lambda: results.append(run.eval_whole(expression))

    branch(run, (yes, no), side(node.body), side(node.orelse))
    fresh = (not isinstance(node.body, ast.Name), not isinstance(node.orelse, ast.Name))
    return join(run, results[0], results[1], ((yes,), (no,)), fresh)


@STATEMENTS.on(ast.If)
def _if(run: Interpreter, node: ast.If) -> Exit | None:
    known = test(run, node.test)
    if known is not None:
        return run.execute_chosen(node.test, node.body if known else node.orelse)
    guards = guards_of(run, node.test)
    return branch(run, guards, lambda: run.execute(node.body), lambda: run.execute(node.orelse))


@STATEMENTS.on(ast.Assert)
def _assert(run: Interpreter, node: ast.Assert) -> Exit | None:
    known = test(run, node.test)
    if known is None and _is_worth_keeping(run, guard := guards_of(run, node.test)[0]):
        run.path.append(guard)
    return Exit.RAISE if known is False else None


def _is_worth_keeping(run: Interpreter, guard: Guard) -> bool:
    return any(claim.relation == TAKEN for claim in guard.claims) or run.is_worth_keeping(guard)


def _forget_plain_values(run: Interpreter, guard: Guard) -> None:
    """What was supposed of an unknown value does not hold where a test shows it to be plain."""
    for subject, relation, _, holds in guard.claims:
        if relation == IS_PLAIN and holds and isinstance(subject, Unknown):
            for name, value in list(run.frame.cells.items()):
                if value is subject and isinstance(name, str):
                    bind(run, name, run.opaque())


def branch(
    run: Interpreter,
    guards: tuple[Guard, Guard] | None,
    first: Callable[[], Exit | None],
    second: Callable[[], Exit | None],
) -> Exit | None:
    """Run two alternatives and join them. `guards` lead to each."""
    depth = len(run.path)
    outcomes = []
    for side, taken in zip((first, second), guards or (None, None), strict=True):
        run.begin()
        if taken:
            run.path.append(taken)
            _forget_plain_values(run, taken)
        left = side()
        if taken and not left and (further := claims_of(run.path[depth + 1 :])):
            # Whoever gets to the end of this side has also passed its early exits.
            taken = taken._replace(claims=(*taken.claims, *further))
        outcomes.append((left, run.rollback(), taken))
        del run.path[depth:]
    if not outcomes[0][0] and not outcomes[1][0]:
        (_, changes, yes), (_, other_changes, no) = outcomes
        merge(run, changes, other_changes, ((yes,), (no,)) if yes and no else ((), ()))
        return None
    # Go on with the side that gets furthest; the other's changes wait where it will arrive.
    outcomes.sort(key=lambda outcome: _HOW_EARLY[outcome[0]])
    (left, changes, taken), (other, other_changes, _) = outcomes
    if other is Exit.RETURN:
        run.frame.returned.append(other_changes)
    elif other is Exit.LOOP:
        run.frame.left_loop.append(other_changes)
    run.replay(changes)
    if taken and (other is not Exit.RAISE or _is_worth_keeping(run, taken)):
        run.path.append(taken)
    return left
