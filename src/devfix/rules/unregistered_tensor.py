"""A module keeps a tensor in a plain attribute, which its move leaves behind."""

from __future__ import annotations

import ast
import re

from devfix.edits import RegisterBuffer
from devfix.facts import PLAIN_ATTRIBUTE, Step
from devfix.findings import Finding, NoModuleCast
from devfix.planner.plans import Candidate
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
    if any(isinstance(item, ast.FunctionDef) and item.name == target.attr for item in cls.body):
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
    for node in ast.walk(cls):
        if (
            isinstance(node, ast.Name)
            and node.id == target.attr
            and node.col_offset == cls.body[0].col_offset
        ):
            return False  # a class attribute of that name
        if isinstance(node, ast.Attribute) and node.attr == target.attr and node is not target:
            if isinstance(node.ctx, ast.Load):
                if node not in seen and node not in harmless:
                    return False
            elif not _is_later_update(node, target, site.function, cls):
                return False
    return True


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
        buffer = [Candidate(title, edit, provisos=(NoModuleCast(step.site.code.path),))]
    fix = planned(stray, lambda clash: [*buffer, *at_use(clash)])
    name = quoted(step.site.code, target, "this tensor")
    return rule.stray_finding(
        stray,
        f"{name} does not move with its module, and meets {stray.partner}",
        "a plain attribute",
        fix,
        "register it with `register_buffer`",
    )
