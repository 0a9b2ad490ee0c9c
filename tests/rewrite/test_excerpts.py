"""libcst reads little of a file, so what it would reject, misprint or be slow on is harmless."""

import libcst as cst
import pytest
from rewriting import Program

from devfix.data.edits import AppendCall, Insert, MoveStatement
from devfix.engine.examining import deep_recursion
from devfix.rewrite import RewriteError

REJECTED = "(n): int = f(n0)"


@pytest.mark.parametrize(
    "text",
    {
        "rejected neighbour": f"{REJECTED}\ny = x\n",
        "rejected in the same block": f"def g():\n  {REJECTED}\n  y = x\n  {REJECTED}\n",
        "rejected in another branch": f"if c:\n  y = x\nelif d:\n  {REJECTED}\n",
        "rejected in the body": f"while x:\n  {REJECTED}\n",
        "lone backslash": "\\\nimport a\ny = x\n",
        "space before a colon": "try: a\nexcept E :\n  y = x\n",
        "form feeds": "\fa\n\f\nif c:\n\f  b\n  y = x\n\fz\n",
        "carriage returns": "a\ry = x\r",
    }.items(),
    ids=lambda item: item[0],
)
def test_the_rest_of_the_file_stays_and_does_not_hinder_the_edit(text):
    p = Program(text[1])
    assert p.edited(AppendCall(p("x"), "cpu")) == text[1].replace(" x", " x.cpu()")


def test_a_statement_moves_past_one_that_libcst_rejects():
    p = Program(f"a\n{REJECTED}\nm\n")
    assert p.edited(MoveStatement(p("m"), p("a"))) == f"m\na\n{REJECTED}\n"


def test_a_moved_string_keeps_its_form_feed():
    p = Program("a\nm('''\n\fs''')\n")
    assert p.edited(MoveStatement(p("m(..."), p("a"))) == "m('''\n\fs''')\na\n"


def test_a_form_feed_does_not_undo_new_indentation():
    p = Program("if c:\n  a\n  b\n\fm\n")
    edits = MoveStatement(p("b"), p("a")), MoveStatement(p("m"), p("b"))
    assert p.edited(*edits) == "if c:\n  b\n  a\n  m\n"


def test_a_statement_that_libcst_rejects_is_named():
    p = Program(f"a\nb\n{REJECTED}\n")
    with pytest.raises(RewriteError, match="libcst cannot read the code at line 3"):
        p.patches(Insert(p(REJECTED), "new"))


def test_a_target_too_deep_for_libcst_is_refused():
    p = Program("y = x" + " + a" * 600)
    with deep_recursion(), pytest.raises(RewriteError, match="nested too deeply"):
        p.patches(AppendCall(p("x"), "cpu"))


LONG = "f(  # why\n" + "  1,\n" * 500 + ")"


@pytest.mark.parametrize(
    "text",
    {
        "statements around": "a = 1\n" * 500 + "y = x\n" + "b = 2\n" * 500,
        "its own body": "while x:\n" + "  a = 1\n" * 500,
        "neighbours in a list": f"y = [{LONG}, x, {LONG}]\n",
    }.items(),
    ids=lambda item: item[0],
)
def test_libcst_parses_little_of_a_long_file(text, monkeypatch):
    parsed, parse = [], cst.parse_module
    monkeypatch.setattr(cst, "parse_module", lambda source: parsed.append(source) or parse(source))
    p = Program(text[1])
    assert p.edited(AppendCall(p("x"), "cpu")) == text[1].replace(" x", " x.cpu()")
    assert 0 < sum(map(len, parsed)) < 100
