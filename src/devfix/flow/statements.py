"""Statements, other than `if`, loops and imports."""

from __future__ import annotations

import ast
import re
from functools import partial

from devfix.flow.assignment import assign
from devfix.flow.conditions import branch
from devfix.flow.containers import grow
from devfix.flow.devices import last_name, request
from devfix.flow.dropped import dropped_move
from devfix.flow.expressions import operate
from devfix.flow.iteration import iterate
from devfix.flow.meetings import meet
from devfix.flow.modules import add_items
from devfix.flow.names import bind
from devfix.flow.run import STATEMENTS, Exit, Run
from devfix.flow.sources import flatten
from devfix.flow.trails import escape, on_cpu
from devfix.flow.values import (
    NONE,
    UNKNOWN,
    Argument,
    Class,
    Const,
    Device,
    Function,
    Guard,
    Instance,
    Module,
    Opaque,
    Ref,
    Seq,
    Tensor,
    Text,
    Value,
    Weight,
)
from devfix.pytorch import MOVE_METHODS

_EXITS = frozenset({"sys.exit", "builtins.exit", "builtins.quit", "os._exit", "pytest.skip"})
_DEVICE_ERRORS = frozenset(
    {"RuntimeError", "TypeError", "AssertionError", "AttributeError", "Exception", "BaseException"}
)
_EXPECTS_ERROR = re.compile(r"(?i)raises|suppress|xfail")
_PLACES_THINGS = re.compile(r"(?i)device|empty_weights|meta|init_module|zero\.Init")


@STATEMENTS.on(ast.Expr)
def _expression(run: Run, node: ast.Expr) -> Exit | None:
    call = node.value
    if isinstance(call, ast.Constant):
        return None
    run.eval(call)
    parts = call.elts if isinstance(call, ast.Tuple) else [call]
    for part in parts:
        if isinstance(part, ast.Call) and getattr(part.func, "attr", "") in MOVE_METHODS:
            dropped_move(run, part, run.frame.seen[part])
    callee = run.frame.seen.get(call.func) if isinstance(call, ast.Call) else None
    ends = run.fatal_call is call and not run.machine
    return Exit.RAISE if ends or (isinstance(callee, Ref) and callee.name in _EXITS) else None


@STATEMENTS.on(ast.Assign)
def _assign(run: Run, node: ast.Assign) -> None:
    value = run.eval(node.value)
    for target in node.targets:
        assign(run, target, value, node.value)


@STATEMENTS.on(ast.AnnAssign)
def _annotated(run: Run, node: ast.AnnAssign) -> None:
    if node.value is not None:
        assign(run, node.target, run.eval(node.value), node.value)


@STATEMENTS.on(ast.AugAssign)
def _augmented(run: Run, node: ast.AugAssign) -> None:
    left = Argument(run.eval(node.target), node.target)
    right = Argument(run.eval(node.value), node.value)
    if isinstance(left.value, Seq) and left.value.kind == "list" and isinstance(node.op, ast.Add):
        grow(run, left.value, iterate(run, right.value, node.value))
    elif isinstance(left.value, Module):
        add_items(run, left.value, iterate(run, right.value, node.value), node.value)
    elif isinstance(left.value, (Tensor, Weight)):
        at = meet(run, node.target, (left, right), "update")
        if on_cpu(left.value.at) and at and not on_cpu(at) and isinstance(node.target, ast.Name):
            bind(run, node.target.id, Tensor(None))  # reported; one bug is one finding
    else:
        result = operate(run, node.target, node.op, left, right)
        if not isinstance(node.target, ast.Subscript) or not isinstance(left.value, Opaque):
            assign(run, node.target, result, None)


@STATEMENTS.on(ast.Return)
def _return(run: Run, node: ast.Return) -> Exit:
    value = run.eval(node.value) if node.value else NONE
    frame = run.frame
    frame.returns.append((value, tuple(run.path[max(frame.path_start, len(run.path) - 4) :])))
    return Exit.RETURN


@STATEMENTS.on(ast.Raise)
def _raise(run: Run, node: ast.Raise) -> Exit:
    return Exit.RAISE


@STATEMENTS.on(ast.Break, ast.Continue)
def _leave_loop(run: Run, node: ast.stmt) -> Exit:
    return Exit.LOOP


@STATEMENTS.on(ast.Delete)
def _delete(run: Run, node: ast.Delete) -> None:
    for target in node.targets:
        if isinstance(target, ast.Name):
            run.store(run.frame.cells, target.id, None)
        elif isinstance(target, ast.Attribute):
            owner = run.eval(target.value)
            if isinstance(owner, Instance):
                run.store(owner.cells, target.attr, UNKNOWN)
        elif isinstance(target, ast.Subscript):
            escape(run, run.eval(target.value))


@STATEMENTS.on(ast.FunctionDef, ast.AsyncFunctionDef)
def _function(run: Run, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
    bind(run, node.name, Function(node, run.frame.source, run.frame))


@STATEMENTS.on(ast.ClassDef)
def _class(run: Run, node: ast.ClassDef) -> None:
    bind(run, node.name, Class(node, run.frame.source, run.frame))


@STATEMENTS.on(ast.With, ast.AsyncWith)
def _with(run: Run, node: ast.With | ast.AsyncWith) -> Exit | None:
    saved = run.default, run.current_gpu, run.muted
    expects_error = False
    for item in node.items:
        context = item.context_expr
        value = run.eval(context)
        name = last_name(context.func if isinstance(context, ast.Call) else context)
        if isinstance(value, Device):
            run.default = request(run, value.at, context)
        elif _PLACES_THINGS.search(name) and "cuda" not in run.frame.source.code.segment(context):
            run.default = None
        expects_error = expects_error or _EXPECTS_ERROR.search(name) is not None
        if isinstance(context, ast.Call):
            expects_error |= any(last_name(a) in _DEVICE_ERRORS for a in context.args)
        if item.optional_vars is not None:
            kept: Value = value if isinstance(value, (Const, Text, Opaque)) else run.opaque()
            assign(run, item.optional_vars, kept, None)
    run.muted += expects_error
    left = run.execute(node.body)
    run.default, run.current_gpu, run.muted = saved
    return None if expects_error and left is Exit.RAISE else left


def _expects_device_error(run: Run, node: ast.Try) -> bool:
    """A handler that swallows the error around a few statements, not around a whole program."""
    inside = list(flatten(node.body))
    if len(inside) > 8 or any(isinstance(statement, (ast.For, ast.While)) for statement in inside):
        return False
    for handler in node.handlers:
        kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
        caught = handler.type is None or any(last_name(kind) in _DEVICE_ERRORS for kind in kinds)
        if caught and not isinstance(handler.body[-1], ast.Raise):
            return True
    return False


@STATEMENTS.on(ast.Try, getattr(ast, "TryStar", ast.Try))
def _try(run: Run, node: ast.Try) -> Exit | None:
    expected = bool(node.handlers) and _expects_device_error(run, node)
    run.muted += expected
    left = run.execute(node.body)
    run.muted -= expected

    def handle(handler: ast.ExceptHandler) -> Exit | None:
        # Flow does not know how far the body got, so it finds nothing here.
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
    return any(isinstance(statement, (ast.Import, ast.ImportFrom)) for statement in body) and all(
        isinstance(statement, (ast.Import, ast.ImportFrom, ast.Assign)) for statement in body
    )


@STATEMENTS.on(ast.Match)
def _match(run: Run, node: ast.Match) -> Exit | None:
    escape(run, run.eval(node.subject))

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
        return branch(run, Guard(test, True), taken, lambda: cases(position + 1))

    return cases(0)
