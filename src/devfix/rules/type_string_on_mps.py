"""On MPS `x.type()` gives a name, such as "torch.mps.FloatTensor", that `.type(...)` refuses."""

from __future__ import annotations

import ast

from devfix.analysis.index.syntax import method_name, receiver
from devfix.data.edits import ReplaceMethod
from devfix.data.facts import TypeString
from devfix.data.findings import Finding, Fix, Stop
from devfix.data.sites import Site
from devfix.libraries.pytorch import LEGACY_TYPES
from devfix.planner.syntax import at_node, is_pure, library_name, source_of
from devfix.rules.support.rule import Rule
from devfix.rules.support.witness import lack, stop

rule = Rule(__name__)


def _asked_of(node: ast.expr) -> ast.expr | None:
    """`x`, for `x.type()`."""
    is_question = method_name(node) == "type" and not getattr(node, "args", ())
    return receiver(node) if is_question else None


def _asked_earlier(site: Site, name: ast.Name) -> ast.expr | None:
    """`x`, for a variable that is only ever given `x.type()`, if `x` is still the same."""
    body = list(ast.walk(site.function or site.code.tree))
    stored = [it for it in body if isinstance(getattr(it, "ctx", None), ast.Store)]
    targets = [it for it in stored if getattr(it, "id", None) == name.id]
    values = [it.value for it in body if isinstance(it, ast.Assign) and it.targets == targets]
    model = _asked_of(values[0]) if values else None
    if model is None or not is_pure(model):
        return None
    parts = {ast.unparse(it) for it in ast.walk(model) if isinstance(it, ast.expr)}
    later = (it for it in stored if isinstance(it, ast.expr) and it.lineno >= model.lineno)
    return None if any(ast.unparse(it) in parts for it in later) else model


def _question(site: Site, model: ast.expr) -> list[Stop]:
    """The earlier statement that asks for the type's name, if there is one."""
    asked = at_node(site, model)
    if asked.statement is site.statement or not isinstance(asked.statement, ast.Assign):
        return []
    return [stop("bound", asked.at(asked.statement.value))]


def _fix(fact: TypeString) -> Fix | None:
    site = fact.site
    match site.node:
        case ast.Call(ast.Attribute(attr="type"), [ast.Constant(str(name))], []):
            dtype = library_name(site, f"torch.{LEGACY_TYPES.get(name.rpartition('.')[2])}")
            edit = ReplaceMethod(site.span, "to", f'"mps", {dtype}')
            return Fix("Move it with `.to`", (edit,), lack(fact)) if dtype else None
        case ast.Call(ast.Attribute(attr="type"), [named], []):
            model = _asked_earlier(site, named) if isinstance(named, ast.Name) else _asked_of(named)
            if model is not None:
                text = source_of(site, model)
                edit = ReplaceMethod(site.span, "type_as", text)
                return Fix(f"Use `.type_as({text})`", (edit,), lack(fact, *_question(site, model)))
    return None


@rule.on(TypeString)
def _(fact: TypeString) -> Finding:
    return rule.finding(
        fact,
        fact.site.span,
        "`.type` is given the name of a tensor type on MPS, and there is no such type",
        "fails on a Mac",
        fix=_fix(fact),
        advice="use `.type_as(x)`, or `.to(x.device, x.dtype)`",
    )
