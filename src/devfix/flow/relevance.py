"""Which functions can matter. Most of a library makes and moves nothing, and is never read.

This looks at text, which is much faster than a walk of the tree. It may say yes wrongly.
"""

from __future__ import annotations

import ast
import re

from devfix import pytorch
from devfix.flow.names import lookup
from devfix.flow.run import Frame, Run
from devfix.flow.sources import Source
from devfix.flow.values import Function, FunctionNode

# A function is read for its own sake if it MATTERS. One that PLACES a tensor, on the CPU or on a
# GPU that it names, is also read for the sake of each caller.
IRRELEVANT, MATTERS, PLACES = 0, 1, 2

_DEEPEST = 2
_DECLARATIONS = (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)
_CALLED = re.compile(r"\(\w+")  # matched in reversed text, where a literal leads and is fast


def _last_parts(*names: str) -> frozenset[str]:
    return frozenset(name.rpartition(".")[2] for name in names)


_MAKERS = _last_parts(*pytorch.FACTORIES, *pytorch.CPU_RESULTS, *pytorch.LEGACY_TYPES, "normal") - {
    "range"
}
# What shows that a factory's result is not a stray: it is NumPy's, it is registered with a
# module, or it is given a device.
_NOT_TORCH = ("np.", "numpy.", "_")
_REGISTERED = re.compile(
    r"(?:Parameter\(|Buffer\(|register_buffer\(\s*\S+,|copy_\(\s*\S+,)\s*torch\.$"
)
_PLACED = re.compile(
    r"\w+\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*?(?:device=|\*\*\w+\s*\)|\)\.to\(\w*\.?device)"
)
_LEGACY_DEVICE = re.compile(r"Tensor\([^\n]*device=")
_PLACING_CALLS = _last_parts(*pytorch.CPU_ARGUMENTS) | {"cuda", "sample", "Generator"}
_NAMES_GPU = re.compile(r"""(?:[=(,] ?|return |else )(?<!== )(?<!!= )f?["']cuda|cuda\.\w+Tensor""")
_TELLING_CALLS = _last_parts(*pytorch.OPTIMIZERS, pytorch.DATA_PARALLEL) | {
    "numpy",
    "cpu",
    "DataLoader",
    "load_state_dict",
    "set_device",
}
_TELLING_TEXT = ("is_available", "return_tensors", "Tensor)")
_MOVES_BY_NAME = re.compile(
    r"""(?:\(|=|return )["']cpu["']|\.type\((?!\w+\.dtype|torch\.[a-z]+\d*\))"""
)
_LAYERS = _last_parts(*pytorch.WEIGHTED_LAYERS)
_SINKS = _last_parts(*pytorch.ARRAY_SINKS, *pytorch.LIST_SINKS)
_MOVE_STATEMENT = re.compile(r"(?m)(?:^|[:;])[ \t]*[\w.\[\]'\"]+\.to\(|Parameter\(.*\.to\(")
_BUILDS_OR_LOADS = re.compile(r"= [\w.]*(?:\b[A-Z]\w+|model\w*|pretrained)\(|oader\b|_dl\b")
_FOREIGN = re.compile(r"\b(?:models|transforms)\.\w+\(|from_pretrained\(|create_model\(")
_HANDLES_TENSORS = re.compile(r"Tensor\b|torch\.|\bF\.|\.device\b|\.to\(|\.shape\b|\.size\(")
_DRIVES = re.compile(
    r"cuda|device|\.to\(|__main__|load_state_dict|torch\.(?:load|save)|DataParallel"
)
_CONTAINER = re.compile(r"self\.(\w+)(?:: [^=\n]+)? = (?=[\[{]|list\(|dict\()")
_LAYER_FOLLOWS = re.compile(
    r"(?:\.append\(|\.extend\(|\[[^\n]*\] = | \+?= |: [^=\n]+ = )(?:list\(|dict\()?[\[{(\s]*"
    r"(?:[^\n:]{1,20}: |\w+=)?"
    r"(?:(?:torch\.)?nn\.|[A-Z]\w+\(|(?:self\.)?\w*(?:layer|block|conv|fc|head))"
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


def _scan(source: Source, node: FunctionNode) -> tuple[int, frozenset[str]]:
    """How much a function matters by itself, and the names that it calls."""
    found = source.scans.get(node)
    if found is None:
        text = body_text(source, node)
        called = frozenset(name[:0:-1] for name in set(_CALLED.findall(text[::-1])))
        level = PLACES if _places(text, called) else int(_matters(source, node, text, called))
        found = source.scans[node] = (level, called)
    return found


def _places(text: str, called: frozenset[str]) -> bool:
    if not called.isdisjoint(_PLACING_CALLS) or (
        "cuda" in text and _NAMES_GPU.search(text) is not None
    ):
        return True
    for name in called & _MAKERS:
        start = text.find(name + "(")
        while start >= 0:
            if _is_bare(text, start):
                return True
            start = text.find(name + "(", start + 1)
    return False


def _is_bare(text: str, start: int) -> bool:
    return not (
        text.endswith(_NOT_TORCH, 0, start)
        or _PLACED.match(text, start, start + 600)
        or _REGISTERED.search(text, max(start - 80, 0), start)
    )


def _matters(source: Source, node: FunctionNode, text: str, called: frozenset[str]) -> bool:
    name = getattr(node, "name", "")
    is_forward = name in pytorch.FORWARD_METHODS
    if not called.isdisjoint(_TELLING_CALLS) or any(word in text for word in _TELLING_TEXT):
        return True
    if ("cpu" in text or "type" in called) and _MOVES_BY_NAME.search(text):
        return True
    if not called.isdisjoint(_MAKERS) and _LEGACY_DEVICE.search(text):
        return True
    if "to" in called and _MOVE_STATEMENT.search(text):
        return True
    builds = node not in source.module_methods or (name != "__init__" and _FOREIGN.search(text))
    if "to" in called and builds and _BUILDS_OR_LOADS.search(text):
        return True
    if ("load" in called or "save" in called) and _uses_torch_io(source, text):
        return True
    if name == "__init__":
        return any(_lists_layers(text, attribute) for attribute in _CONTAINER.findall(text))
    return is_forward and (
        not called.isdisjoint(_LAYERS) or ("np." in text and not called.isdisjoint(_SINKS))
    )


def _lists_layers(text: str, attribute: str) -> bool:
    return any(_LAYER_FOLLOWS.match(rest) for rest in text.split(f"self.{attribute}")[1:])


def _uses_torch_io(source: Source, text: str) -> bool:
    spelt = re.search(r"\b(?:torch|th|t|T)\.(?:load|save)\(", text)
    return spelt is not None or "from torch import" in source.code.text


def is_script(source: Source) -> bool:
    """Whether the file's top level looks like a program, all of whose calls are worth following."""
    return not source.is_in_package or any(
        _DRIVES.search(source.text_of(statement))
        for statement in source.code.tree.body
        if not isinstance(statement, _DECLARATIONS)
        and not isinstance(getattr(statement, "value", None), ast.Constant)
    )


def is_main(source: Source, node: FunctionNode) -> bool:
    """A function that a launcher calls, and that drives a whole program."""
    if isinstance(node, ast.Lambda) or node not in source.functions.values():
        return False
    text = source.text_of(node)
    return node.name == "main" or ("is_available" in text and (".to(" in text or ".cuda(" in text))


def relevance(run: Run, function: Function) -> int:
    return _relevance(run, function.source, function.node, function.closure, _DEEPEST)


def _relevance(run: Run, source: Source, node: FunctionNode, scope: Frame, depth: int) -> int:
    level, called = _scan(source, node)
    if level == PLACES or not depth:
        return level
    key = (node, depth)
    if key not in run.survey.relevance:
        # A function that only passes things on cannot make a callee's tensor meet another.
        is_forward = getattr(node, "name", "") in pytorch.FORWARD_METHODS
        names = called & source.defined_names
        if names and not is_forward and not _HANDLES_TENSORS.search(source.text_of(node)):
            names = called & frozenset(source.methods)
        places = any(_calls_placing(run, source, name, scope, depth - 1) for name in sorted(names))
        run.survey.relevance[key] = PLACES if places else level
    return run.survey.relevance[key]


def _calls_placing(run: Run, source: Source, name: str, scope: Frame, depth: int) -> bool:
    if name[0].isupper() or name in ("forward", "__init__"):
        return False
    methods = source.methods.get(name, ())[:4]
    if any(_relevance(run, source, method, scope, depth) == PLACES for method in methods):
        return True
    callee = lookup(run, scope, name) if name in source.binders else None
    if not isinstance(callee, Function):
        return False
    return _relevance(run, callee.source, callee.node, callee.closure, depth) == PLACES
