import asyncio
import shutil
from pathlib import Path
from urllib.parse import unquote, urlparse

import psutil
import pytest
from editing import DROPPED, REPAIRED, editor_for, preferred, until
from lsprotocol import types
from sampling import SAMPLED_RULES

from devfix.cli import main

pytestmark = pytest.mark.asyncio(loop_scope="session")

CATALOGUE = [
    Path(__file__).parents[2] / "codemods" / it / "before.py" for it in sorted(SAMPLED_RULES)
]
FIX_ALL = "source.fixAll.devfix"


def fixes(actions):
    return [a for a in actions if a.kind == "quickfix" and a.edit and "Ignore" not in a.title]


async def run_command(editor, action):
    params = types.ExecuteCommandParams(action.command.command, action.command.arguments)
    return await editor.client.workspace_execute_command_async(params)


async def test_the_actions_of_a_finding(editor, tmp_path):
    uri = editor.open(tmp_path / "train.py", DROPPED)
    (found,) = await editor.diagnostics(uri)
    fix, verify, ignore, everything = await editor.actions(uri, found.range)
    assert preferred([fix, verify, ignore, everything]) == [fix]
    assert list(fix.diagnostics) == [found]
    assert verify.title.startswith("Verify this fix") and verify.edit is None
    assert everything.kind == FIX_ALL
    assert not any("verif" in action.title.lower() for action in (fix, ignore, everything))
    (change,) = fix.edit.document_changes
    assert change.text_document.version == editor.versions[uri]
    (edit,) = change.edits
    assert edit.range.start == edit.range.end and len(edit.new_text) == len("x = ")


async def test_only_the_kinds_and_the_lines_that_were_asked_for(editor, tmp_path):
    uri = editor.open(tmp_path / "train.py", DROPPED)

    async def kinds(**request):
        return {action.kind for action in await editor.actions(uri, **request)}

    assert await kinds(only=["quickfix"]) == {"quickfix"}
    for only in ("source", "source.fixAll", FIX_ALL):
        assert await kinds(only=[only]) == {FIX_ALL}
    assert await kinds(only=["source.fixAll.ruff", "refactor", "source.fix"]) == set()
    assert await kinds(where=editor.range_of(uri, "import")) == {FIX_ALL}
    assert await kinds(trigger=types.CodeActionTriggerKind.Automatic) == {"quickfix"}


async def test_ignore_on_this_line(editor, tmp_path):
    uri = editor.open(tmp_path / "train.py", DROPPED)
    editor.apply(*[a for a in await editor.actions(uri) if a.title.startswith("Ignore")])
    assert "x.to(device)  # devfix: ignore[discarded-move]\n" in editor.texts[uri]
    assert await editor.diagnostics(uri) == []
    assert await editor.actions(uri) == []


async def test_an_unsafe_fix_is_labelled_and_left_out_of_fix_all(editor, tmp_path):
    text = """\
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = [torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)]

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x

print(Net().cuda()(torch.zeros(3, 2).cuda()))
"""
    uri = editor.open(tmp_path / "train.py", text)
    actions = await editor.actions(uri)
    (fix,) = fixes(actions)
    assert fix.title.endswith("(unsafe)") and not fix.is_preferred
    assert FIX_ALL not in [action.kind for action in actions]


@pytest.mark.parametrize("example", CATALOGUE, ids=lambda path: path.parent.name)
async def test_the_editor_and_the_command_line_write_the_same(
    editor, tmp_path_factory, tmp_path, example
):
    def copy(folder):
        sources = [path for path in example.parent.glob("*.py") if path.name != "after.py"]
        return [Path(shutil.copy(path, folder)) for path in sorted(sources)]

    def from_the_command_line(*flags):
        folder = tmp_path_factory.mktemp("cli")
        paths = copy(folder)
        main(["fix", "--no-verify", *flags, str(folder)])
        return [path.read_bytes().decode() for path in paths]

    paths = copy(tmp_path)
    uris = [editor.open(path) for path in paths]
    for _ in range(20):
        offered = [
            fix for uri in uris for fix in fixes(await editor.actions(uri, only=["quickfix"]))
        ]
        if not offered:
            break
        editor.apply(offered[0])
    assert [editor.texts[uri] for uri in uris] == from_the_command_line("--unsafe-fixes")
    assert editor.texts[uris[0]] == example.with_name("after.py").read_bytes().decode()

    uris = [editor.open(path) for path in paths]
    for uri in uris:
        for action in await editor.actions(uri, only=[FIX_ALL]):
            editor.apply(action)
    assert [editor.texts[uri] for uri in uris] == from_the_command_line()


