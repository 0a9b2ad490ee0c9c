import sys

import pytest
from rewriting import Program, shapes

from devfix.data.edits import (
    AppendCall,
    AssignResult,
    RegisterBuffer,
    Replace,
    ReplaceMethod,
    SetKeyword,
    Wrap,
)
from devfix.rewrite import RewriteError


@shapes(
    plain=("x.to(d)\n", "x = x.to(d)\n"),
    brackets=("(x.to(d))  # why\n", "x = (x.to(d))  # why\n"),
    semicolons=("a; x.to(d); b", "a; x = x.to(d); b"),
    one_line_if=("if c:x.to(d)\r\n", "if c:x = x.to(d)\r\n"),
    non_ascii=("s = '😀漢'; x.to(d)\n", "s = '😀漢'; x = x.to(d)\n"),
    form_feed=("a\n\f\nif c:\n\tx.to(d)\n", "a\n\f\nif c:\n\tx = x.to(d)\n"),
)
def test_assign_result(shape):
    p = Program(shape[0])
    assert p.edited(AssignResult(p("x.to(d)"), "x")) == shape[1]


@shapes(
    plain=("f(n)", "f(n, device=d)"),
    no_arguments=("f()", "f(device=d)"),
    replaced=("f(n, device = 'cpu', k=1)", "f(n, device = d, k=1)"),
    replaced_in_brackets=("f(device=(  # c\n a))", "f(device=(  # c\n d))"),
    trailing_comma=("f(n,)", "f(n, device=d,)"),
    bracketed_argument=("f((n))", "f((n), device=d)"),
    spaces=("f ( n )", "f ( n, device=d )"),
    star=("f(*size)", "f(*size, device=d)"),
    star_after_keyword=("f(k=1, *size)", "f(k=1, *size, device=d)"),
    kwargs=("f(n, **kw)", "f(n, device=d, **kw)"),
    only_kwargs=("f(**kw)", "f(device=d, **kw)"),
    stacked_kwargs=("f(\n  n,  # c\n  **kw,\n)", "f(\n  n,  # c\n  device=d,\n  **kw,\n)"),
    generator=("f(i for i in n)", "f((i for i in n), device=d)"),
    bracketed_generator=("f((i for i in n))", "f((i for i in n), device=d)"),
    stacked=("f(\n    n,  # c\n)", "f(\n    n,  # c\n    device=d,\n)"),
    stacked_no_comma=("f(\n  a,\n  b  # c\n)", "f(\n  a,\n  b,  # c\n  device=d\n)"),
    one_inner_line=("f(\n    a, b  # c\n)", "f(\n    a, b, device=d  # c\n)"),
    hanging=("f(a,\n  b)", "f(a,\n  b,\n  device=d)"),
    only_a_comment=("f(  # c\n)", "f(  # c\ndevice=d)"),
    crlf=("if c:\r\n\tf(\r\n\t\tn,\r\n\t)", "if c:\r\n\tf(\r\n\t\tn,\r\n\t\tdevice=d,\r\n\t)"),
    cr=("f(\r  n,\r)", "f(\r  n,\r  device=d,\r)"),
    mixed_line_ends=("f(\r\n a,\n b,\r\n)", "f(\r\n a,\n b,\r\n device=d,\r\n)"),
    backslash=("y = \\\n  f(n \\\n )", "y = \\\n  f(n, device=d \\\n )"),
    string_with_bracket=("f(')#')", "f(')#', device=d)"),
    f_string=("print(f'{a} {f(n):>{w}} {b}')", "print(f'{a} {f(n, device=d):>{w}} {b}')"),
    decorator=("@f(n)\ndef g(): pass", "@f(n, device=d)\ndef g(): pass"),
    default=("def g(a=f(n)): pass", "def g(a=f(n, device=d)): pass"),
)
def test_set_keyword(shape):
    p = Program(shape[0])
    target = p("f (..." if "f (" in shape[0] else "f(...")
    assert p.edited(SetKeyword(target, "device", "d")) == shape[1]


