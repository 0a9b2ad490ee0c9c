"""What one statement does with the values that a challenge follows."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from keyword import iskeyword

from devfix.analysis.index.syntax import COMPREHENSIONS
from devfix.data.code import dotted_text
from devfix.libraries import aliasing, effect_of
from devfix.libraries.effects import Harmless, NeedsCpu
from devfix.libraries.pytorch import MOVE_METHODS, RESTORING_METHODS
from devfix.verify.challenges.paths import is_within, parse_path
from devfix.verify.snippets.calls import callee_kind
from devfix.verify.snippets.expressions import Copier, SharedChoices
from devfix.verify.snippets.namespace import Namespace, Vocabulary
from devfix.verify.snippets.variables import Variables
from devfix.verify.source.binding import assigned_names, names_in
from devfix.verify.source.statements import functions_named, header
from devfix.verify.source.visits import Visit
from devfix.verify.standins import roles
from devfix.verify.standins.options import is_torch_layer

_DEFERRED = (*COMPREHENSIONS, ast.Lambda)


class StatementUses:
    """Splits a statement into what a snippet can compute, and what goes out of its sight.

    What the rewrite has changed in the statement is followed as well as the `tracked` names.
    """

    def __init__(self, visit: Visit, tracked: Collection[str], vocabulary: Vocabulary) -> None:
        self._visit = visit
        self._tracked = tracked
        self._vocabulary = vocabulary
        self._copier = dry_run_copier(visit, vocabulary)
        # Values that are printed, tested or copied from, and those that go on to NumPy.
        self.shown: list[ast.expr] = []
        self.converted: list[ast.expr] = []
        # Values that go where a snippet cannot follow, each with what becomes of it.
        self.handed: list[tuple[ast.expr, str]] = []
        # The parts of the statement that a snippet can compute from a followed value.
        self.computed = [part for part in header(visit.statement) if self._computes(part)]

    def __bool__(self) -> bool:
        return bool(self.shown or self.converted or self.handed or self.computed)

    def _computes(self, node: ast.expr) -> bool:
        if any(True for _ in mentions(node, self._tracked, holders=True)) or self._is_edited(node):
            return self._split(node)
        return False

    def _is_edited(self, node: ast.expr) -> bool:
        return any(map(self._visit.code.span(node).contains, self._visit.edits))

    def _split(self, node: ast.expr) -> bool:
        if dotted_text(node) in self._tracked:
            is_update = isinstance(self._visit.statement, ast.AugAssign)
            return is_update or not isinstance(getattr(node, "ctx", None), ast.Store)
        match node:
            case ast.Attribute(value, attr):
                if attr in aliasing.DESCRIBING:
                    self._describe(value)
                if attr in aliasing.DESCRIBING or not self._computes(value):
                    return self._is_edited(node) and not self._is_edited(value)
                if attr in self._vocabulary.attributes:
                    return True
                self.handed.append((value, f"has its `{attr}` used"))
                return False
            case ast.Call():
                return self._call(node)
            case ast.FormattedValue(value):
                self.shown += [value] * self._computes(value)
                return False
            case ast.Yield(ast.expr() as value) | ast.YieldFrom(value):
                self.handed += [(value, "is yielded")] * self._computes(value)
                return False
            case _ if isinstance(node, _DEFERRED):
                return self._deferred(node)
        return self._any_child(node)

    def _describe(self, node: ast.expr) -> None:
        """A value's shape is the same anywhere, but computing the value may fail."""
        if not dotted_text(node) and self._computes(node):
            self.shown.append(node)

    def _any_child(self, node: ast.expr) -> bool:
        children = [it for it in ast.iter_child_nodes(node) if isinstance(it, ast.expr)]
        computed = list(map(self._computes, children))
        return any(computed) or (self._is_edited(node) and not any(map(self._is_edited, children)))

    def _deferred(self, node: ast.expr) -> bool:
        """A comprehension's parts cannot be evaluated apart from it."""
        calls = [it for it in ast.walk(node) if isinstance(it, ast.Call)]
        if not isinstance(node, ast.Lambda) and all(map(self._is_run, calls)):
            return True
        destination = "is used in code that is not run"
        self.handed += [(it, destination) for it in mentions(node, self._tracked)]
        return False

    def _call(self, call: ast.Call) -> bool:
        function = call.func
        receiver = function.value if isinstance(function, ast.Attribute) else function
        if dotted_text(function) in self._tracked:
            receiver = function
        elif getattr(function, "attr", None) in aliasing.DESCRIBING:
            self._describe(receiver)
            return False
        given = [
            getattr(it, "value", it) if isinstance(it, ast.Starred) else it for it in call.args
        ]
        given += [it.value for it in call.keywords]
        arguments = list(filter(self._computes, given))
        on_value = self._computes(receiver)
        target = self._copier.qualified(function)
        effect = effect_of(target)
        only_reads = isinstance(effect, Harmless) and not target.endswith("_")
        if target in aliasing.GIVING_PLAIN_VALUES or only_reads or self._restores(call):
            self.shown += arguments
        elif self._is_run(call, on_value):
            return bool(on_value or arguments or self._is_edited(call))
        elif isinstance(effect, NeedsCpu) and not effect.lists_only:
            self.converted += arguments
        else:
            destination = f"goes to `{self._visit.code.segment(function).splitlines()[0][:40]}`"
            self.handed += [(it, destination) for it in [receiver] * on_value + arguments]
            if receiver is not function and not on_value and not self._is_module(function):
                # The method can reach what its object holds.
                inside = [it for it in self._tracked if is_within(it, dotted_text(receiver))]
                self.handed += [(parse_path(it), destination) for it in sorted(inside)]
        return False

    def _is_module(self, node: ast.expr) -> bool:
        return self._copier.known(node).kind == "module"

    def _is_run(self, call: ast.Call, on_value: bool = True) -> bool:
        match callee_kind(self._copier, call):
            case "library":
                return True
            case "module":
                known = self._copier.known(call.func)
                is_moved = on_value and any(mentions(call.func, self._tracked))
                return is_moved or is_torch_layer(known) or bool(known.parameter and known.place)
            case "method" if isinstance(call.func, ast.Attribute):
                # Of an unknown object, `update` or `add` is likelier its own than a dict's.
                name, known = call.func.attr, self._copier.known(call.func.value)
                if self._may_be_overridden(call.func):
                    return False
                is_tensors = name in self._vocabulary.tensor and name not in aliasing.MAY_KEEP
                is_lists = roles.of_receiver(name) == "empty"
                return on_value or known.kind != "unknown" or is_tensors or is_lists
        return self._copier.qualified(call.func) == "torch.load" and self._is_edited(call)

    def _restores(self, call: ast.Call) -> bool:
        """Whether it is torch's own `load_state_dict`, which copies from wherever the state is."""
        function = call.func
        if not (isinstance(function, ast.Attribute) and function.attr in RESTORING_METHODS):
            return False
        if function.attr not in self._vocabulary.module or len(call.args) > 2:
            return False
        if any(it.arg == "assign" for it in call.keywords):
            return False
        known = self._copier.known(function.value)
        if self._copier.known(function).kind == "function" or known.kind == "object":
            return False
        return not self._may_be_overridden(function)

    def _may_be_overridden(self, method: ast.Attribute) -> bool:
        """Whether the project's own method of this name may run in place of torch's."""
        known = self._copier.known(method.value)
        if known.kind == "object":
            return True
        is_own = known.kind in ("module", "optimizer", "unknown") and not known.name
        is_own &= method.attr in self._vocabulary.module and method.attr not in MOVE_METHODS
        return is_own and bool(functions_named(self._visit.code, method.attr))


