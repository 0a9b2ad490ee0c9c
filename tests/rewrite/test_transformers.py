"""Each transformer on a whole module, with a matcher for a target, as a libcst user runs it."""

import re
from pathlib import Path

import libcst as cst
import libcst.matchers as m
import pytest
from libcst.codemod import CodemodContext, CodemodTest

from devfix import codemod


def method(name):
    return m.Call(m.Attribute(attr=m.Name(name)))


class TestAssignResult(CodemodTest):
    TRANSFORM = codemod.AssignResultTransformer

    def test_every_match_is_assigned(self):
        self.assertCodemod(
            "x.to(d)  # why\nif c: x.to(e); f(x)",
            "x = x.to(d)  # why\nif c: x = x.to(e); f(x)",
            m.Expr(method("to")),
            "x",
        )

    def test_a_call_is_no_name(self):
        warnings = ["`f()` cannot be assigned to"]
        self.assertCodemod("x.to(d)", "x.to(d)", m.Expr(), "f()", expected_warnings=warnings)


class TestRegisterBuffer(CodemodTest):
    TRANSFORM = codemod.RegisterBufferTransformer

    def test_only_an_attribute_becomes_a_buffer(self):
        self.assertCodemod(
            "self.w = torch.eye(n)\nw = torch.eye(n)",
            'self.register_buffer("w", torch.eye(n), persistent=False)\nw = torch.eye(n)',
            m.Assign(value=method("eye")),
            expected_warnings=["the statement does not assign to one attribute"],
        )


class TestReplace(CodemodTest):
    TRANSFORM = codemod.ReplaceTransformer

    def test_brackets_come_only_where_they_are_needed(self):
        self.assertCodemod("f(x, x.y)", "f(a or b, (a or b).y)", m.Name("x"), "a or b")

    def test_names_that_are_not_read_stay(self):
        self.assertCodemod("x, y = a.x(x=x)", "x, y = a.x(x=z)", m.Name("x"), "z")


class TestReplaceMethod(CodemodTest):
    TRANSFORM = codemod.ReplaceMethodTransformer

    def test_matches_nest(self):
        self.assertCodemod("f(x.cuda()).cuda(0)", "f(x.to(d)).to(d)", method("cuda"), "to", "d")

    def test_a_dropped_comment_goes_above_the_statement(self):
        self.assertCodemod(
            "def f():\n    return x.cuda(  # why\n        0\n    )",
            "def f():\n    # why\n    return x",
            method("cuda"),
            None,
        )


class TestSetKeyword(CodemodTest):
    TRANSFORM = codemod.SetKeywordTransformer

    def test_it_is_added_or_replaced(self):
        self.assertCodemod(
            "torch.eye(n)\ntorch.eye(n, device='cpu')",
            "torch.eye(n, device=d)\ntorch.eye(n, device=d)",
            method("eye"),
            "device",
            "d",
        )


class TestAppendCall(CodemodTest):
    TRANSFORM = codemod.AppendCallTransformer

    def test_a_sum_is_bracketed_once(self):
        self.assertCodemod(
            "f(a + b, -(a + b))", "f((a + b).cpu(), -(a + b).cpu())", m.BinaryOperation(), "cpu"
        )

    def test_imports_and_patterns_hold_no_values(self):
        code = "import x.y\nfrom x.y import z\nmatch a:\n    case K(x=x.y) if {}: pass"
        self.assertCodemod(code.format("x"), code.format("x.cpu()"), m.Name("x"), "cpu")

    def test_a_part_of_a_string_is_no_value(self):
        self.assertCodemod("f('a' 'b', 'c')", "f('a' 'b', 'c'.upper())", m.SimpleString(), "upper")

    def test_an_f_string_that_prints_its_source_stays(self):
        self.assertCodemod('f"{x=} {x}"', 'f"{x=} {x.cpu()}"', m.Name("x"), "cpu")


class TestWrap(CodemodTest):
    TRANSFORM = codemod.WrapTransformer

    def test_it_does_not_run_into_a_keyword(self):
        self.assertCodemod("assert[a]in [b]", "assert(f([a]))in f([b])", m.List(), "f(__it__)")


class TestInsert(CodemodTest):
    TRANSFORM = codemod.InsertTransformer

    def test_a_body_leaves_the_line_of_its_header(self):
        self.assertCodemod(
            "for x in loader: step(x)",
            "for x in loader:\n    x = x.to(d)\n    step(x)",
            m.Expr(),
            "x = x.to(d)",
        )

    def test_every_match_is_followed(self):
        self.assertCodemod(
            "a = 1\nif c:\n    a = 2",
            "a = 1\nf(a)\nif c:\n    a = 2\n    f(a)",
            m.Assign(),
            "f(a)",
            True,
        )

    def test_a_matcher_may_name_the_whole_line(self):
        self.assertCodemod("a; b", "a; b\nnew", m.SimpleStatementLine(), "new", True)


class TestMoveStatement(CodemodTest):
    TRANSFORM = codemod.MoveStatementTransformer

    def test_it_takes_its_comments(self):
        self.assertCodemod(
            "o = Adam(p)\nif c:\n    # why\n    net.cuda()  # now",
            "# why\nnet.cuda()  # now\no = Adam(p)\nif c:\n    pass",
            m.Expr(method("cuda")),
            m.Assign(),
        )

    def test_with_two_places_to_go_it_stays(self):
        code = "a = 1\nb = 2\nnet.cuda()"
        warnings = ["a statement must have exactly one place to move to"]
        self.assertCodemod(code, code, m.Expr(), m.Assign(), expected_warnings=warnings)


@pytest.mark.parametrize(
    ("transformer", "arguments", "after"),
    [
        (codemod.RemoveTransformer, [], "a()\n"),
        (codemod.UnwrapTransformer, [], "a()\nb()\n"),
        (codemod.EncloseTransformer, ["gpu"], "a()\nif gpu:\n    if c:\n        b()\n"),
        (codemod.WithinTransformer, ["off()"], "a()\nwith off():\n    if c:\n        b()\n"),
    ],
)
def test_a_statement_is_removed_opened_or_put_in_a_block(transformer, arguments, after):
    module = cst.parse_module("a()\nif c:\n    b()\n")
    assert transformer(CodemodContext(), m.If(), *arguments).transform_module(module).code == after


def test_a_node_of_the_visited_tree_is_a_target():
    module = cst.parse_module("f(x, x)\n")
    second = m.findall(module, m.Name("x"))[1]
    transformer = codemod.AppendCallTransformer(CodemodContext(), second, "cpu")
    assert module.visit(transformer).code == "f(x, x.cpu())\n"


def test_the_example_in_the_manual_prints_what_it_says(capsys):
    manual = (Path(__file__).parents[2] / "docs/usage.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(import libcst.*?)```", manual, re.DOTALL)
    exec(example, {})
    assert example.endswith("# " + capsys.readouterr().out)
