"""The other kinds of value that a rewritten statement may be given."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from devfix.analysis.index.syntax import callee_name
from devfix.data.code import dotted_names, dotted_text
from devfix.data.findings import Witness
from devfix.data.known import UNKNOWN, Known
from devfix.libraries import aliasing
from devfix.libraries.pytorch import MOVE_METHODS
from devfix.verify.challenges.evident_kinds import KINDS, evident_kinds, has_unseen_callers
from devfix.verify.challenges.statement_uses import dry_run_copier
from devfix.verify.snippets.calls import callee_kind
from devfix.verify.snippets.namespace import Vocabulary
from devfix.verify.source import binding
from devfix.verify.source.flow import enclosing_blocks, reaching, tests_before
from devfix.verify.source.project import Project
from devfix.verify.source.statements import header_nodes
from devfix.verify.source.visits import Visit
from devfix.verify.standins.options import GPU

_NONE = Known("constant", value=None)
_PAIR = Known("sequence", name="tuple", items={"*": KINDS["number"]})
# What a value is tried as when nothing is known of it.
_GUESSED_KINDS = (_NONE, KINDS["number"], KINDS["list"], Known("object"), KINDS["packed"], _PAIR)
# An example of each kind, to ask whether it has an attribute.
_EXAMPLES: dict[str, object] = {"constant": None, "number": 2, "sequence": [], "object": object()}


@dataclass(frozen=True)
class VariedValue:
    """A value that a challenge tries as each of several kinds."""

    # The first rewritten statement that reads it.
    visit: Visit
    text: str
    # What the analysis takes it for, and what else it may be.
    usual: Known
    others: tuple[Known, ...]
    # Nothing in the code suggests any of the others.
    guessed: bool


def varied_values(
    witness: Witness, route: list[Visit], vocabulary: Vocabulary, project: Project
) -> Iterator[VariedValue]:
    files = {it.code.path for it in route} | {it.path for it in witness.calls}
    seen = set()
    for visit in (it for it in route if it.is_changed):
        for node, is_asked in _candidates(visit):
            text = visit.code.segment(node)
            if (visit.frame, text) in seen or not _is_stood_in(visit, node, vocabulary):
                continue
            seen.add((visit.frame, text))
            known = visit.known(text)
            is_fixed = text == "self" or known.kind in ("import", "function")
            if is_fixed or not (is_asked or known.others):
                continue
            others = [*known.others, *(evident_kinds(visit, node) if is_asked else ())]
            guesses: list[Known] = []
            is_open = known.kind == "unknown" and not _is_computed(visit, text, route)
            is_doubtful = known.doubtful and not _is_from_tensor_method(visit, text, vocabulary)
            is_open |= is_asked and has_unseen_callers(visit, text, files, project)
            if is_open or is_doubtful or UNKNOWN in others:
                guesses += [it for it in _GUESSED_KINDS if _fits_other_uses(visit, text, it)]
                guesses += [Known("tensor")] * (known.kind not in ("unknown", "tensor"))
            if is_asked and known.kind == "unknown" and _is_named_tuple(visit, text, vocabulary):
                guesses.append(Known("sequence", name="tuple", items={"*": Known("tensor", GPU)}))
            if is_asked and known.kind == "mapping" and _has_unknown_items(known):
                guesses += [
                    replace(known, items={**known.items, "other": it}) for it in _GUESSED_KINDS[:3]
                ]
            for guessed, kinds in ((False, others), (True, guesses)):
                kept = [it for it in kinds if it != UNKNOWN and not _is_ruled_out(visit, text, it)]
                if kept:
                    yield VariedValue(visit, text, replace(known, others=()), tuple(kept), guessed)


def _is_stood_in(visit: Visit, node: ast.expr, vocabulary: Vocabulary) -> bool:
    """Whether a snippet takes the value as given, where it would otherwise compute it."""
    if isinstance(node, ast.Call):
        is_run = callee_kind(dry_run_copier(visit, vocabulary), node) in ("library", "method")
        span = visit.code.span(node)
        return not is_run and not any(span.contains(it) for it in visit.edits if it.start < it.end)
    is_read = isinstance(getattr(node, "ctx", None), ast.Load)
    return is_read and (isinstance(node, ast.Subscript) or bool(dotted_names(node)))


def _is_computed(visit: Visit, text: str, route: list[Visit]) -> bool:
    """Whether the variable's only value is one that the snippet has followed from a factory."""
    assignments, from_outside = reaching(visit, text)
    if from_outside or not (route[0].stops and route[0].stops[0].event == "made"):
        return False
    return {nesting[-1] for nesting in assignments} <= {it.statement for it in route}