@shapes(
    name=("y = x", "x", "y = x.cpu()"),
    operand=("y = -x ** 2", "x", "y = -x.cpu() ** 2"),
    sum=("y = a + b", "a + b", "y = (a + b).cpu()"),
    own_brackets=("y = (a + b) * c", "a + b", "y = (a + b).cpu() * c"),
    brackets_of_a_call=("f(a + b)", "a + b", "f((a + b).cpu())"),
    lines=("y = (\n a\n + b  # c\n)", "a\n + b", "y = (\n a\n + b  # c\n).cpu()"),
    bracket_in_comment=("f(k, # (\n a + b)", "a + b", "f(k, # (\n (a + b).cpu())"),
    conditional=("y = a if c else b", "a if c else b", "y = (a if c else b).cpu()"),
    negation=("y = -a", "-a", "y = (-a).cpu()"),
    bare_tuple=("y = a, b", "a, b", "y = (a, b).cpu()"),
    tuple=("y = (a, b)", "(a, b)", "y = (a, b).cpu()"),
    tuple_of_brackets=("y = (a), (b)", "(a), (b)", "y = ((a), (b)).cpu()"),
    integer=("y = 1", "1", "y = (1).cpu()"),
    wait=("y = await a", "await a", "y = (await a).cpu()"),
    walrus=("if (a := b): pass", "a := b", "if (a := b).cpu(): pass"),
    generator=("f(i for i in n)", "(i for i in n)", "f((i for i in n).cpu())"),
    backslash=("y = a + \\\n b", "a + \\\n b", "y = (a + \\\n b).cpu()"),
    elif_test=("if a: pass\nelif x: pass", "x", "if a: pass\nelif x.cpu(): pass"),
)
def test_append_call(shape):
    p = Program(shape[0])
    assert p.edited(AppendCall(p(shape[1]), "cpu")) == shape[2]


@shapes(
    plain=("x.cuda()", "to", "x.to(d)"),
    arguments=("x.cuda(0, non_blocking=True)", "to", "x.to(d)"),
    stacked=("x.cuda(  # a\n    0,  # b\n)", "to", "x.to(  # a\n    d,  # b\n)"),
    comment_between=("x.cuda(0,  # a\n  1)", "to", "# a\nx.to(d)"),
    chain=("(x  # a\n  .cuda())", "to", "(x  # a\n  .to(d))"),
    removed=("y = x.cuda(0).sum()", None, "y = x.sum()"),
    removed_from_chain=("if c: y = (x  # a\n  .cuda())", None, "# a\nif c: y = (x)"),
    removed_before_word=("y = x.cuda()if c else b", None, "y = (x)if c else b"),
    generator=("x.cuda(i for i in n)", "to", "x.to(d)"),
)
def test_replace_method(shape):
    p = Program(shape[0])
    target = p("x.cuda(0)" if "sum" in shape[0] else "x.cuda()" if "()if" in shape[0] else "x...")
    if target == p("x"):
        target = p("x  # a\n  .cuda()") if "(x" in shape[0] else p(shape[0])
    assert p.edited(ReplaceMethod(target, shape[1], "d")) == shape[2]


def test_removing_a_method_keeps_the_brackets_of_its_receiver():
    p = Program("y = (a + b).cuda() * 2")
    assert p.edited(ReplaceMethod(p("(a + b).cuda()"), None)) == "y = (a + b) * 2"


