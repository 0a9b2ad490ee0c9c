"""A module keeps a tensor in a plain attribute, which its move leaves behind."""

from __future__ import annotations

import ast

from devfix.analysis.index.file import index_of
from devfix.analysis.index.memory import holders
from devfix.analysis.index.syntax import bound_names, callee_name, keyword, last_name
from devfix.data.edits import RegisterBuffer
from devfix.data.facts import history
from devfix.data.findings import Finding, NoModuleCast, NoOtherCaller
from devfix.data.sites import PLAIN_ATTRIBUTE, Site, Step
from devfix.libraries import sharing
from devfix.planner.operands import at_use
from devfix.planner.plans import Candidate
from devfix.planner.sharing import escapes, is_written_later
from devfix.planner.stores import holds_only_tensors
from devfix.planner.syntax import arguments_of, assigned_target, enclosing_class, quoted
from devfix.rules.support.placing import planned
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import Stray

rule = Rule(__name__)


def _can_register(stray: Stray, step: Step, target: ast.Attribute) -> bool:
    """Whether a buffer would do for every other mention of the attribute."""
    site, cls = step.site, enclosing_class(step.site)
    if cls is None or site.function is None or step.pinned or _is_trainable(site.node):
        return False
    if _is_class_attribute(site, cls, target.attr) or not _stays_a_tensor(stray, site, target):
        return False
    if _is_written_by_its_giver(stray, step) or _precedes_base_init(target, site.function):
        return False
    allowed = _reads_that_suit_a_buffer(stray, site)
    if _is_read_from_outside(site, target.attr, allowed):
        return False
    return all(
        node in allowed
        if isinstance(node.ctx, ast.Load)
        else _is_later_update(node, target, site.function, cls)
        for node in ast.walk(cls)
        if isinstance(node, ast.Attribute) and node.attr == target.attr and node is not target
    )


def _stays_a_tensor(stray: Stray, site: Site, target: ast.Attribute) -> bool:
    """A buffer refuses anything else."""
    return all(holds_only_tensors(it, target) for it in (site, stray.first.site))


def _is_trainable(value: ast.expr) -> bool:
    calls = (it for it in ast.walk(value) if isinstance(it, ast.Call))
    return any(callee_name(it) == "Parameter" or _asks_for_gradients(it) for it in calls)


def _asks_for_gradients(call: ast.Call) -> bool:
    return getattr(keyword(call, "requires_grad"), "value", None) is True


def _precedes_base_init(target: ast.Attribute, function: ast.AST) -> bool:
    """A module has no buffers before its base is initialised."""
    attributes = (it for it in ast.walk(function) if isinstance(it, ast.Attribute))
    return any(it.attr == "__init__" and it.lineno > target.lineno for it in attributes)


def _reads_that_suit_a_buffer(stray: Stray, site: Site) -> set[ast.AST]:
    """Those in the functions that lead to a clash, and those that work on any device."""
    sites = [call for clash in stray.clashes for call in clash.site.stack()]
    sites += [step.site for clash in stray.clashes for step in history(clash)]
    followed = {node for it in sites if it.function for node in ast.walk(it.function)}
    attributes = index_of(site.code).whole.attribute_nodes
    return followed | {it.value for it in attributes if it.attr in sharing.ALIKE_ON_EVERY_DEVICE}


def _is_read_from_outside(site: Site, name: str, allowed: set[ast.AST]) -> bool:
    """Whether the file hands the attribute of some object to a function."""
    given = (it for call in index_of(site.code).whole.calls for it in arguments_of(call))
    return any(
        isinstance(it, ast.Attribute)
        and it.attr == name
        and last_name(it.value) != "self"
        and it not in allowed
        for it in given
    )


def _is_class_attribute(site: Site, cls: ast.ClassDef, name: str) -> bool:
    """Whether the class, or one that may be its base or its heir, has something of that name."""
    classes = [it for it, _ in index_of(site.code).classes]
    related = {cls.name}
    for _ in classes:
        families = ({it.name, *map(ast.unparse, it.bases)} for it in classes)
        own = (family & {it.name for it in classes} for family in families)
        related = related.union(*(family for family in own if family & related))
    bodies = (it.body for it in (cls, *classes) if it.name in related)
    return any(name in bound_names(statement) for body in bodies for statement in body)


def _is_written_by_its_giver(stray: Stray, stored: Step) -> bool:
    """A buffer on the GPU is a copy, which later writes to the caller's tensor do not reach."""
    earlier = stray.steps[: stray.steps.index(stored)]
    passed = (step.site for step in earlier if step.event == "passed")
    return any(
        is_written_later(site, names := holders(site.node))
        or escapes(site, names, stray.steps, stray.first.site)
        for site in passed
    )


def _is_later_update(
    store: ast.expr, target: ast.expr, function: ast.AST, cls: ast.ClassDef
) -> bool:
    """`register_buffer` refuses a name that is set already, and a buffer takes only tensors."""
    constructor = next((m for m in cls.body if getattr(m, "name", "") == "__init__"), None)
    if constructor is not None and store in ast.walk(constructor):
        return (
            constructor is function and store.lineno > target.lineno and _takes_tensor(store, cls)
        )
    return _takes_tensor(store, cls)


def _takes_tensor(store: ast.expr, cls: ast.ClassDef) -> bool:
    values = [s.value for s in ast.walk(cls) if isinstance(s, ast.Assign) and store in s.targets]
    return not any(
        isinstance(value, (ast.Constant, ast.List, ast.Tuple, ast.Dict)) for value in values
    )


@rule.on_stray(order=50)
def _(stray: Stray) -> Finding | None:
    step = stray.cause
    if step is None or step.detail != PLAIN_ATTRIBUTE:
        return None
    target = assigned_target(step.site)
    on_self = isinstance(target, ast.Attribute) and getattr(target.value, "id", "") == "self"
    buffer = []
    is_always = on_self and not stray.first.stray.sometimes
    if isinstance(target, ast.Attribute) and is_always and _can_register(stray, step, target):
        edit = RegisterBuffer(step.site.code.span(step.site.statement))
        title = f"Register `{target.attr}` as a buffer that is not saved"
        path = step.site.code.path
        seen = frozenset({path, *(clash.site.code.path for clash in stray.clashes)})
        provisos = NoModuleCast(path), NoOtherCaller(path, target.attr, seen)
        buffer = [Candidate(title, edit, provisos=provisos)]
    fix = planned(stray, lambda clash: [*buffer, *at_use(clash)])
    name = quoted(step.site.code, target, "this tensor")
    return rule.stray_finding(
        stray,
        f"{name} does not move with its module, and meets {stray.partner}",
        "a plain attribute",
        fix,
        "register it with `register_buffer`",
    )