def _is_from_tensor_method(visit: Visit, text: str, vocabulary: Vocabulary) -> bool:
    """Whether the variable always comes of a call such as `y.argmax(1)`."""
    assignments, from_outside = reaching(visit, text)
    calls = [getattr(nesting[-1], "value", None) for nesting in assignments]
    methods = {getattr(getattr(it, "func", None), "attr", "") for it in calls}
    giving_tensors = vocabulary.tensor - aliasing.NON_TENSOR_RESULTS.keys() - aliasing.DESCRIBING
    return not from_outside and methods <= giving_tensors


def _is_named_tuple(visit: Visit, text: str, vocabulary: Vocabulary) -> bool:
    """Whether it is read by position, and has a field that no tensor has."""
    statements = [it for _, block, _ in enclosing_blocks(visit) for it in block]
    nodes = [it for statement in statements for it in header_nodes(statement)]
    uses = [
        it
        for it in nodes
        if isinstance(it, ast.Attribute | ast.Subscript) and dotted_text(it.value) == text
    ]
    has_field = any(
        isinstance(it, ast.Attribute) and it.attr not in vocabulary.attributes for it in uses
    )
    indices = (getattr(it.slice, "value", None) for it in uses if isinstance(it, ast.Subscript))
    return has_field and any(isinstance(it, int) for it in indices)


def _has_unknown_items(known: Known) -> bool:
    return not known.items or UNKNOWN in known.items.values()


def _candidates(visit: Visit) -> Iterator[tuple[ast.expr, bool]]:
    """The values in a statement, and whether the rewrite asks for an attribute of each."""
    nodes = [it for it in header_nodes(visit.statement) if isinstance(it, ast.expr)]
    loops = [loop for it in nodes for loop in getattr(it, "generators", ())]
    for node in nodes:
        if isinstance(node, ast.Attribute) and _is_added(visit, node):
            value = node.value
            if isinstance(value, ast.Call) and _is_added(visit, value.func):
                continue
            root = dotted_text(value).partition(".")[0]
            if loop := next((it for it in loops if root in binding.names_in(it.target)), None):
                source = loop.iter
                is_method = isinstance(source, ast.Call) and isinstance(source.func, ast.Attribute)
                yield source.func.value if is_method else source, True
                yield value, True
            elif not (root and binding.import_target(visit, root)) and not _is_proven(visit, node):
                yield value, True
    yield from ((node, False) for node in nodes)


def _is_added(visit: Visit, node: ast.expr) -> bool:
    if not isinstance(node, ast.Attribute):
        return False
    start, end = visit.code.span(node.value).end, visit.code.span(node).end
    return visit.is_whole_change or visit.is_edited_between(start, end)


def _is_proven(visit: Visit, node: ast.Attribute) -> bool:
    """Whether the attribute is known to be there, as in `args.device`."""
    if visit.nearest_stop is None or visit.known(visit.code.segment(node.value)).others:
        return False
    return visit.nearest_stop.scope.get(dotted_text(node), UNKNOWN) != UNKNOWN


def _is_ruled_out(visit: Visit, text: str, kind: Known) -> bool:
    for test in tests_before(visit):
        if any(edit.contains(visit.code.span(test)) for edit in visit.edits):
            continue  # the rewrite's own test, which the snippet runs
        for node in ast.walk(test):
            if isinstance(node, ast.Call) and callee_name(node) in aliasing.TYPE_TESTS:
                if text in map(ast.unparse, node.args[:1]):
                    return True
            elif kind == _NONE and dotted_text(node) == text:
                return True
    return False


def _fits_other_uses(visit: Visit, text: str, kind: Known) -> bool:
    """Whether the kind allows all that the function does with the value on its way."""
    old = visit if visit.is_whole_change else visit.before_rewrite()
    statements = [it for _, block, _ in enclosing_blocks(old) for it in block]
    statements = [it for it in statements if it not in visit.version.whole_statements]
    return all(_allows(old, node, text, kind) for it in statements for node in header_nodes(it))


def _allows(visit: Visit, use: ast.AST, text: str, kind: Known) -> bool:
    match use:
        case ast.Subscript(value, ast.Constant(str())) if dotted_text(value) == text:
            return False
        case ast.Attribute(value) | ast.Subscript(value) if dotted_text(value) == text:
            wanted = getattr(use, "attr", "__getitem__")
            is_packed_move = kind == KINDS["packed"] and wanted in MOVE_METHODS
            return is_packed_move or hasattr(_EXAMPLES[kind.kind], wanted)
        case ast.Subscript(_, index) if dotted_text(index) == text:
            return kind.kind in ("number", "sequence")
        case ast.BinOp(left, _, right) if text in map(dotted_text, (left, right)):
            return kind.kind in ("number", "sequence")
        case ast.Call(function) if dotted_text(function) == text:
            return False
        case ast.Call(function, arguments) if text in map(dotted_text, arguments[:2]):
            name = visit.known(dotted_text(function)).name or binding.qualified(visit, function)
            return not any(fnmatchcase(name, it) for it in aliasing.LOSSES)
    return True
