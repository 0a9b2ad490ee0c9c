"""A module keeps a tensor in a plain attribute, which its move leaves behind."""

from __future__ import annotations

import ast
import re

from devfix.analysis.index.file import index_of
from devfix.analysis.index.memory import holders
from devfix.analysis.index.syntax import bound_names, last_name
from devfix.data.edits import RegisterBuffer
from devfix.data.findings import Finding, NoModuleCast, NoOtherCaller
from devfix.data.sites import PLAIN_ATTRIBUTE, Site, Step
from devfix.planner.kinds import is_set_to_a_number
from devfix.planner.lending import arguments_of
from devfix.planner.plans import Candidate
from devfix.planner.sharing import is_lent, is_written_later
from devfix.planner.syntax import assigned_target, enclosing_class, quoted
from devfix.planner.tensors import at_use
from devfix.rules.support.placing import planned
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import Stray

rule = Rule(__name__)

_TRAINABLE = re.compile(r"requires_grad=True|Parameter\(")
_HARMLESS_READS = frozenset(
    {"shape", "size", "dim", "numel", "dtype", "device", "to", "cpu", "copy_"}
)


def _can_register(stray: Stray, step: Step, target: ast.Attribute) -> bool:
    """Whether a buffer would do for every other mention of the attribute."""
    site, cls = step.site, enclosing_class(step.site)
    if (
        cls is None
        or step.pinned
        or site.function is None
        or _TRAINABLE.search(site.code.segment(site.node))
    ):
        return False
    if _is_class_attribute(site, cls, target.attr) or is_set_to_a_number(site, target):
        return False
    if _is_written_by_its_giver(stray, step):
        return False
    if any(
        getattr(n, "attr", "") == "__init__" and n.lineno > target.lineno
        for n in ast.walk(site.function)
        if isinstance(n, ast.Attribute)
    ):
        return False  # a module has no buffers before its base is initialised
    failing = [frame.function for clash in stray.clashes for frame in clash.site.stack()]
    failing += [
        each.site.function
        for clash in stray.clashes
        if clash.stray.trail
        for each in clash.stray.trail.history()
    ]
    seen = {node for function in failing if function for node in ast.walk(function)}
    harmless = {
        node.value
        for node in ast.walk(site.code.tree)
        if isinstance(node, ast.Attribute) and node.attr in _HARMLESS_READS
    }
    if _is_read_from_outside(site, target.attr, seen | harmless):
        return False
    for node in ast.walk(cls):
        if isinstance(node, ast.Attribute) and node.attr == target.attr and node is not target:
            if isinstance(node.ctx, ast.Load):
                if node not in seen and node not in harmless:
                    return False
            elif not _is_later_update(node, target, site.function, cls):
                return False
    return True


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
        or is_lent(site, names, stray.steps, stray.first.site)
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