def dry_run_copier(visit: Visit, vocabulary: Vocabulary) -> Copier:
    """One that only answers what a snippet would do with an expression."""
    variables = Variables(Namespace(vocabulary, 1), None)
    return Copier(visit, variables, SharedChoices(reduced=False), original=True)


def mentions(node: ast.AST, paths: Collection[str], holders: bool = False) -> Iterator[ast.expr]:
    """Where `node` names one of the paths or, with `holders`, an object that holds one."""
    if isinstance(node, ast.Name | ast.Attribute):
        path = dotted_text(node)
        if path in paths or (holders and any(is_within(it, path) for it in paths)):
            yield node
    if loops := getattr(node, "generators", None):
        # Beyond its first iterable, a comprehension's own variables hide others of their names.
        yield from mentions(loops[0].iter, paths, holders)
        own = {name for loop in loops for name in names_in(loop.target)}
        paths = [it for it in paths if it.partition(".")[0] not in own]
    for child in ast.iter_child_nodes(node):
        is_first = loops and child is loops[0]
        for inner in loops[0].ifs if loops and is_first else [child]:
            yield from mentions(inner, paths, holders)


def is_named(statement: ast.stmt, paths: frozenset[str], holders: bool = False) -> bool:
    """Whether the statement's own expressions read one of the paths."""
    found = (it for part in header(statement) for it in mentions(part, paths, holders))
    is_update = isinstance(statement, ast.AugAssign)
    return any(is_update or isinstance(getattr(it, "ctx", None), ast.Load) for it in found)


def receivers(statement: ast.stmt) -> set[str]:
    """The dotted names that hold a statement's value once it has run."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(holder, "register_buffer"), [ast.Constant(key), *_])):
            path = f"{dotted_text(holder)}.{key!s}"
            is_plain = all(it.isidentifier() and not iskeyword(it) for it in path.split("."))
            return {path} if is_plain else set()
        case ast.Expr(ast.Call(ast.Attribute(holder, method))) if dotted_text(holder):
            keeps = method in aliasing.MAY_KEEP or method in aliasing.MAY_SHARE
            return {dotted_text(holder)} if keeps else set()
        case ast.If(body=body):
            return {name for inner in body for name in receivers(inner)}
    return assigned_names(statement)
