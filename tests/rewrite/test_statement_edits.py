import pytest
from rewriting import Program, shapes

from devfix.data.edits import Insert, MoveStatement, ReplaceMethod
from devfix.rewrite import RewriteError


@shapes(
    plain=("a\nx\nb\n", "a\nnew\nx\nb\n", "a\nx\nnew\nb\n"),
    comments=("a\n# up\nx  # on\n", "a\nnew\n# up\nx  # on\n", "a\n# up\nx  # on\nnew\n"),
    file_header=("# licence\nx\n", "# licence\nnew\nx\n", "# licence\nx\nnew\n"),
    below_the_header=("# f\n\n# up\nx\n", "# f\n\nnew\n# up\nx\n", "# f\n\n# up\nx\nnew\n"),
    cell_marker=("a\n# %%\nx\n", "a\n# %%\nnew\nx\n", "a\n# %%\nx\nnew\n"),
    string_above=("'''\n# a'''\nx\n", "'''\n# a'''\nnew\nx\n", "'''\n# a'''\nx\nnew\n"),
    no_final_newline=("a\r\nx", "a\r\nnew\r\nx", "a\r\nx\r\nnew"),
    tabs=("if c:\n\tx\n", "if c:\n\tnew\n\tx\n", "if c:\n\tx\n\tnew\n"),
    form_feed=("if c:\n\f  x\n", "if c:\n  new\n\f  x\n", "if c:\n\f  x\n  new\n"),
    semicolons=("a; x; b\n", "a\nnew\nx; b\n", "a; x\nnew\nb\n"),
    last_semicolon=("x;  # c\n", "new\nx;  # c\n", "x;  # c\nnew\n"),
    one_line_if=("if c: x\n", "if c:\n    new\n    x\n", "if c:\n    x\n    new\n"),
    one_line_else=(
        "if c:\n  a\nelse: b; x\n",
        "if c:\n  a\nelse:\n  b\n  new\n  x\n",
        "if c:\n  a\nelse:\n  b; x\n  new\n",
    ),
    one_line_elif=(
        "if c:\n\ta\nelif d: x\n",
        "if c:\n\ta\nelif d:\n\tnew\n\tx\n",
        "if c:\n\ta\nelif d:\n\tx\n\tnew\n",
    ),
    continued_header=("if c: \\\n  x\n", "if c:\n    new\n    x\n", "if c:\n    x\n    new\n"),
    one_line_case=(
        "match a:\n    case 1: x\n",
        "match a:\n    case 1:\n        new\n        x\n",
        "match a:\n    case 1:\n        x\n        new\n",
    ),
    handler=(
        "try: a\nexcept E:\n x\n",
        "try: a\nexcept E:\n new\n x\n",
        "try: a\nexcept E:\n x\n new\n",
    ),
)
def test_insert(shape):
    p = Program(shape[0])
    assert p.edited(Insert(p("x"), "new")) == shape[1]
    assert p.edited(Insert(p("x"), "new", after=True)) == shape[2]


def test_inserted_blocks_take_the_indentation_and_line_ends_of_the_file():
    p = Program("def f():\r\n\tx\r\n")
    assert p.edited(Insert(p("x"), "# why\nif a:\n    b\n", after=True), comments_added=1) == (
        "def f():\r\n\tx\r\n\t# why\r\n\tif a:\r\n\t\tb\r\n"
    )


def test_inserts_at_one_anchor_keep_their_order():
    p = Program("if c: x")
    edits = [Insert(p("x"), name, after) for after in (True, False) for name in "ba"]
    assert p.edited(*edits) == "if c:\n    b\n    a\n    x\n    b\n    a"


def test_an_insert_goes_around_decorators_and_bodies():
    p = Program("a\n@ d\ndef f():\n    b\n")
    edits = (
        Insert(p("def..."), "one"),
        Insert(p("def..."), "three", True),
        Insert(p("b"), "two", True),
    )
    assert p.edited(*edits) == "a\none\n@ d\ndef f():\n    b\n    two\nthree\n"


@shapes(
    plain=("for b in c:\n    x\n", "for b in c:\n    new\n    x\n"),
    comments=("for b in c:  # h\n  # on x\n  x\n", "for b in c:  # h\n  new\n  # on x\n  x\n"),
    on_the_header=("for b in c: x; y  # c\n", "for b in c:\n    new\n    x; y  # c\n"),
    header_of_lines=("for b in (\n  c\n):x", "for b in (\n  c\n):\n    new\n    x"),
    with_else=("for b in c: x\nelse: y\n", "for b in c:\n    new\n    x\nelse: y\n"),
    tabs_elsewhere=("if a:\n\ty\nfor b in c: x\n", "if a:\n\ty\nfor b in c:\n\tnew\n\tx\n"),
    compound=("for b in c:\n  @d\n  def f(): x\n", "for b in c:\n  new\n  @d\n  def f(): x\n"),
)
def test_the_first_statement_of_a_loop(shape):
    p = Program(shape[0])
    assert p.edited(Insert(p.code.span(p.code.tree.body[-1].body[0]), "new")) == shape[1]


