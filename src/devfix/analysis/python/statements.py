"""Statements, other than `if`, loops and imports."""

from __future__ import annotations

import ast
from contextlib import ExitStack
from functools import partial

from devfix.analysis.index.file import File, once_per_file
from devfix.analysis.index.syntax import (
    DEFINITIONS,
    IMPORTS,
    Definition,
    FunctionNode,
    callee_name,
    flatten,
    last_name,
)
from devfix.analysis.python.assignment import assign
from devfix.analysis.python.branches import branch
from devfix.analysis.python.conditions import guards_of
from devfix.analysis.python.containers import grow
from devfix.analysis.python.contexts import entered
from devfix.analysis.python.expressions import operate
from devfix.analysis.python.interpreter import STATEMENTS, Exit, Interpreter
from devfix.analysis.python.names import bind
from devfix.analysis.python.values import (
    NONE,
    UNKNOWN,
    Class,
    Function,
    Instance,
    Ref,
    Seq,
    Unknown,
    Value,
)
from devfix.libraries import stdlib

_EXIT_NAMES = ("exit", "quit", "_exit")
_COMMON_ERRORS = frozenset(
    {"RuntimeError", "TypeError", "AssertionError", "AttributeError", "Exception", "BaseException"}
    | {"NotImplementedError"}
)


@STATEMENTS.on(ast.Expr)
def _expression(run: Interpreter, node: ast.Expr) -> Exit | None:
    call = node.value
    if isinstance(call, ast.Constant):
        return None
    run.eval_whole(call)
    callee = run.frame.seen.get(call.func) if isinstance(call, ast.Call) else None
    return Exit.RAISE if _ends_program(callee) else run.discard(call)


def _ends_program(callee: Value | None) -> bool:
    if isinstance(callee, Function):
        return _never_returns(callee.file, callee.node)
    return isinstance(callee, Ref) and callee.name in stdlib.EXITS


