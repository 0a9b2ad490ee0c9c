"""What the specification asks of any server."""

import asyncio
import json
import subprocess

import pytest
from editing import COMMAND, DROPPED, REPAIRED, preferred
from lsprotocol import types
from pygls.exceptions import JsonRpcException

in_session = pytest.mark.asyncio(loop_scope="session")

INITIALIZE = {"method": "initialize", "params": {"capabilities": {}}}
HOVER = {
    "method": "textDocument/hover",
    "params": {"textDocument": {"uri": "untitled:a"}, "position": {"line": 5, "character": 0}},
}
OPEN = {
    "method": "textDocument/didOpen",
    "params": {
        "textDocument": {"uri": "untitled:a", "languageId": "python", "version": 1, "text": DROPPED}
    },
}


class Wire:
    """A server, spoken to without a client that would keep to the rules."""

    def __init__(self):
        self.process = subprocess.Popen(COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def send(self, *messages):
        bodies = [json.dumps({"jsonrpc": "2.0", **message}).encode() for message in messages]
        self.process.stdin.write(
            b"".join(b"Content-Length: %d\r\n\r\n%s" % (len(b), b) for b in bodies)
        )
        self.process.stdin.flush()

    def answer(self, number):
        while True:
            headers = dict(h.split(b": ") for h in iter(self.process.stdout.readline, b"\r\n"))
            message = json.loads(self.process.stdout.read(int(headers[b"Content-Length"])))
            if message.get("id") == number and "method" not in message:
                return message

    def ask(self, message):
        self.send({"id": 1, **message})
        return self.answer(1)


@pytest.fixture
def wire():
    wire = Wire()
    with wire.process:
        yield wire
        wire.process.kill()


def test_a_malformed_request_is_answered_and_the_next_is_served(wire):
    assert wire.ask({**INITIALIZE, "params": {"capabilities": 7}})["error"]["code"] == -32602
    assert "result" in wire.ask(INITIALIZE)
    for params in (None, [], {}, {**HOVER["params"], "position": {"line": -1, "character": "x"}}):
        assert wire.ask({**HOVER, "params": params})["error"]["code"] == -32602
    assert wire.ask({**HOVER, "method": ["hover"]})["error"]["code"] == -32600
    assert wire.ask(HOVER)["result"] is None


def test_the_life_cycle(wire):
    assert wire.ask(HOVER)["error"]["code"] == -32002
    wire.send(OPEN)
    assert wire.ask(INITIALIZE)["result"]["serverInfo"]["name"] == "devfix"
    assert wire.ask(HOVER)["result"] is None  # what was opened too early was dropped
    assert wire.ask(INITIALIZE)["error"]["code"] == -32600
    assert wire.ask({"method": "$/unknown", "params": {}})["error"]["code"] == -32601
    command = {"method": "workspace/executeCommand", "params": {"command": "devfix.verify"}}
    assert wire.ask(command)["error"]["code"] == -32602
    wire.send(
        {"method": "$/unknown", "params": {}}, {"method": "$/cancelRequest", "params": {"id": 9}}
    )
    wire.send(OPEN)
    assert wire.ask(HOVER)["result"]
    assert wire.ask({"method": "shutdown"})["result"] is None
    assert wire.ask(HOVER)["error"]["code"] == -32600
    wire.send({"method": "exit"})
    assert wire.process.wait(30) == 0


@pytest.mark.parametrize("leave", ["exit", "hang up"])
def test_leaving_without_shutdown_gives_status_1(wire, leave):
    wire.ask(INITIALIZE)
    wire.send(OPEN)
    wire.send({"method": "exit"}) if leave == "exit" else wire.process.stdin.close()
    assert wire.process.wait(30) == 1


def test_a_cancelled_verification_is_answered_and_the_server_can_leave(wire):
    wire.ask(INITIALIZE)
    wire.send(OPEN)
    position = HOVER["params"]["position"]
    params = {
        "textDocument": {"uri": "untitled:a"},
        "range": {"start": position, "end": position},
        "context": {"diagnostics": []},
    }
    actions = wire.ask({"method": "textDocument/codeAction", "params": params})["result"]
    (command,) = [action["command"] for action in actions if "command" in action]
    wire.send({"id": 2, "method": "workspace/executeCommand", "params": command})
    assert wire.ask(HOVER)["result"]
    wire.send({"method": "$/cancelRequest", "params": {"id": 2}})
    assert wire.answer(2)["error"]["code"] == -32800
    wire.ask({"method": "shutdown"})
    wire.send({"method": "exit"})
    assert wire.process.wait(60) == 0


@in_session
@pytest.mark.parametrize(
    "name",
    [
        "untitled:Untitled-1",
        "{}/a%20b%23c%25/%E6%BC%A2.py",
        "{}/a%2Bb.py",
        "{}/a;b+c.py",
        "git:/a.py?r",
    ],
)
async def test_a_uri_comes_back_as_the_client_spelt_it(editor, tmp_path, name):
    uri = editor.open(name.format(tmp_path.as_uri()), DROPPED)
    (found,) = await editor.diagnostics(uri)
    assert {related.location.uri for related in found.related_information} == {uri}
    editor.apply(*preferred(await editor.actions(uri)))
    assert editor.texts == {uri: REPAIRED}


@in_session
async def test_a_percent_encoded_path_finds_its_settings(editor, tmp_path):
    folder = tmp_path / "a b#漢;%20"
    folder.mkdir()
    (folder / "pyproject.toml").write_text('[tool.devfix]\nignore = ["discarded-move"]\n')
    assert await editor.diagnostics(editor.open(folder / "train.py", DROPPED)) == []


@in_session
async def test_a_change_with_an_older_version_is_dropped(editor, tmp_path):
    uri = editor.open(tmp_path / "train.py", DROPPED)
    stale = types.VersionedTextDocumentIdentifier(editor.versions[uri] - 1, uri)
    editor.send_changes(stale, [types.TextDocumentContentChangeWholeDocument("")])
    editor.apply(*preferred(await editor.actions(uri)))
    assert editor.texts[uri] == REPAIRED


@in_session
async def test_a_position_past_the_end_means_the_end(editor, tmp_path):
    uri = editor.open(
        tmp_path / "train.py", DROPPED.replace("x.to(device)\nprint(net(x))\n", "x\r\n")
    )
    editor.versions[uri] += 1
    changes = [
        types.TextDocumentContentChangePartial(types.Range(at, at), text)
        for at, text in [(types.Position(5, 99), ".to(device)"), (types.Position(99, 0), "net(x)")]
    ]
    editor.send_changes(types.VersionedTextDocumentIdentifier(editor.versions[uri], uri), changes)
    (found,) = await editor.diagnostics(uri)
    assert found.range == types.Range(types.Position(5, 0), types.Position(5, 12))


@in_session
async def test_edits_for_text_that_has_changed_are_not_sent(editor, tmp_path):
    uri = editor.open(tmp_path / "train.py", DROPPED + "net(x)\n" * 300)
    asking = asyncio.ensure_future(editor.actions(uri))
    await asyncio.sleep(0)
    editor.type(uri, "import torch", "\nimport torch")
    with pytest.raises(JsonRpcException) as refusal:
        await asking
    assert refusal.value.code == types.LSPErrorCodes.ContentModified


@in_session
async def test_a_burst_of_edits_is_not_analysed_one_by_one(editor, tmp_path):
    uri = editor.open(tmp_path / "train.py", DROPPED)
    for _ in range(200):
        editor.type(uri, "import torch", "\nimport torch")
    (found,) = await editor.diagnostics(uri)
    assert found.range.start.line == 205
    versions = [published.version for published in editor.published if published.uri == uri]
    assert len(versions) < 100 and versions == sorted(versions)
