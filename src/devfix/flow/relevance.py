"""Which functions can matter. Most of a library makes and moves nothing, and is never read.

This looks at text, which is much faster than a walk of the tree. It may say yes wrongly.
"""

from __future__ import annotations

import ast
import re

from devfix import pytorch
from devfix.flow.names import lookup
from devfix.flow.run import Frame, Run
from devfix.flow.sources import Source, flatten
from devfix.flow.values import Function, FunctionNode

_DEEPEST = 2
_CALLED = re.compile(r"\b\w+(?=\()")
_MAKERS = frozenset(
    name.rpartition(".")[2]
    for name in (*pytorch.FACTORIES, *pytorch.CPU_RESULTS, *pytorch.LEGACY_TYPES, "normal")
) - {"range"}
# A factory that is not NumPy's, not a parameter's, and has no device on its own line.
_BARE_FACTORY = re.compile(
    rf"(?<!np\.)(?<!Parameter\(torch\.)\b(?:{'|'.join(sorted(_MAKERS))})\((?![^\n]*device=)"
)
_TELLING_CALLS = frozenset(
    name.rpartition(".")[2]
    for name in (*pytorch.CPU_ARGUMENTS, *pytorch.OPTIMIZERS, pytorch.DATA_PARALLEL)
) | {"numpy", "cpu", "load", "save", "DataLoader", "Generator", "load_state_dict", "type"}
_LAYERS = frozenset(name.removeprefix(pytorch.NN) for name in pytorch.WEIGHTED_LAYERS)
_TELLING_TEXT = ("cuda", "is_available", "return_tensors", "np.", '"cpu"', "'cpu'", "Tensor(")
_MOVE_STATEMENT = re.compile(r"(?m)(?:^|[:;])[ \t]*[\w.\[\]'\"]+\.to\(|Parameter\(.*\.to\(")
_LISTS_LAYERS = re.compile(r"self\.\w+(?:: [^=\n]+)? = (?:[\[{]|list\(|dict\()")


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
    key = ("scan", node)
    if key not in source.memo:
        text = body_text(source, node)
        called = frozenset(_CALLED.findall(text))
        name = getattr(node, "name", "")
        matters = (
            not called.isdisjoint(_TELLING_CALLS)
            or any(word in text for word in _TELLING_TEXT)
            or (not called.isdisjoint(_MAKERS) and _BARE_FACTORY.search(text) is not None)
            or (name != "__init__" and not called.isdisjoint(_LAYERS))
            or (name == "__init__" and _LISTS_LAYERS.search(text) is not None)
            or ("to" in called and (name not in _module_methods(source) or _moves(text)))
        )
        source.memo[key] = (matters, called)
    found: tuple[bool, frozenset[str]] = source.memo[key]  # type: ignore[assignment]
    return found


def _moves(text: str) -> bool:
    return _MOVE_STATEMENT.search(text) is not None


def _methods(source: Source) -> dict[str, list[FunctionNode]]:
    if "methods" not in source.memo:
        methods: dict[str, list[FunctionNode]] = {}
        in_modules: set[str] = set()
        for statement in flatten(source.code.tree.body):
            if isinstance(statement, ast.ClassDef):
                defined = [item for item in statement.body if isinstance(item, ast.FunctionDef)]
                for item in defined:
                    methods.setdefault(item.name, []).append(item)
                if any(item.name == "forward" for item in defined):
                    in_modules.update(item.name for item in defined)
        source.memo["methods"], source.memo["module methods"] = methods, in_modules
    found: dict[str, list[FunctionNode]] = source.memo["methods"]  # type: ignore[assignment]
    return found


def _module_methods(source: Source) -> set[str]:
    _methods(source)
    found: set[str] = source.memo["module methods"]  # type: ignore[assignment]
    return found


def is_relevant(run: Run, function: Function) -> bool:
    return _relevant(run, function.source, function.node, function.closure, _DEEPEST)


def _relevant(run: Run, source: Source, node: FunctionNode, scope: Frame, depth: int) -> bool:
    matters, called = _scan(source, node)
    if matters or not depth:
        return matters
    key = (node, depth)
    if key not in run.survey.relevant:
        run.survey.relevant[key] = any(
            _calls_relevant(run, source, name, scope, depth - 1) for name in sorted(called)
        )
    return run.survey.relevant[key]


def _calls_relevant(run: Run, source: Source, name: str, scope: Frame, depth: int) -> bool:
    if name[0].isupper() or name in ("forward", "__init__"):
        return False
    if any(_relevant(run, source, m, scope, depth) for m in _methods(source).get(name, ())[:4]):
        return True
    callee = lookup(run, scope, name) if name in source.binders else None
    return isinstance(callee, Function) and _relevant(
        run, callee.source, callee.node, callee.closure, depth
    )