@shapes(
    call=("y = x", "x", "f(__it__)", "y = f(x)"),
    bare_tuple=("y = a, b", "a, b", "f(__it__)", "y = f((a, b))"),
    generator=("g(i for i in n)", "(i for i in n)", "f(__it__)", "g(f((i for i in n)))"),
    loose_template=("y = x.sum()", "x", "__it__ or z", "y = (x or z).sum()"),
    already_bracketed=("y = (x).sum()", "x", "__it__ or z", "y = (x or z).sum()"),
    iterable=(
        "y = a if c else b",
        "a if...",
        "[t for t in __it__]",
        "y = [t for t in (a if c else b)]",
    ),
    after_keyword=("def g():\n return[x]", "[x]", "f(__it__)", "def g():\n return(f([x]))"),
    right_operand=("y = a - x", "x", "__it__ - 1", "y = a - (x - 1)"),
    brace_in_f_string=('f"{x}"', "x", "{1: __it__}", 'f"{({1: x})}"'),
    quotes=('f"{x}"', "x", '__it__.to("cpu")', "f\"{x.to('cpu')}\""),
)
def test_wrap(shape):
    p = Program(shape[0])
    assert p.edited(Wrap(p(shape[1]), shape[2])) == shape[3]


@shapes(
    plain=("y = x.to('cuda')", "'cuda'", "device", "y = x.to(device)"),
    loose=("y = x.sum()", "x", "a if c else b", "y = (a if c else b).sum()"),
    loose_argument=("f(x)", "x", "a if c else b", "f(a if c else b)"),
    tuple_argument=("f(x)", "x", "a, b", "f((a, b))"),
    called=(
        "if t.is_available: pass",
        "t.is_available",
        "t.is_available()",
        "if t.is_available(): pass",
    ),
    comment=("if c:\n  y = g(a,  # c\n    b)", "g(...", "z", "if c:\n  # c\n  y = z"),
    generator=("f(i for i in n)", "(i for i in n)", "z", "f(z)"),
    copied_lines=("if c:\n  y = x\n", "x", "g(a,\n    b)", "if c:\n  y = g(a,\n    b)\n"),
    lines=("y = x\r\n", "x", "a\n+ b", "y = (a\r\n+ b)\r\n"),
    after_keyword=("y = a if c else'gpu'", "'gpu'", "d", "y = a if c else(d)"),
)
def test_replace(shape):
    p = Program(shape[0])
    assert p.edited(Replace(p(shape[1]), shape[2])) == shape[3]


@shapes(
    plain=("self.w = f(1)  # c", 'self.register_buffer("w", f(1), persistent=False)  # c'),
    annotated=("self.w: T = v", 'self.register_buffer("w", v, persistent=False)'),
    tight=("a;self.w=v;b", 'a;self.register_buffer("w", v, persistent=False);b'),
    backslash=("self.w = \\\n  v", 'self.register_buffer("w", v, persistent=False)'),
    brackets=(
        "self.w = (  # c\n v\n)",
        'self.register_buffer("w", (  # c\n v\n), persistent=False)',
    ),
    bare_tuple=("self.w = a, b", 'self.register_buffer("w", (a, b), persistent=False)'),
    private=(
        "class _Net:\n def f(self): self.__w = v",
        'class _Net:\n def f(self): self.register_buffer("_Net__w", v, persistent=False)',
    ),
)
def test_register_buffer(shape):
    p = Program(shape[0])
    start = p("self.w" if "self.w" in shape[0] else "self.__w")
    statement = [n for n in p.code.enclosing(start) if hasattr(n, "value")][0]  # noqa: RUF015
    assert p.edited(RegisterBuffer(p.code.span(statement))) == shape[1]


def test_a_call_takes_a_new_function_two_keywords_and_a_method():
    p = Program("y = torch.FloatTensor(\n    data,\n)\n")
    call = p("torch.FloatTensor(...")
    assert p.edited(
        AppendCall(call, "cpu"),
        Replace(p("torch.FloatTensor"), "torch.tensor"),
        SetKeyword(call, "dtype", "torch.float32"),
        SetKeyword(call, "device", "d"),
        AppendCall(p("data"), "copy"),
    ) == ("y = torch.tensor(\n    data.copy(),\n    dtype=torch.float32,\n    device=d,\n).cpu()\n")


