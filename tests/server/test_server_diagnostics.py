import pytest
from editing import DROPPED, REPAIRED, editor_for, preferred, until
from lsprotocol import types

pytestmark = pytest.mark.asyncio(loop_scope="session")

MAKER = "import torch\n\ndef make():\n    return torch.zeros(3).cuda()\n"
USER = "from maker import make\n\nif __name__ == '__main__':\n    print(make().numpy())\n"
SAVER = """\
import torch

net = torch.nn.Linear(2, 2).cuda()
torch.save(net.state_dict(), "net.pt")
"""
LOADER = 'import torch\n\nstate = torch.load("net.pt")\nprint(state)\n'


async def test_an_unsaved_buffer_gets_its_finding_with_the_trail(editor, tmp_path):
    (tmp_path / "train.py").write_text("print('what is on disk does not count')\n")
    uri = editor.open(tmp_path / "train.py", DROPPED)
    (found,) = await editor.diagnostics(uri)
    assert (found.code, found.source) == ("discarded-move", "devfix")
    assert found.severity == types.DiagnosticSeverity.Error
    assert editor.text_in(uri, found.range) == "x.to(device)"
    trail = [editor.text_in(r.location.uri, r.location.range) for r in found.related_information]
    assert "net(x)" in trail


async def test_diagnostics_follow_typing_saving_and_closing(editor, tmp_path):
    uri = editor.open(tmp_path / "train.py", REPAIRED)
    assert await editor.diagnostics(uri) == []
    editor.type(uri, "x = x.to", "x.to")
    assert len(await editor.diagnostics(uri)) == 1
    editor.published.clear()
    editor.save(uri)
    assert len(await editor.diagnostics(uri)) == 1
    editor.close(uri)
    assert await editor.diagnostics(uri) == []


@pytest.mark.parametrize("junk", ["(", "\0", "(" * 500], ids=["bracket", "null", "deep"])
async def test_a_buffer_that_does_not_parse_is_quiet(editor, tmp_path, junk):
    uri = editor.open(tmp_path / "train.py", DROPPED)
    editor.type(uri, "print", junk + "print")
    assert await editor.diagnostics(uri) == []
    assert await editor.actions(uri) == []
    assert await editor.hover(uri, "x.to") is None
    assert editor.client.log_messages == []
    editor.type(uri, junk + "print", "print")
    assert len(await editor.diagnostics(uri)) == 1


async def test_editing_a_file_refreshes_the_one_that_imports_it(editor, tmp_path):
    (tmp_path / "maker.py").write_text(MAKER)
    user = editor.open(tmp_path / "user.py", USER)
    await editor.diagnostics(user, ["cuda-to-numpy"])
    maker = editor.open(tmp_path / "maker.py")
    editor.type(maker, ".cuda()", "")
    await editor.diagnostics(user, [])
    editor.close(maker)  # without saving
    await editor.diagnostics(user, ["cuda-to-numpy"])


async def test_a_change_on_disk_is_seen_at_the_next_save_without_a_watcher(editor, tmp_path):
    user = editor.open(tmp_path / "user.py", USER)
    assert await editor.diagnostics(user) == []
    (tmp_path / "maker.py").write_text(MAKER)
    editor.save(user)
    await editor.diagnostics(user, ["cuda-to-numpy"])
    (tmp_path / "maker.py").write_text(MAKER.replace(".cuda()", ""))
    editor.save(user)
    await editor.diagnostics(user, [])


@pytest.mark.parametrize("others", [0, 60], ids=["small", "examined when idle"])
async def test_a_load_is_paired_with_a_save_in_a_closed_file(editor, tmp_path, others):
    for number in range(others):
        (tmp_path / f"other{number}.py").write_text("# " + "x" * 10_000 + "\n")
    (tmp_path / "saver.py").write_text(SAVER)
    uri = editor.open(tmp_path / "loader.py", LOADER)
    (found,) = await editor.diagnostics(uri, ["load-without-map-location"])
    assert (tmp_path / "saver.py").as_uri() in [r.location.uri for r in found.related_information]
    (tmp_path / "saver.py").unlink()
    event = types.FileEvent((tmp_path / "saver.py").as_uri(), types.FileChangeType.Deleted)
    editor.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))
    await editor.diagnostics(uri, [])


async def test_settings_reload_when_they_change(editor, tmp_path):
    def configure(line):
        settings.write_text(f"[tool.devfix]\n{line}\n")
        event = types.FileEvent(settings.as_uri(), types.FileChangeType.Changed)
        editor.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))

    (registration,) = (await until(lambda: editor.registered))[0].registrations
    assert {"globPattern": "**/pyproject.toml"} in registration.register_options["watchers"]
    settings = tmp_path / "pyproject.toml"
    uri = editor.open(tmp_path / "train.py", DROPPED)
    for silencing in ('ignore = ["discarded-move"]', 'exclude = ["train.py"]'):
        await editor.diagnostics(uri, ["discarded-move"])
        configure(silencing)
        await editor.diagnostics(uri, [])
        configure("")

    configure('ignore = ["discarded-mvoe"]')
    await until(lambda: editor.client.messages)
    editor.type(uri, "3", "4")
    assert await editor.diagnostics(uri) == []
    assert await editor.actions(uri) == []
    (message,) = editor.client.messages
    assert str(settings) in message.message and "did you mean `discarded-move`" in message.message
    editor.client.messages.clear()
    configure("")
    await editor.diagnostics(uri, ["discarded-move"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
async def test_positions_in_each_encoding(encoding, tmp_path):
    general = types.GeneralClientCapabilities(position_encodings=[encoding])
    # Form feeds and U+2028 end no line, in LSP or in Python.
    text = DROPPED.replace("\nx.to", '\n\f\ns = "😀漢字\u2028é"; x.to').replace("\n", "\r\n")
    async with editor_for(types.ClientCapabilities(general=general), tmp_path) as editor:
        assert editor.capabilities.position_encoding == encoding
        uri = editor.open(tmp_path / "train.py", text)
        editor.type(uri, "é", "é🎉")
        (found,) = await editor.diagnostics(uri)
        assert editor.text_in(uri, found.range) == "x.to(device)"
        assert (await editor.hover(uri, "x.to")).range == types.Range(
            found.range.start,
            types.Position(found.range.start.line, found.range.start.character + 1),
        )
        (fix,) = preferred(await editor.actions(uri, found.range))
        assert fix.edit.document_changes is None  # this client did not ask for versions
        editor.apply(fix)
        assert editor.texts[uri] == text.replace("é", "é🎉").replace("; x.to", "; x = x.to")


async def test_a_byte_order_mark_in_the_buffer(editor, tmp_path):
    text = "\ufeff" + DROPPED.replace("\n\n", "\n").replace("\n", "; ")
    uri = editor.open(tmp_path / "train.py", text)
    editor.apply(*preferred(await editor.actions(uri)))
    assert editor.texts[uri] == text.replace("; x.to", "; x = x.to")


async def test_hover_says_where_a_value_lives_and_which_line_put_it_there(editor, tmp_path):
    uri = editor.open(tmp_path / "train.py", DROPPED)
    tensor, module = [(await editor.hover(uri, at)).contents.value for at in ("x))", "net(x)")]
    assert "CPU" in tensor and "line 5" in tensor and "x = torch.zeros(3, 2)" in tensor
    assert "CPU" not in module and "line 4" in module
    assert await editor.hover(uri, "import") is None
