"""Small questions about the code around a site."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix.analysis.index.syntax import FunctionNode, method_name, receiver
from devfix.data.code import Code
from devfix.data.sites import Site

# They hold no block, so a statement can go before one, or a `with` around it.
SIMPLE_STATEMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return, ast.Assert)
_LONGEST_QUOTE = 40


def quoted(code: Code, node: ast.expr | None, otherwise: str) -> str:
    text = code.segment(node) if node is not None else ""
    return f"`{text}`" if 0 < len(text) <= _LONGEST_QUOTE and "\n" not in text else otherwise


def is_pure(node: ast.AST) -> bool:
    """Whether evaluating it a second time is harmless."""
    effects = (ast.Call, ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)
    return not any(isinstance(inner, effects) for inner in ast.walk(node))


def arguments_text(call: ast.Call) -> str:
    return ", ".join(ast.unparse(each) for each in (*call.args, *call.keywords))


def source_of(site: Site, node: ast.expr) -> str:
    """An expression's text, fit to stand on one line in new code."""
    text = site.code.segment(node)
    return ast.unparse(node) if "\n" in text or "\r" in text else text


def library_name(site: Site, dotted: str) -> str | None:
    """How the code at `site` can spell something of torch's, such as "torch.nn.ModuleList"."""
    spellings = [
        name + dotted[len(known.name) :]
        for name, known in site.view.scope().items()
        if known.kind == "import" and known.name and f"{dotted}.".startswith(f"{known.name}.")
    ]
    # In a fragment the usual names are used without being imported.
    values = {} if spellings else site.view.values()
    for node in values:
        if not isinstance(node, ast.Name) or values[node].kind != "import":
            continue
        if (name := values[node].name) and dotted.startswith(f"{name}."):
            spellings.append(node.id + dotted[len(name) :])
    return min(spellings, key=len, default=None)


def statements_around(site: Site) -> list[ast.stmt]:
    """The statements that hold a site, within its function, outermost first."""
    chain = [node for node in site.code.enclosing(site.span) if isinstance(node, ast.stmt)]
    starts = [i + 1 for i, node in enumerate(chain) if node is site.function]
    return chain[starts[0] if starts else 0 :]


def enclosing_class(site: Site) -> ast.ClassDef | None:
    chain = site.code.enclosing(site.span)
    return next((node for node in reversed(chain) if isinstance(node, ast.ClassDef)), None)


def assigned_target(site: Site) -> ast.expr | None:
    """The one target of the statement, if the site is its whole right side."""
    statement = site.statement
    if isinstance(statement, ast.Assign) and statement.value is site.node:
        return statement.targets[0] if len(statement.targets) == 1 else None
    if isinstance(statement, ast.AnnAssign) and statement.value is site.node:
        return statement.target
    return None


def is_only_read(site: Site, read: ast.Name) -> bool:
    """Whether the variable is its function's own, and this is the last read of its value."""
    body = site.function or site.code.tree
    target = assigned_target(site)
    uses = [n for n in ast.walk(body) if isinstance(n, ast.Name) and n.id == read.id]
    is_own = any(isinstance(n.ctx, ast.Store) and n.lineno < read.lineno for n in uses)
    is_rebound = getattr(target, "id", None) == read.id
    reads = [n for n in uses if isinstance(n.ctx, ast.Load) and n is not read]
    return is_own and not any(n.lineno < read.lineno or not is_rebound for n in reads)


def fresh_name(wanted: str, *texts: str) -> str:
    """A name for a comprehension's variable that hides none in these expressions."""
    taken = {getattr(node, "id", "") for text in texts for node in ast.walk(ast.parse(text))}
    return wanted if wanted not in taken else fresh_name(f"{wanted}_", *texts)


def at_node(site: Site, node: ast.expr) -> Site:
    """Another expression of the same file, with what is known at `site`."""
    around = site.code.enclosing(site.code.span(node))
    statement = [it for it in around if isinstance(it, ast.stmt)][-1]
    function = next((it for it in reversed(around) if isinstance(it, FunctionNode)), None)
    return replace(site, node=node, statement=statement, function=function)


def arguments_of(call: ast.expr) -> list[ast.expr]:
    return [*call.args, *(it.value for it in call.keywords)] if isinstance(call, ast.Call) else []


def is_whole_statement(site: Site) -> bool:
    """Whether the expression stands alone, so that its result is thrown away."""
    return isinstance(site.statement, ast.Expr) and site.statement.value is site.node


def loads_of(body: ast.AST, name: str | None) -> list[ast.Name]:
    names = (it for it in ast.walk(body) if isinstance(it, ast.Name))
    return [it for it in names if it.id == name and isinstance(it.ctx, ast.Load)]


def is_only_for_its_effect(call: Site) -> bool:
    """Whether a module's method is called as `model.half()`, or as `model = model.half()`."""
    module, target = receiver(call.node), assigned_target(call)
    if module is not None and target is not None:
        return ast.unparse(target) == ast.unparse(module)
    return is_whole_statement(call)


def receivers_of(body: ast.AST, method: str) -> set[ast.expr | None]:
    calls = (it for it in ast.walk(body) if isinstance(it, ast.Call))
    return {receiver(call) for call in calls if method_name(call) == method}
