import json
import subprocess

import nbformat
import pytest
from engine_samples import (
    EDITORS,
    SETUP,
    code_cell,
    jupyter,
    markdown_cell,
    notebook,
    sources,
)
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from devfix.data.edits import Insert, MoveStatement
from devfix.rewrite import apply, patches_for
from devfix.sources import SourceError, decode, encode
from devfix.sources.magics import mask, unmask
from devfix.sources.notebook import Notebook

OUTPUT = {"name": "stdout", "output_type": "stream", "text": ["x.to(device)\n", 'é "source": [']}


def with_move(move):
    return notebook(
        markdown_cell("# Größe 😀\nx.to(device)"),
        "!pip install torch\n%matplotlib inline",
        SETUP,
        code_cell(f"s = '<é😀/>'; {move}  # </é>\nprint(s)", outputs=[OUTPUT], execution_count=7),
        "print(model(x))",
    )


@pytest.mark.parametrize("save", EDITORS)
def test_only_the_edited_source_differs(save, project, devfix):
    path = project("a.ipynb", save(with_move("x.to(device)")))
    assert devfix("fix", "--no-verify").status == 0
    assert path.read_bytes() == save(with_move("x = x.to(device)"))
    nbformat.validate(json.loads(path.read_bytes()))
    assert devfix("check").status == 0


@pytest.mark.parametrize("save", EDITORS)
def test_the_diff_reads_as_code_and_git_applies_it(save, project, devfix):
    subprocess.run(["git", "init", "-q"], check=True)
    path = project("my work/a.ipynb", save(with_move("x.to(device)")))
    ran = devfix("diff", "--no-verify")
    assert "--- a/my work/a.ipynb:cell 4\n" in ran.out
    assert "\n+s = '<é😀/>'; x = x.to(device)  # </é>\n print(s)\n" in ran.out
    subprocess.run(["git", "apply"], input=ran.data, check=True)
    assert path.read_bytes() == save(with_move("x = x.to(device)"))


def test_a_finding_is_placed_within_its_cell(project, devfix):
    project("a.ipynb", jupyter(with_move("x.to(device)")))
    (found,) = devfix("check", "--output-format", "json").json
    assert [found[key] for key in ("cell", "line", "column", "end_column")] == [4, 1, 14, 26]
    assert devfix("check").out.startswith("a.ipynb:cell 4:1:14 error[discarded-move]")


@pytest.mark.parametrize(
    "cell",
    [
        "%time {}",
        "%%time\n{}",
        "# a title\n%%capture out\n{}",
        "if True:\n    %time {}  # slow",
        "!echo don't (\n{}",
        "!pip install a \\\n   b\n{}",
        "files = !ls\na, b = %env\n{}",
        "x?\ntorch.nn.*??\n?x\n{}",
        "for name in 'ab':\n    !echo $name\n{}",
        "import asyncio\nawait asyncio.sleep(0)\n{}",
        "n = (7\n  % 2\n  != 1)\ntext = '''\n!kept\n'''\n{}",
        "  {}\n  n = 1\n",
        "n = 1\r\n{}\r\n",
        ">>> n = 1\n>>> {}",
        ">>> if True:\n...     {}  # moved\n...\n>>> %time n = 1",
        "In [1]: for _ in 'a':\n   ...:     {}\n   ...: ",
        "pip install torch==2.13\n{}",
        "pip3 install torch\n{}",
        "{}\ncd /content/it's mine\nls -l",
    ],
)
def test_magics_stop_nothing_and_survive(cell, project, devfix):
    cells = [SETUP, cell.format("x.to(device)"), "print(model(x))"]
    path = project("a.ipynb", jupyter(notebook(*cells)))
    (found,) = devfix("fix", "--no-verify", "--output-format", "json").json
    assert sources(path.read_bytes())[1] == cell.format("x = x.to(device)")
    line = cells[1].splitlines()[found["line"] - 1]
    assert line[found["column"] - 1 : found["end_column"] - 1] == "x.to(device)"


