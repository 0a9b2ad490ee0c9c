"""Small questions about one node of a syntax tree."""

from __future__ import annotations

import ast
from collections.abc import Iterator

Definition = ast.FunctionDef | ast.AsyncFunctionDef
FunctionNode = Definition | ast.Lambda
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
FUNCTIONS_AND_LAMBDAS = (*DEFINITIONS, ast.Lambda)
FUNCTIONS_AND_CLASSES = (*DEFINITIONS, ast.ClassDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
IMPORTS = (ast.Import, ast.ImportFrom)
# Statements that bind a name and do no work.
DECLARATIONS = (*FUNCTIONS_AND_CLASSES, *IMPORTS)


def blocks(statement: ast.stmt) -> Iterator[list[ast.stmt]]:
    """The blocks of a compound statement that run in its own scope."""
    if isinstance(statement, FUNCTIONS_AND_CLASSES):
        return
    for name in ("body", "orelse", "finalbody"):
        if block := getattr(statement, name, None):
            yield block
    for clause in getattr(statement, "handlers", None) or getattr(statement, "cases", ()):
        yield clause.body


def flatten(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Every statement that runs in the scope of `body`, in order."""
    pending = body[::-1]
    while pending:
        statement = pending.pop()
        yield statement
        if hasattr(statement, "body") or hasattr(statement, "cases"):
            for block in reversed(list(blocks(statement))):
                pending.extend(reversed(block))


def bound_names(statement: ast.stmt) -> Iterator[str]:
    """The names that a statement binds itself, leaving its blocks aside."""
    targets: list[ast.expr] = []
    if isinstance(statement, ast.Assign):
        targets = list(statement.targets)
    elif isinstance(statement, (ast.AugAssign, ast.AnnAssign, ast.For, ast.AsyncFor)):
        targets = [statement.target]
    elif isinstance(statement, (ast.With, ast.AsyncWith)):
        targets = [item.optional_vars for item in statement.items if item.optional_vars]
    elif isinstance(statement, FUNCTIONS_AND_CLASSES):
        yield statement.name
    elif isinstance(statement, IMPORTS):
        for alias in statement.names:
            yield alias.asname or alias.name.partition(".")[0]
    while targets:
        target = targets.pop()
        if isinstance(target, ast.Name):
            yield target.id
        elif isinstance(target, (ast.Tuple, ast.List)):
            targets.extend(target.elts)
        elif isinstance(target, ast.Starred):
            targets.append(target.value)


def is_main_guard(node: ast.AST) -> bool:
    if not isinstance(node, ast.If) or not isinstance(node.test, ast.Compare):
        return False
    sides = (node.test.left, *node.test.comparators)
    return any(isinstance(side, ast.Name) and side.id == "__name__" for side in sides)


def last_name(node: ast.AST | None) -> str:
    """The name that an expression ends in: `device` for `args.device` and `cfg["device"]`."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        return node.attr
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        return str(node.slice.value)
    return ""


def callee_name(node: ast.AST | None) -> str:
    """The name that a call's function ends in."""
    return last_name(node.func) if isinstance(node, ast.Call) else ""


def keyword(call: ast.expr, name: str | None) -> ast.expr | None:
    """The value of a call's keyword; the name None stands for `**kwargs`."""
    keywords = call.keywords if isinstance(call, ast.Call) else []
    return next((each.value for each in keywords if each.arg == name), None)


def passed(call: ast.expr, position: int, name: str) -> ast.expr | None:
    """What a call gives for a parameter, by keyword or by position."""
    positional = call.args if isinstance(call, ast.Call) else []
    return keyword(call, name) or next(iter(positional[position:]), None)


def receiver(call: ast.expr) -> ast.expr | None:
    function = call.func if isinstance(call, ast.Call) else None
    return function.value if isinstance(function, ast.Attribute) else None


def receiver_name(call: ast.expr) -> str:
    return last_name(receiver(call))


def method_name(call: ast.expr) -> str:
    """`step` for `optimizer.step()`; empty for a call of a plain name."""
    return callee_name(call) if receiver(call) else ""


def decorators(node: ast.AST) -> list[str]:
    return [callee_name(each) or last_name(each) for each in getattr(node, "decorator_list", ())]


def parameters(function: FunctionNode) -> list[tuple[ast.arg, ast.expr | None]]:
    """The named parameters, positional ones first, each with its default."""
    signature = function.args
    positional = [*signature.posonlyargs, *signature.args]
    defaults = [None] * (len(positional) - len(signature.defaults)) + list(signature.defaults)
    return list(
        zip(positional + signature.kwonlyargs, defaults + signature.kw_defaults, strict=True)
    )


def annotated_types(annotation: ast.expr | None) -> list[ast.expr]:
    """The types of which an annotation allows one, with `Optional` and `Union` spelt out."""
    if annotation is None:
        return []
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        try:
            return annotated_types(ast.parse(annotation.value, mode="eval").body)
        except (SyntaxError, ValueError):
            return [annotation]
    if isinstance(annotation, ast.BinOp):
        return annotated_types(annotation.left) + annotated_types(annotation.right)
    if isinstance(annotation, ast.Subscript):
        if last_name(annotation.value) == "Optional":
            return [*annotated_types(annotation.slice), ast.Constant(None)]
        if last_name(annotation.value) == "Union":
            options = getattr(annotation.slice, "elts", [annotation.slice])
            return [each for option in options for each in annotated_types(option)]
    return [annotation]


def imported_modules(statement: ast.Import | ast.ImportFrom) -> list[str]:
    if isinstance(statement, ast.ImportFrom):
        return [statement.module or ""]
    return [alias.name for alias in statement.names]
