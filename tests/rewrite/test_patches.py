import subprocess
import sys

import pytest
from rewriting import PATH, Program

from devfix.data.code import Span
from devfix.data.edits import (
    AppendCall,
    AssignResult,
    Insert,
    MoveStatement,
    Patch,
    Replace,
    SetKeyword,
    Wrap,
)
from devfix.rewrite import RewriteError, apply, overlap, shift, unshift


def together(p, one, other):
    """The text with two separate fixes applied in one pass; None where they overlap."""
    a, b = p.patches(*one), p.patches(*other)
    assert overlap(a, b) == overlap(b, a)
    return None if overlap(a, b) else apply(p.code.text, a + b)


def test_fixes_that_insert_at_one_boundary_go_together():
    p = Program("if c:\n    a\nb\n")
    fixes = [Insert(p("b"), "outer")], [Insert(p("a"), "inner", after=True)]
    assert together(p, *fixes) == "if c:\n    a\n    inner\nouter\nb\n"


def test_new_lines_go_around_a_change_in_the_line():
    p = Program("x")
    inline = [AssignResult(p("x"), "y"), AppendCall(p("x"), "cpu")]
    assert together(p, inline, [Insert(p("x"), "a"), Insert(p("x"), "b", True)]) == (
        "a\ny = x.cpu()\nb"
    )


def test_an_edit_that_two_fixes_share_is_made_once():
    p = Program("f(a, b)\n")
    shared = Insert(p("f(a, b)"), "d = g()")
    fixes = [shared, AppendCall(p("a"), "to", "d")], [shared, AppendCall(p("b"), "to", "d")]
    assert together(p, *fixes) == "d = g()\nf(a.to(d), b.to(d))\n"


def test_a_shared_insert_is_made_once_beside_other_inserts():
    p = Program("for a, b in c:\n    f(a, b)\n")
    shared, one, other = (Insert(p("f(a, b)"), code) for code in ("d = g()", "a = 1", "b = 2"))
    assert together(p, [shared, one], [shared, other]) == (
        "for a, b in c:\n    d = g()\n    a = 1\n    b = 2\n    f(a, b)\n"
    )


def test_a_move_patches_the_moved_statement_and_not_those_that_it_passes():
    p = Program("a\nlong(1)\n")
    assert p.patches(MoveStatement(p("long(1)"), p("a"))) == [
        Patch(Span(PATH, 0, 0), "long(1)\n"),
        Patch(Span(PATH, 2, 10), ""),
    ]


def test_a_new_bracket_is_not_taken_for_an_old_one():
    p = Program("f(a)")
    patches = p.patches(AppendCall(p("a"), "cpu"), AppendCall(p("f(a)"), "cpu"))
    assert patches == [Patch(Span(PATH, 3, 3), ".cpu()"), Patch(Span(PATH, 4, 4), ".cpu()")]


def test_a_fix_inside_another_goes_with_it():
    p = Program("f(g(a), 1)")
    fixes = [SetKeyword(p("f(..."), "k", "v")], [AppendCall(p("a"), "cpu")]
    assert together(p, *fixes) == "f(g(a.cpu()), 1, k=v)"


@pytest.mark.parametrize(
    "fixes",
    {
        "same keyword": lambda p: (
            SetKeyword(p("f(..."), "k", "1"),
            SetKeyword(p("f(..."), "k", "2"),
        ),
        "same closer": lambda p: (Wrap(p("a + b"), "g(__it__)"), Wrap(p("b"), "h(__it__)")),
        "touching": lambda p: (Replace(p("a"), "z"), AppendCall(p("a"), "cpu")),
        "moved away": lambda p: (MoveStatement(p("m"), p("s")), AssignResult(p("m"), "y")),
        "moved twice": lambda p: (MoveStatement(p("m"), p("s")), MoveStatement(p("m"), p("if..."))),
        "emptied": lambda p: (MoveStatement(p("m"), p("s")), MoveStatement(p("n"), p("s"))),
    }.items(),
    ids=lambda item: item[0],
)
def test_overlapping(fixes):
    p = Program("s\nf(a + b)\nif c:\n    m\n\n    n\n")
    one, other = fixes[1](p)
    assert together(p, [one], [other]) is None


def test_patches_in_different_files_do_not_overlap():
    assert not overlap([Patch(Span("/a.py", 0, 3), "x")], [Patch(Span("/b.py", 0, 3), "y")])


def test_overlapping_patches_are_not_applied():
    with pytest.raises(RewriteError):
        apply("abcd", [Patch(Span(PATH, 0, 3), "x"), Patch(Span(PATH, 2, 4), "y")])


def test_offsets_follow_their_characters():
    patches = [Patch(Span(PATH, 1, 1), "++"), Patch(Span(PATH, 2, 5), "-")]
    assert apply("abcdef", patches) == "a++b-f"
    assert [shift(offset, patches) for offset in range(7)] == [0, 3, 4, 4, 4, 5, 6]
    assert [unshift(offset, patches) for offset in range(7)] == [0, 1, 1, 1, 2, 5, 6]


def test_libcst_waits_until_an_edit_is_made():
    probe = "import sys, devfix.rewrite; print('libcst' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == "False"