def test_edits_that_start_and_end_together_nest():
    p = Program("a + b\n")
    edits = [
        Wrap(p("a"), "f(__it__)"),
        AssignResult(p("a + b"), "y"),
        AppendCall(p("a + b"), "cpu"),
        Wrap(p("b"), "g(__it__)"),
        Wrap(p("a + b"), "h(__it__)"),
    ]
    assert p.edited(*edits) == "y = h((f(a) + g(b)).cpu())\n"


def test_a_generator_and_its_call_are_both_edited():
    p = Program("f(i for i in n)")
    edits = SetKeyword(p("f(..."), "k", "v"), Wrap(p("(i for i in n)"), "list(__it__)")
    assert p.edited(*edits) == "f(list((i for i in n)), k=v)"


def test_an_edit_given_twice_counts_once():
    p = Program("y = x")
    assert p.edited(AppendCall(p("x"), "cpu"), AppendCall(p("x"), "cpu")) == "y = x.cpu()"


def test_patches_are_insertions_where_they_can_be():
    p = Program("f(\n a,\n b  # c\n)[i]")
    patches = p.patches(SetKeyword(p("f(\n a,\n b  # c\n)"), "k", "v"), AppendCall(p("i"), "cpu"))
    assert [patch.span.end - patch.span.start for patch in patches] == [0, 0, 0]


def test_a_generated_sum_is_not_parsed_again():
    terms = " + ".join(["a"] * 900)
    p = Program(f"y = f({terms})")
    assert p.edited(SetKeyword(p("f(..."), "k", "v")) == f"y = f({terms}, k=v)"


@shapes(
    not_a_node=("y = abc", lambda p: [AppendCall(p("abc")._replace(start=5), "cpu")]),
    not_a_call=("y = x", lambda p: [SetKeyword(p("x"), "k", "v")]),
    not_a_method=("f(x)", lambda p: [ReplaceMethod(p("f(x)"), "to")]),
    assigned=("x = 1", lambda p: [AppendCall(p("x"), "cpu")]),
    starred=("f(*x)", lambda p: [AppendCall(p("*x"), "cpu")]),
    bad_code=("y = x", lambda p: [Replace(p("x"), "a +")]),
    evaluated_twice=("y = x", lambda p: [Wrap(p("x"), "__it__ + __it__")]),
    two_targets=("self.a = b = v", lambda p: [RegisterBuffer(p("self.a = b = v"))]),
    not_an_expression=("y = x", lambda p: [AssignResult(p("y = x"), "z")]),
    self_printing_f_string=("f'{x=}'", lambda p: [AppendCall(p("x"), "cpu")]),
    keyword_of_a_removed_call=(
        "f().cuda()",
        lambda p: [ReplaceMethod(p("f().cuda()"), None), SetKeyword(p("f().cuda()"), "k", "v")],
    ),
    replaced_twice=("y = x", lambda p: [Replace(p("x"), "a"), Replace(p("x"), "b")]),
    inside_a_removal=("y = f(x, 1)", lambda p: [Replace(p("f(..."), "a"), Wrap(p("x"), "-__it__")]),
)
def test_refused(shape):
    p = Program(shape[0])
    with pytest.raises(RewriteError):
        p.patches(*shape[1](p))


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="f-strings may hold any quotes")
def test_quotes_that_an_f_string_cannot_hold_are_refused():
    p = Program('f"{x}"')
    with pytest.raises(RewriteError):
        p.patches(AppendCall(p("x"), "to", "a['k'], b[\"k\"]"))


def test_a_generator_is_replaced_in_a_call_that_is_wrapped():
    p = Program("f(i for i in n)")
    edits = AppendCall(p("f(..."), "cpu"), Replace(p("(i for i in n)"), "z")
    assert p.edited(*edits) == "f(z).cpu()"