@pytest.mark.parametrize(
    "cell",
    [
        "%%bash\nx.to(device)",
        "%%writefile a.py\nx.to(device)",
        "%%timeit\nx.to(device)",
        "%timeit x.to(device)",
        "pip install torch",
        code_cell("x.to(device)", metadata={"vscode": {"languageId": "ruby"}}),
    ],
)
def test_other_languages_and_benchmarks_are_left_alone(cell, project, devfix):
    project("a.ipynb", jupyter(notebook(SETUP, cell, "print(x)")))
    ran = devfix("check")
    assert (ran.status, ran.err) == (0, "No findings in 1 file.\n")


def test_a_notebook_in_another_language_is_left_alone(project, devfix):
    project("a.ipynb", jupyter(notebook(SETUP, "x.to(device)\nmodel(x)", "a <- (", language="R")))
    assert devfix("check")[::2] == (0, "No findings in 1 file.\n")


@pytest.mark.parametrize("broken", ["n = 1\ndef f(:", "n = 1\nn = '''", "n = 1\nn = 2 + \\"])
def test_a_cell_that_does_not_parse_is_named_and_stops_nothing(broken, project, devfix):
    path = project("a.ipynb", jupyter(notebook(SETUP, broken, "x.to(device)\nmodel(x)")))
    ran = devfix("fix", "--no-verify")
    assert ran.status == 0
    assert "a.ipynb:cell 2:2: cell passed over" in ran.err
    assert sources(path.read_bytes())[1:] == [broken, "x = x.to(device)\nmodel(x)"]


def test_a_statement_moves_between_cells(project, devfix):
    build = SETUP.replace(".to(device)", "") + "optimizer = torch.optim.Adam(model.parameters())"
    load = "optimizer.load_state_dict(torch.load('o.pt', map_location='cpu'))"
    step = "model(x.to(device)).sum().backward()\noptimizer.step()"
    path = project("a.ipynb", jupyter(notebook(build, load, f"model.to(device)\n{step}")))
    assert devfix("fix", "--no-verify").status == 0
    *before, last = sources(path.read_bytes())
    assert last == step
    assert "\n".join(before).index("model.to(device)") < "\n".join(before).index(load)
    nbformat.validate(json.loads(path.read_bytes()))


def edited(cells, edit):
    source = Notebook.of("/n.ipynb", cells)
    code = source.code()
    spans = {code.segment(node): code.span(node) for node in code.tree.body}
    patches = patches_for([edit(spans)], {code.path: code})
    return list(source.with_python(apply(code.text, patches)).texts.values())


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["a()", "b()"], ["b()\na()", ""]),
        (["a()\n# end", "# why\nb()\nc()"], ["# why\nb()\na()\n# end", "c()"]),
        (["%%time\na()", "c()\n%time b()"], ["%%time\n%time b()\na()", "c()"]),
    ],
)
def test_a_moved_statement_takes_its_own_comment_and_magic(cells, expected):
    assert edited(cells, lambda spans: MoveStatement(spans["b()"], spans["a()"])) == expected


def test_a_new_last_line_stays_in_its_cell():
    assert edited(["a()", "b()"], lambda s: Insert(s["a()"], "n()", after=True)) == [
        "a()\nn()",
        "b()",
    ]


@pytest.mark.parametrize(
    "use",
    [
        "%timeit model({})",
        "%timeit -n 10 -r3 -o out = model({})  # slow é",
        "for _ in range(2):\n    %timeit model({})",
        ">>> %timeit model({})",
        "%timeit model({}); torch.cuda.synchronize()",
        "%timeit torch.cuda.synchronize(); 'é'.upper(); y = model({}); y.sum()",
        "t = %timeit -o model({})",
        "y = %time model({})",
        "a, b = %time model({})  # a = b",
        "%prun model({})",
        "%%timeit\nmodel({})",
        "%%timeit -n 10\n# why\nwith torch.no_grad():\n    y = model({})\n    y.sum()\nf(y)",
    ],
)
def test_a_use_under_timeit_is_seen_and_fixed(use, project, devfix):
    path = project("a.ipynb", jupyter(notebook(SETUP, use.format("torch.ones(3)"))))
    (found,) = devfix("fix", "--no-verify", "--output-format", "json").json
    line = use.format("torch.ones(3)").splitlines()[found["line"] - 1]
    assert line[found["column"] - 1 : found["end_column"] - 1] == "torch.ones(3)"
    assert sources(path.read_bytes())[1] == use.format("torch.ones(3, device=device)")