def test_new_lines_end_as_their_neighbour_does():
    p = Program("if c:\r\n  x\n")
    assert p.edited(Insert(p("x"), "new")) == "if c:\r\n  new\n  x\n"


def test_future_imports_stay_first():
    p = Program("'doc'\nfrom __future__ import annotations\nx\n")
    assert p.edited(Insert(p("'doc'"), "new")) == p.code.text.replace("x\n", "new\nx\n")


def test_a_docstring_stays_first():
    p = Program("def f():\n    'doc'\n")
    assert p.edited(Insert(p("'doc'"), "new")) == "def f():\n    'doc'\n    new\n"


@shapes(
    plain=("a\nb\nm(1)\nc\n", "m(1)\na\nb\nc\n"),
    comments=("z\n# on a\na\n# on m\nm(1)  # too\n", "z\n# on m\nm(1)  # too\n# on a\na\n"),
    no_final_newline=("a\r\nm(1)", "m(1)\r\na"),
    into_a_block=("if c:\n\ta\nm(1,\n  2)\n", "if c:\n\tm(1,\n\t  2)\n\ta\n"),
    out_of_a_block=("a\nif c:\n  # m\n  m(1,\n    2)\n  b\n", "# m\nm(1,\n  2)\na\nif c:\n  b\n"),
    empties_its_block=("a\nif c:\n  m(1)\nb\n", "m(1)\na\nif c:\n  pass\nb\n"),
    string=("a\nif c:\n  m('''\n  s\n''')\n  b\n", "m('''\n  s\n''')\na\nif c:\n  b\n"),
    backslash=("a\nif c:\n  m(1) \\\n   .b\n  b\n", "m(1) \\\n   .b\na\nif c:\n  b\n"),
    one_line_if=("a\nif c: m(1)  # c\n", "m(1)\na\nif c: pass  # c\n"),
    first_of_a_line=("a\nm(1); b\n", "m(1)\na\nb\n"),
    last_of_a_line=("a\nb; m(1)\n", "m(1)\na\nb\n"),
    same_line=("a; m(1)\n", "m(1)\na\n"),
    to_a_one_line_if=("if c: a\nm(1)\n", "if c:\n    m(1)\n    a\n"),
    blank_after=("a\nif c:\n  m(1)\n\n  b\n", "m(1)\na\nif c:\n\n  b\n"),
)
def test_move(shape):
    p = Program(shape[0])
    target = max(p("m(..."), p("m(1) \\\n   .b") if "\\" in shape[0] else p("m(..."))
    assert p.edited(MoveStatement(target, p("a"))) == shape[1]


def test_a_compound_statement_moves_with_its_body_and_its_edits():
    p = Program("def f():\n  try:\n    a\n  finally: b\n  if c:\n    m.cuda()  # go\n")
    edits = MoveStatement(p("if c..."), p("a")), ReplaceMethod(p("m.cuda()"), "to", "d")
    assert p.edited(*edits) == (
        "def f():\n  try:\n    if c:\n      m.to(d)  # go\n    a\n  finally: b\n"
    )


def test_two_moves_leave_one_pass():
    p = Program("a\nif c:\n  m\n  n\n")
    edits = MoveStatement(p("m"), p("a")), MoveStatement(p("n"), p("a"))
    assert p.edited(*edits) == "m\nn\na\nif c:\n  pass\n"


def test_a_statement_moves_in_front_of_its_own_block():
    p = Program("if c:\n  m\n")
    assert p.edited(MoveStatement(p("m"), p("if..."))) == "m\nif c:\n  pass\n"


@shapes(
    before_elif=lambda p: Insert(p("elif..."), "new"),
    move_elif=lambda p: MoveStatement(p("elif..."), p("a")),
    move_down=lambda p: MoveStatement(p("a"), p("b")),
    bad_code=lambda p: Insert(p("a"), "if"),
)
def test_refused(shape):
    p = Program("if c:\n  a\nelif d:\n  b\n")
    with pytest.raises(RewriteError):
        p.patches(shape(p))
