"""Random edits, held against the same edits made on the syntax tree."""

import ast
import copy
import random
import re
from collections import defaultdict
from pathlib import Path

import pytest
from rewriting import Program

from devfix.data.edits import (
    AppendCall,
    AssignResult,
    Insert,
    MoveStatement,
    Replace,
    ReplaceMethod,
    SetKeyword,
    Wrap,
)
from devfix.rewrite import RewriteError

AWKWARD = (Path(__file__).parent / "awkward.txt").read_text(encoding="utf-8")
CODES = ["z", "z.w", "p + q", "p if q else r", "-p", "(p, q)", "p or q", "lambda: p", "p ** q", "7"]
TEMPLATES = ["g(__it__)", "__it__ * 2", "2 - __it__", "[t for t in __it__]", "not __it__"]


def tree_of(source):
    return ast.parse(source, mode="eval").body


def blocks(tree):
    for node in ast.walk(tree):
        for field in ("body", "orelse", "finalbody"):
            if isinstance(block := getattr(node, field, None), list) and block:
                yield block


def candidates(program):
    """The values and the statements that can be edited. F-strings have tests of their own."""
    tree = program.code.tree
    closed = (ast.JoinedStr, ast.pattern)
    hidden = {n for top in ast.walk(tree) if isinstance(top, closed) for n in ast.walk(top)}
    values = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.expr)
        and node not in hidden
        and not any(
            isinstance(n, (ast.Starred, ast.Slice)) for n in (node, *getattr(node, "elts", ()))
        )
        and isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
    ]
    statements = [
        node
        for block in blocks(tree)
        for node in block
        if not program.code.segment(node).startswith("elif") and not _is_string(node)
    ]
    return values, statements


def _is_string(node):
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def inline_edit(rng, program, node):
    """An edit of `node`, and the same as a function of the tree."""
    span, code = program.code.span(node), rng.choice(CODES)
    template = rng.choice(TEMPLATES)

    def wrapped(template):
        def change(inner):
            class Fill(ast.NodeTransformer):
                def visit_Name(self, name):
                    return inner if name.id == "__it__" else name

            return Fill().visit(tree_of(template))

        return change

    def with_keyword(call):
        names = [keyword.arg for keyword in call.keywords]
        new = ast.keyword("k", tree_of(code))
        if "k" in names:
            call.keywords[names.index("k")] = new
        else:
            call.keywords.insert([*names, None].index(None), new)
        return call

    options = [
        (AppendCall(span, "to", "d"), wrapped("__it__.to(d)")),
        (Wrap(span, template), wrapped(template)),
        (Replace(span, code), lambda _: tree_of(code)),
    ]
    if isinstance(node, ast.Call):
        options += [(SetKeyword(span, "k", code), with_keyword)] * 3
        if isinstance(node.func, ast.Attribute):
            options += [
                (ReplaceMethod(span, None), lambda call: call.func.value),
                (ReplaceMethod(span, "to", "d"), lambda c: wrapped("__it__.to(d)")(c.func.value)),
            ]
    return rng.choice(options)


def assert_other_lines_stay(code, text, nodes):
    """Every line of code that is not part of `nodes` is still there, in order, byte for byte."""

    def lines(text):
        return (text if text.endswith(("\r", "\n")) else text + "\n").encode().splitlines(True)

    edited = set()
    for node in nodes:
        first = min(it.lineno for it in (node, *getattr(node, "decorator_list", ())))
        edited.update(range(first, node.end_lineno + 1))
    rest = iter(lines(text))
    for number, line in enumerate(lines(code.text), 1):
        if number not in edited and not line.lstrip().startswith(b"#"):
            assert line in rest, (line, text)


def check_inline(rng, program, values):
    first = rng.choice(values)
    nearby = set(ast.walk(first))
    inner = [node for node in values if node in nearby]
    edits, changes, twins = [], {}, {}
    expected = copy.deepcopy(program.code.tree, twins)
    for node in dict.fromkeys([first, *rng.choices(inner, k=rng.randrange(3))]):
        edit, changes[twins[id(node)]] = inline_edit(rng, program, node)
        edits.append(edit)

    class Change(ast.NodeTransformer):
        def visit(self, node):
            node = self.generic_visit(node)
            return changes[node](node) if node in changes else node

    discards = any(isinstance(edit, (Replace, ReplaceMethod, SetKeyword)) for edit in edits)
    try:
        text = program.edited(*edits)
    except RewriteError as error:
        # An edit inside what another throws away is the one reason to refuse.
        assert len(edits) > 1 and discards and "edit" in str(error), edits
        return False
    assert ast.dump(ast.parse(text)) == ast.dump(Change().visit(expected)), edits
    assert_other_lines_stay(program.code, text, [first])
    return True


def check_statements(rng, program, statements):
    """Up to three edits, on statements that are near enough to share lines and blocks."""
    code, twins = program.code, {}
    expected = copy.deepcopy(code.tree, twins)
    first = rng.randrange(len(statements) - 1)
    near = sorted(statements, key=code.span)[first : first + rng.choice([3, 6, 40])]
    edits, before, after, moved = [], defaultdict(list), defaultdict(list), []
    named = []
    for turn in range(rng.randint(1, 3)):
        anchor, target = sorted(rng.sample(near, 2), key=code.span)
        kind = rng.choice(["before", "after", "move", "move"])
        named += [anchor, target] if kind == "move" else [anchor]
        if kind != "move":
            new = rng.choice([f"new{turn}", f"if p:\n    q\nr{turn}"])
            edits.append(Insert(code.span(anchor), new, kind == "after"))
            (after if kind == "after" else before)[twins[id(anchor)]] += ast.parse(new).body
        elif (twin := twins[id(target)]) not in moved:
            edits.append(MoveStatement(code.span(target), code.span(anchor)))
            moved.append(twin)
            if isinstance(target, ast.Expr) and rng.random() < 0.5:
                edits.append(AssignResult(code.span(target), "y"))
                twin = ast.Assign([ast.Name("y", ast.Store())], twin.value)
            before[twins[id(anchor)]].append(twin)
    inside_moved = {node for top in moved for node in ast.walk(top) if node is not top}
    if inside_moved & {*before, *after, *moved}:
        with pytest.raises(RewriteError, match="moves the block"):
            program.patches(*edits)
        return
    for block in list(blocks(expected)):
        block[:] = [
            node for it in block for node in (*before[it], *[it] * (it not in moved), *after[it])
        ] or [ast.Pass()]
    text = program.edited(*edits)
    assert ast.dump(ast.parse(text)) == ast.dump(expected), edits
    assert_other_lines_stay(code, text, named)


SAVED_AS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "mixed": lambda text: text.replace(":\n", ":\r\n").replace(",\n", ",\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "form feeds": lambda text: re.sub(r"(?m)^(?= *(for|y =|try|class|b\.two))", "\f", text),
    "tabs": lambda text: text.replace("    ", "\t"),
    "no final newline": str.rstrip,
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_edits_change_the_tree_as_they_say_and_keep_every_comment(saved_as):
    rng = random.Random(saved_as)
    program = Program(SAVED_AS[saved_as](AWKWARD))
    values, statements = candidates(program)
    assert sum(check_inline(rng, program, values) for _ in range(60)) > 30
    for _ in range(40):
        check_statements(rng, program, statements)