@pytest.mark.parametrize(
    "cell",
    [
        "%timeit x.to(device); torch.cuda.synchronize()",
        "%timeit y = x.to(device); model(y)",
        "%%timeit\ny = x.to(device)\nmodel(y)",
        "%%timeit y = x.to(device)\nmodel(y)",
        "%%timeit\nfor y in [x.to(device)]:\n    model(y)",
        "%%timeit\nwith torch.no_grad():\n    model(\n        x.to(device))",
        "y = %time x.to(device)\nmodel(y)",
        "y = %time x + 1; x.to(device)\nmodel(y)",
    ],
)
def test_right_code_under_a_timer_gets_no_finding_and_no_note(cell, project, devfix):
    project("a.ipynb", jupyter(notebook(SETUP, "y = x", cell)))
    assert devfix("check")[::2] == (0, "No findings in 1 file.\n")


def test_a_long_run_of_comments_with_windows_line_ends(project, devfix):
    project("a.ipynb", jupyter(notebook(SETUP, "# note\r\n" * 200 + "x.to(device)\r\nmodel(x)")))
    assert devfix("check").out.startswith("a.ipynb:cell 2:201:1 error[discarded-move]")


def test_a_name_that_timeit_assigns_keeps_its_value(project, devfix):
    project("a.ipynb", jupyter(notebook(SETUP, "%timeit x = x.to(device)", "model(x)")))
    assert devfix("check").status == 1


def test_an_edit_that_a_line_magic_cannot_hold_is_refused():
    source = Notebook.of("/n.ipynb", ["%time f(x)"])
    with pytest.raises(SourceError, match="cell 1"):
        source.with_python(source.python.replace("f(x)", "f(\n  x)"))


def test_an_edit_that_takes_a_statement_out_of_a_timing_is_refused():
    source = Notebook.of("/n.ipynb", ["%time f(x); wait()"])
    with pytest.raises(SourceError, match="what a magic times"):
        source.with_python(source.python.replace("; wait()", "") + "wait()\n")


PIECES = [">>> ", "... ", "%timeit ", "%%timeit\n", "; ", "pip a"]
PIECES += ["%time ", "!ls", "a = ", "x?", "'''", '"', "(", ")", "\\", "\n", "\r\n", " ", "#", "f()"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_masking_keeps_the_lines_and_can_be_undone(cell):
    masked = mask(cell)
    assume(masked is not None)
    assert masked.count("\n") == cell.count("\n")
    assert unmask(masked) == cell


@settings(derandomize=True, deadline=None)
@given(st.text(min_size=1), st.text(), st.sampled_from(EDITORS))
def test_any_new_text_is_read_back_and_its_neighbours_are_untouched(old, new, save):
    data = save(notebook("first", old, "last"))
    source = decode("/n.ipynb", data)
    written = encode(data, source, source.with_texts({**source.texts, 2: new}))
    assert sources(written) == ["first", new, "last"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "invalid JSON at line 1"),
        (b'{"cells": [\n<<<<<<< HEAD', "invalid JSON at line 2"),
        (b"[]", "it needs `cells`"),
        (b'{"cells": [{"cell_type": "code", "source": [1]}]}', "it needs `cells`"),
        (b'{"worksheets": [], "nbformat": 3}', "format 3"),
        (b'{"cells": ["\xe9"]}', "not UTF-8"),
    ],
)
def test_a_broken_notebook_is_named(content, cause, project, devfix):
    project("a.ipynb", content)
    ran = devfix("fix")
    assert ran.status == 2
    assert "a.ipynb: " in ran.err
    assert cause in ran.err


def test_a_hundred_megabytes_of_output_are_kept(project, devfix):
    image = {"output_type": "display_data", "metadata": {}, "data": {"image/png": "BIG"}}
    data = jupyter(notebook(code_cell(SETUP, outputs=[image]), "x.to(device)\nmodel(x)"))
    data = data.replace(b"BIG", b"A" * 100_000_000)
    path = project("a.ipynb", data)
    assert devfix("fix", "--no-verify").status == 0
    same = path.read_bytes() == data.replace(b'"x.to(', b'"x = x.to(')
    path.unlink()
    assert same
