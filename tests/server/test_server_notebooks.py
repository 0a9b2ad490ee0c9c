import pytest
from editing import preferred
from lsprotocol import types

pytestmark = pytest.mark.asyncio(loop_scope="session")

CELLS = [
    ("markdown", "x.to(device)"),
    ("python", '!pip install torch\nimport torch\ndevice = torch.device("cuda")'),
    ("python", "net = torch.nn.Linear(2, 2).to(device)\nx = torch.zeros(3, 2)"),
    ("sql", "x = 1"),
    ("python", "def broken(:"),
    ("python", "# 😀\n%time x.to(device)\nnet(x)"),
]
RESUME = [
    (
        "python",
        "import torch\nnet = torch.nn.Linear(2, 2)\nopt = torch.optim.Adam(net.parameters())",
    ),
    ("python", 'opt.load_state_dict(torch.load("opt.pt", map_location="cpu"))'),
    ("python", "net.cuda()\nnet(torch.ones(2).cuda()).sum().backward()\nopt.step()"),
]


@pytest.mark.parametrize("saved", [True, False], ids=["file", "untitled"])
async def test_flow_runs_across_cells_and_the_fix_keeps_the_magic(editor, tmp_path, saved):
    uri = (tmp_path / "a b.ipynb").as_uri() if saved else "untitled:Untitled-1.ipynb"
    *others, last = editor.open_notebook(uri, CELLS)
    (found,) = await editor.diagnostics(last)
    assert editor.text_in(last, found.range) == "x.to(device)"
    assert [await editor.diagnostics(cell) for cell in others] == [[]] * 5
    assert "cell 3, line 2" in (await editor.hover(last, "x)")).contents.value
    assert await editor.hover(others[0], "x") is None
    editor.apply(*preferred(await editor.actions(last)))
    assert editor.texts[last] == "# 😀\n%time x = x.to(device)\nnet(x)"
    assert await editor.diagnostics(last) == []


async def test_cells_are_added_moved_removed_and_closed(editor, tmp_path):
    def splice(start, count, cells=(), **documents):
        array = types.NotebookCellArrayChange(start, count, list(cells))
        editor.change_notebook(
            structure=types.NotebookDocumentCellChangeStructure(array, **documents)
        )

    last = editor.open_notebook((tmp_path / "n.ipynb").as_uri(), CELLS)[-1]
    await editor.diagnostics(last, ["discarded-move"])
    cell, item = editor.cell("python", "x = torch.nn.ReLU()")
    splice(3, 0, [cell], did_open=[item])
    await editor.diagnostics(last, [])
    kept = types.NotebookCell(types.NotebookCellKind.Code, list(editor.texts)[2])
    splice(2, 2, [cell, kept])
    await editor.diagnostics(last, ["discarded-move"])
    splice(2, 1, did_close=[types.TextDocumentIdentifier(item.uri)])
    del editor.texts[item.uri]
    assert await editor.diagnostics(item.uri) == []
    editor.close_notebook()
    assert await editor.diagnostics(last) == []


@pytest.mark.parametrize("kind", ["quickfix", "source.fixAll", "notebook.source.fixAll.devfix"])
async def test_a_statement_moves_between_cells(editor, tmp_path, kind):
    cells = editor.open_notebook((tmp_path / "n.ipynb").as_uri(), RESUME)
    offered = [action for cell in cells for action in await editor.actions(cell, only=[kind])]
    editor.apply(offered[0])
    text = "\n".join(editor.texts[cell] for cell in cells)
    assert text.count("net.cuda()") == 1
    assert text.index("net.cuda()") < text.index("opt.load_state_dict")
