"""Which functions can matter. Most of a library makes and moves nothing, and is never read.

This looks at text, which is much faster than a walk of the tree. It may say yes wrongly.
"""

from __future__ import annotations

import ast
import os
import re

from devfix import pytorch
from devfix.flow.names import lookup
from devfix.flow.run import Frame, Run
from devfix.flow.sources import Source
from devfix.flow.values import Function, FunctionNode

_DEEPEST = 2
_CALLED = re.compile(r"\(\w+")  # matched in reversed text, where a literal leads and is fast


def _last_parts(*names: str) -> frozenset[str]:
    return frozenset(name.rpartition(".")[2] for name in names)


_MAKERS = _last_parts(*pytorch.FACTORIES, *pytorch.CPU_RESULTS, *pytorch.LEGACY_TYPES, "normal") - {
    "range"
}
# A factory that is not NumPy's, not a parameter's, and has no device on its own line.
_BARE_FACTORY = re.compile(
    rf"(?<!np\.)(?<!Parameter\(torch\.)\b(?:{'|'.join(sorted(_MAKERS))})\("
    r"(?![^\n]*(?:device=|\*\*\w+\)))"
)
_LEGACY_DEVICE = re.compile(r"Tensor\([^\n]*device=")
_TELLING_CALLS = _last_parts(
    *pytorch.CPU_ARGUMENTS, *pytorch.OPTIMIZERS, pytorch.DATA_PARALLEL, "torch.Generator"
) | {"numpy", "cpu", "DataLoader", "load_state_dict"}
_TELLING_TEXT = ("cuda", "is_available", "return_tensors", '"cpu"', "'cpu'", ".type(", "Tensor)")
_LAYERS = _last_parts(*pytorch.WEIGHTED_LAYERS)
_SINKS = _last_parts(*pytorch.ARRAY_SINKS, *pytorch.LIST_SINKS)
_MOVE_STATEMENT = re.compile(r"(?m)(?:^|[:;])[ \t]*[\w.\[\]'\"]+\.to\(|Parameter\(.*\.to\(")
_BUILDS_OR_LOADS = re.compile(r"= [\w.]*(?:\b[A-Z]\w+|model\w*|pretrained)\(|oader\b|_dl\b")
_HANDLES_TENSORS = re.compile(r"Tensor\b|torch\.|\bF\.|\.device\b|\.to\(|\.shape\b|\.size\(")
_DRIVES = re.compile(r"is_available|\.cuda\(|\.to\(|__main__|load_state_dict|torch\.(?:load|save)")
_LISTS_LAYERS = re.compile(
    r"self\.(\w+)(?:: [^=\n]+)? = (?=[\[{]|list\(|dict\()"
    r"(?:(?s:.*?)self\.\1(?:\.append\(|\.extend\(|\[[^\n]*\] = | \+= ))??"
    r"[\[{(\s]*(?:[^\n:]{1,20}: )?(?:nn\.|[A-Z]\w+\(|(?:self\.)?\w*(?:layer|block|conv|fc|head)\w*)"
)


def body_text(source: Source, node: FunctionNode) -> str:
    """A function's lines, less its signature and docstring."""
    if isinstance(node, ast.Lambda):
        return source.text_of(node)
    first = node.body[0]
    documented = isinstance(first, ast.Expr) and isinstance(first.value, ast.Constant)
    start = (first.end_lineno or 0) if documented and len(node.body) > 1 else first.lineno - 1
    starts, end = source.code.line_starts, node.end_lineno or 0
    return source.code.text[
        starts[min(start, end - 1)] : starts[end] if end < len(starts) else None
    ]


def _scan(source: Source, node: FunctionNode) -> tuple[bool, frozenset[str]]:
    """Whether a function matters by itself, and the names that it calls."""
    found = source.scans.get(node)
    if found is None:
        text = body_text(source, node)
        called = frozenset(name[:0:-1] for name in set(_CALLED.findall(text[::-1])))
        found = source.scans[node] = (_matters(source, node, text, called), called)
    return found


def _matters(source: Source, node: FunctionNode, text: str, called: frozenset[str]) -> bool:
    name = getattr(node, "name", "")
    is_forward = name in pytorch.FORWARD_METHODS
    if not called.isdisjoint(_TELLING_CALLS) or any(word in text for word in _TELLING_TEXT):
        return True
    if not called.isdisjoint(_MAKERS) and (_BARE_FACTORY.search(text) or _LEGACY_DEVICE.search(text)):
        return True
    if "to" in called and _MOVE_STATEMENT.search(text):
        return True
    if "to" in called and node not in source.module_methods and _BUILDS_OR_LOADS.search(text):
        return True
    if ("load" in called or "save" in called) and _uses_torch_io(source, text):
        return True
    if name == "__init__":
        return "self." in text and _LISTS_LAYERS.search(text) is not None
    return is_forward and (
        not called.isdisjoint(_LAYERS) or ("np." in text and not called.isdisjoint(_SINKS))
    )


def _uses_torch_io(source: Source, text: str) -> bool:
    spelt = re.search(r"\b(?:torch|th|t|T)\.(?:load|save)\(", text)
    return spelt is not None or "from torch import" in source.code.text


def is_script(source: Source) -> bool:
    """Whether the file's top level looks like a program, all of whose calls are worth following."""
    return any(
        _DRIVES.search(source.text_of(statement))
        or (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call) and isinstance(statement.value.func, ast.Name) and statement.value.func.id in source.functions)
        for statement in source.code.tree.body
        if not isinstance(statement, (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom))
        and not isinstance(getattr(statement, "value", None), ast.Constant)
    ) or (source.code.text.count("is_available(") > 0 and not os.path.exists(os.path.join(os.path.dirname(source.code.path), "__init__.py")))


def is_main(source: Source, node: FunctionNode) -> bool:
    """A function that a launcher calls, and that drives a whole program."""
    if isinstance(node, ast.Lambda) or node not in source.functions.values():
        return False
    text = source.text_of(node)
    return node.name == "main" or ("is_available" in text and (".to(" in text or ".cuda(" in text))


def is_relevant(run: Run, function: Function) -> bool:
    return _relevant(run, function.source, function.node, function.closure, _DEEPEST)


def _relevant(run: Run, source: Source, node: FunctionNode, scope: Frame, depth: int) -> bool:
    matters, called = _scan(source, node)
    if matters or not depth:
        return matters
    key = (node, depth)
    if key not in run.survey.relevant:
        # A function that only passes things on cannot make a callee's tensor meet another.
        is_forward = getattr(node, "name", "") in pytorch.FORWARD_METHODS
        handles = is_forward or _HANDLES_TENSORS.search(source.text_of(node)) is not None
        names = sorted(called & source.defined_names if handles else called & source.methods.keys())
        run.survey.relevant[key] = any(
            _calls_relevant(run, source, name, scope, depth - 1) for name in names
        )
    return run.survey.relevant[key]


def _calls_relevant(run: Run, source: Source, name: str, scope: Frame, depth: int) -> bool:
    if name[0].isupper() or name in ("forward", "__init__"):
        return False
    if any(_relevant(run, source, m, scope, depth) for m in source.methods.get(name, ())[:4]):
        return True
    callee = lookup(run, scope, name) if name in source.binders else None
    return isinstance(callee, Function) and _relevant(
        run, callee.source, callee.node, callee.closure, depth
    )