async def test_the_catalogue_is_there():
    assert len(CATALOGUE) > 20


async def test_only_the_verify_action_starts_torch(editor, tmp_path):
    server = psutil.Process(editor.pid)
    uri = editor.open(tmp_path / "train.py", DROPPED)
    await editor.hover(uri, "x.to")
    (verify,) = [action for action in await editor.actions(uri) if action.command]
    assert server.children() == []

    running = asyncio.ensure_future(run_command(editor, verify))
    assert await editor.hover(uri, "x.to")
    assert not running.done()  # the server goes on answering
    proof = await running
    assert proof["status"] == "verified" and "x = x.to(device)" in proof["after"]
    (opened,) = await until(lambda: editor.client.shown_documents)
    assert proof["after"].rstrip() in Path(unquote(urlparse(opened.uri).path)).read_text()
    (message,) = editor.client.messages
    assert message.message.startswith(f"Verified on {proof['cuda']} CUDA")
    assert proof["before"].rstrip() in editor.client.log_messages[-1].message
    assert any(reports[-1].kind == "end" for reports in editor.client.progress_reports.values())
    assert editor.texts[uri] == DROPPED and server.children()
    if hasattr(server, "memory_maps"):
        assert not any("libtorch" in mapped.path for mapped in server.memory_maps())
    editor.client.messages.clear()


async def test_a_fix_that_is_gone_is_not_verified(editor, tmp_path):
    uri = editor.open(tmp_path / "train.py", DROPPED)
    (verify,) = [action for action in await editor.actions(uri) if action.command]
    editor.type(uri, DROPPED, REPAIRED)
    assert (await run_command(editor, verify))["status"] == "unverified"
    assert "has changed" in editor.client.messages.pop().message


async def test_a_message_names_the_editors_setting(tmp_path):
    options = {"pythonSetting": "devfix.python"}
    arguments = ["--python", str(tmp_path / "missing")]
    async with editor_for(types.ClientCapabilities(), tmp_path, arguments, options) as editor:
        uri = editor.open(tmp_path / "train.py", DROPPED)
        (verify,) = [action for action in await editor.actions(uri) if action.command]
        await run_command(editor, verify)
        assert editor.client.messages.pop().message.endswith("check devfix.python.")


MODEL = """\
import torch

class Shift(torch.nn.Module):
    def forward(self, x):
        return x + torch.ones(2)
"""
CALLER = """\
import torch
from model import Shift

net = Shift().cuda()
print(net(torch.zeros(2, device="cuda")))
"""


async def test_a_cause_in_a_closed_file_shows_at_the_call_and_is_fixed_from_there(editor, tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    uri = editor.open(tmp_path / "train.py", CALLER)
    (found,) = await editor.diagnostics(uri, ["factory-on-cpu"])
    assert found.message.startswith("model.py:5: ")
    assert editor.text_in(uri, found.range).startswith("net(")
    assert found.related_information[0].location.uri == (tmp_path / "model.py").as_uri()
    (fix,) = preferred(await editor.actions(uri))
    editor.apply(fix)
    assert "torch.ones(2, device=x.device)" in editor.texts[(tmp_path / "model.py").as_uri()]
    await editor.diagnostics(uri, [])


DATASET = """\
import torch

class Points(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return torch.ones(2).cuda()
"""
LOOP = """\
import torch
from points import Points

device = torch.device("cuda")
net = torch.nn.Linear(2, 2).to(device)
for x in torch.utils.data.DataLoader(Points(), num_workers=2):
    print(net(x))
"""


async def test_a_fix_reaches_into_a_closed_file_as_it_is_on_disk_now(editor, tmp_path):
    loop = tmp_path / "loop.py"
    loop.write_text(LOOP)
    (tmp_path / "points.py").write_text(DATASET)
    uri = editor.open(tmp_path / "points.py")
    await editor.diagnostics(uri, ["cuda-in-dataloader"])
    loop.write_text("# 😀 changed behind the editor's back\n" + LOOP)
    assert await editor.actions(uri, only=[FIX_ALL]) == []  # saving one file changes no other
    editor.apply(*fixes(await editor.actions(uri)))
    assert main(["fix", "--no-verify", "--unsafe-fixes", str(tmp_path)]) == 0
    assert editor.texts == {path.as_uri(): path.read_text() for path in tmp_path.glob("*.py")}