def _is_exit(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and callee_name(statement.value) in _EXIT_NAMES


@once_per_file
def _never_returns(file: File, function: FunctionNode) -> bool:
    """A helper such as `die(message)`; a longer function that ends so has work to be read first."""
    body = [] if isinstance(function, ast.Lambda) else function.body
    if not body or not all(isinstance(it, ast.Expr) for it in body[:-1]):
        return False
    last = body[-1]
    if isinstance(last, ast.Raise):
        return "NotImplementedError" not in (last_name(last.exc), callee_name(last.exc))
    return _is_exit(last)


@STATEMENTS.on(ast.Assign)
def _assign(run: Interpreter, node: ast.Assign) -> None:
    value = run.eval_whole(node.value)
    for target in node.targets:
        assign(run, target, value, node.value)


@STATEMENTS.on(ast.AnnAssign)
def _annotated(run: Interpreter, node: ast.AnnAssign) -> None:
    if node.value is not None:
        assign(run, node.target, run.eval_whole(node.value), node.value)


@STATEMENTS.on(ast.AugAssign)
def _augmented(run: Interpreter, node: ast.AugAssign) -> None:
    left, right = run.argument(node.target), run.argument(node.value)
    if isinstance(left.value, Seq) and left.value.kind == "list" and isinstance(node.op, ast.Add):
        grow(run, left.value, run.iterate(right.whole, node.value))
    elif not run.update(node, left, right):
        result = operate(run, node.target, node.op, left, right)
        if not isinstance(node.target, ast.Subscript) or not isinstance(left.value, Unknown):
            assign(run, node.target, result, None)


@STATEMENTS.on(ast.Return)
def _return(run: Interpreter, node: ast.Return) -> Exit:
    value = run.eval_whole(node.value) if node.value else NONE
    frame = run.frame
    frame.returns.append((value, tuple(run.path[max(frame.path_start, len(run.path) - 4) :])))
    return Exit.RETURN


@STATEMENTS.on(ast.Raise)
def _raise(run: Interpreter, node: ast.Raise) -> Exit:
    return Exit.RAISE


@STATEMENTS.on(ast.Break, ast.Continue)
def _leave_loop(run: Interpreter, node: ast.stmt) -> Exit:
    return Exit.LOOP


@STATEMENTS.on(ast.Delete)
def _delete(run: Interpreter, node: ast.Delete) -> None:
    for target in node.targets:
        if isinstance(target, ast.Name):
            run.store(run.frame.cells, target.id, None)
        elif isinstance(target, ast.Attribute):
            owner = run.eval(target.value)
            if isinstance(owner, Instance):
                run.store(owner.cells, target.attr, UNKNOWN)
        elif isinstance(target, ast.Subscript):
            run.escape(run.eval(target.value))


@STATEMENTS.on(*DEFINITIONS)
def _function(run: Interpreter, node: Definition) -> None:
    bind(run, node.name, Function(node, run.frame.file, run.frame))


@STATEMENTS.on(ast.ClassDef)
def _class(run: Interpreter, node: ast.ClassDef) -> None:
    bind(run, node.name, Class(node, run.frame.file, run.frame))


@STATEMENTS.on(ast.With, ast.AsyncWith)
def _with(run: Interpreter, node: ast.With | ast.AsyncWith) -> Exit | None:
    expects_error = False
    with ExitStack() as contexts:
        for item in node.items:
            context = item.context_expr
            value = contexts.enter_context(run.within(context))
            value = contexts.enter_context(entered(run, value, context))
            if isinstance(context, ast.Call):
                expects_error |= callee_name(context) in stdlib.EXPECTING_ERRORS
                expects_error |= any(last_name(each) in _COMMON_ERRORS for each in context.args)
            if item.optional_vars is not None:
                assign(run, item.optional_vars, value, None)
        run.muted += expects_error
        left = run.execute(node.body)
        run.muted -= expects_error
    return None if expects_error and left is Exit.RAISE else left


def _expects_error(run: Interpreter, node: ast.Try) -> bool:
    """A handler that swallows the error around a few statements, not around a whole program."""
    inside = list(flatten(node.body))
    if len(inside) > 8 or any(isinstance(statement, (ast.For, ast.While)) for statement in inside):
        return False
    for handler in node.handlers:
        kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
        caught = handler.type is None or any(last_name(kind) in _COMMON_ERRORS for kind in kinds)
        last = handler.body[-1]
        if caught and not isinstance(last, ast.Raise) and not _is_exit(last):
            return True
    return False


@STATEMENTS.on(ast.Try, getattr(ast, "TryStar", ast.Try))
def _try(run: Interpreter, node: ast.Try) -> Exit | None:
    expected = bool(node.handlers) and _expects_error(run, node)
    run.muted += expected
    left = run.execute(node.body)
    run.muted -= expected

    def handle(handler: ast.ExceptHandler) -> Exit | None:
        # The analysis does not know how far the body got, so it finds nothing here.
        run.muted += 1
        if handler.name:
            bind(run, handler.name, run.opaque())
        outcome = run.execute(handler.body)
        run.muted -= 1
        return outcome

    left = left or run.execute(node.orelse)
    for handler in node.handlers:
        if not _only_imports(node.body):
            left = branch(run, None, partial(_already, left), partial(handle, handler))
    return run.execute(node.finalbody) or left


def _already(left: Exit | None) -> Exit | None:
    return left


def _only_imports(body: list[ast.stmt]) -> bool:
    return any(isinstance(statement, IMPORTS) for statement in body) and all(
        isinstance(statement, (*IMPORTS, ast.Assign)) for statement in body
    )


@STATEMENTS.on(ast.Match)
def _match(run: Interpreter, node: ast.Match) -> Exit | None:
    run.escape(run.eval(node.subject))

    def cases(position: int) -> Exit | None:
        if position == len(node.cases):
            return None
        case = node.cases[position]

        def taken() -> Exit | None:
            for pattern in ast.walk(case.pattern):
                if name := getattr(pattern, "name", None) or getattr(pattern, "rest", None):
                    bind(run, name, run.opaque())
            return run.execute(case.body)

        if isinstance(case.pattern, ast.MatchAs) and not case.pattern.pattern and not case.guard:
            return taken()
        # A test of its own for each case, so that two cases are never taken to agree.
        test = ast.Tuple([node.subject, ast.Constant(position)], ast.Load())
        return branch(run, guards_of(run, test), taken, lambda: cases(position + 1))

    return cases(0)
