import pytest_asyncio
import pytest_lsp
from editing import editor_for


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def shared_editor():
    async with editor_for(pytest_lsp.client_capabilities("visual-studio-code")) as editor:
        yield editor


@pytest_asyncio.fixture(loop_scope="session")
async def editor(shared_editor, tmp_path):
    """One server for many tests, each with `tmp_path` as its workspace."""
    editor = shared_editor
    editor.folders(added=[tmp_path])
    yield editor
    if any(uri.startswith("vscode-notebook-cell:") for uri in editor.texts):
        editor.close_notebook()
    for uri in list(editor.texts):
        editor.close(uri)
    editor.folders(removed=[tmp_path])
    unexpected = editor.client.messages[:]
    for record in (editor.client.messages, editor.client.log_messages, editor.published):
        record.clear()
    assert not unexpected
