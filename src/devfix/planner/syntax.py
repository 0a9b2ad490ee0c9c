"""Small questions about the code around a site."""

from __future__ import annotations

import ast

from devfix.data.code import Code
from devfix.data.sites import Site

_LONGEST_QUOTE = 40


def quoted(code: Code, node: ast.expr | None, otherwise: str) -> str:
    text = code.segment(node) if node is not None else ""
    return f"`{text}`" if 0 < len(text) <= _LONGEST_QUOTE and "\n" not in text else otherwise


def is_pure(node: ast.AST) -> bool:
    """Whether evaluating it a second time is harmless."""
    effects = (ast.Call, ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)
    return not any(isinstance(inner, effects) for inner in ast.walk(node))


def method_name(call: ast.expr) -> str:
    return getattr(getattr(call, "func", None), "attr", "")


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
