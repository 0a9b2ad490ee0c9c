"""An editor shows the grades of `check --possible`, with possible findings as hints."""

import pytest
from lsprotocol import types
from program_samples import PROJECTS

from devfix import check_paths

pytestmark = pytest.mark.asyncio(loop_scope="session")

GUESSED = "import torch\n\n\ndef rows(wanted, n):\n    return torch.eye(n)[wanted]\n"
GRADES = {
    types.DiagnosticSeverity.Error: "error",
    types.DiagnosticSeverity.Warning: "warning",
    types.DiagnosticSeverity.Hint: "possible",
}
SEVERAL_FILES = [sample for sample in PROJECTS if len(sample.files) > 1]


async def test_a_possible_finding_is_a_hint_that_fixing_all_leaves_alone(editor, tmp_path):
    uri = editor.open(tmp_path / "rows.py", GUESSED)
    (found,) = await editor.diagnostics(uri)
    assert (found.code, found.severity) == ("cpu-table-cuda-index", types.DiagnosticSeverity.Hint)
    offered = await editor.actions(uri, found.range)
    assert any("unsafe" in action.title for action in offered)
    assert not any(action.is_preferred for action in offered)
    assert await editor.actions(uri, only=[types.CodeActionKind.SourceFixAll]) == []


@pytest.mark.parametrize("sample", SEVERAL_FILES, ids=lambda sample: sample.name)
async def test_an_open_file_has_the_grades_that_it_has_in_its_project(sample, editor, tmp_path):
    whole = check_paths(sample.write(tmp_path), possible=True).findings
    # The last file is the one about which the others hold evidence.
    path = tmp_path / list(sample.files)[-1]
    shown = await editor.diagnostics(editor.open(path))
    assert [(it.range.start.line + 1, it.code, GRADES[it.severity]) for it in shown] == [
        (it.location.line, it.rule, it.severity) for it in whole if it.location.path == str(path)
    ]


async def test_a_limit_of_the_analysis_is_a_hint_at_the_call_that_was_not_followed(
    editor, tmp_path
):
    links = "".join(f"def f{n}(a):\n    return f{n + 1}(a)\n" for n in range(40))
    text = f"import torch\n{links}def f40(a):\n    return a.cuda()\nf0(torch.ones(3))\n"
    (shown,) = await editor.diagnostics(editor.open(tmp_path / "deep.py", text))
    assert (shown.severity, shown.code) == (types.DiagnosticSeverity.Hint, None)
    assert "was not followed" in shown.message
    assert text.splitlines()[shown.range.start.line].startswith("    return f")
