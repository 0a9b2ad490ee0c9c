"""The packaged extension in code-server, driven through Chromium.

With DEVFIX_SCREENSHOT set to a path, the first test saves the picture that the manual shows.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

PACKAGE = Path(__file__).parents[1] / "vscode" / "devfix.vsix"
BROKEN = """\
import torch
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Linear(784, 10).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for images, labels in loader:
    images.to(device)
    labels = labels.to(device)
    loss = nn.functional.cross_entropy(model(images), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
REPAIRED = BROKEN.replace("    images.to", "    images = images.to")
SETTINGS = {
    "editor.codeActionsOnSave": {"source.fixAll.devfix": "explicit"},
    "notebook.codeActionsOnSave": {"notebook.source.fixAll.devfix": "explicit"},
    "editor.minimap.enabled": False,
    "files.autoSave": "off",
    "chat.disableAIFeatures": True,
    "extensions.ignoreRecommendations": True,
    # The built-in extensions go by these, not by the flags, to stay off the network.
    "telemetry.telemetryLevel": "off",
    "extensions.autoCheckUpdates": False,
    "json.schemaDownload.enable": False,
    "workbench.enableExperiments": False,
    "git.enabled": False,
    "workbench.colorTheme": "Default Dark Modern",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
    "security.workspace.trust.startupPrompt": "never",
}
expect.set_options(timeout=40_000)


def python_extension(folder):
    """A stand-in that has selected the workspace's `chosen` environment, if there is one."""
    manifest = {"name": "python", "publisher": "ms-python", "version": "1.0.0", "main": "main.js"}
    manifest |= {"engines": {"vscode": "^1.91.0"}, "activationEvents": []}
    script = """
        const { Uri } = require("vscode");
        exports.activate = () => ({ environments: {
          getActiveEnvironmentPath: (folder) => ({ path: `${folder.fsPath}/chosen/bin/python` }),
          resolveEnvironment: async ({ path }) => ({ executable: { uri: Uri.file(path) } }),
          onDidChangeActiveEnvironmentPath() {},
        } });
    """
    with zipfile.ZipFile(folder / "python.vsix", "w") as package:
        package.writestr("extension/package.json", json.dumps(manifest))
        package.writestr("extension/main.js", script)
    return folder / "python.vsix"


@pytest.fixture(scope="module")
def address(request, tmp_path_factory):
    """Every workspace is trusted, unless a test gives "untrusted" as the parameter."""
    home = tmp_path_factory.mktemp("code-server")
    (home / "data" / "User").mkdir(parents=True)
    (home / "data" / "Machine").mkdir()
    for scope in ("User", "Machine"):
        (home / "data" / scope / "settings.json").write_text(json.dumps(SETTINGS))
    command = ["code-server", "--config", home / "config.yaml", "--user-data-dir", home / "data"]
    command += ["--extensions-dir", home / "extensions"]
    # With no gallery, it asks no marketplace for anything.
    environment = os.environ | {"EXTENSIONS_GALLERY": "{}"}
    # A conda build takes the first `node` that it finds, and works only with its own.
    beside = Path(shutil.which("code-server")).parent
    # devfix is only in each workspace's own environment.
    elsewhere = [it for it in os.get_exec_path() if not Path(it, "devfix").exists()]
    environment["PATH"] = os.pathsep.join([str(beside), *elsewhere])
    for package in (PACKAGE, python_extension(home)):
        subprocess.run([*command, "--install-extension", package], env=environment, check=True)
    command += ["--auth", "none", "--bind-addr", "127.0.0.1:0"]
    command += [] if getattr(request, "param", "") == "untrusted" else ["--disable-workspace-trust"]
    command += ["--disable-telemetry", "--disable-update-check"]
    log = home / "log"
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=environment, stdout=output, start_new_session=True) as server,
    ):
        try:
            yield eventually(lambda: re.search(r"listening on (http\S+)", log.read_text()))[1]
        finally:
            os.killpg(server.pid, signal.SIGTERM)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        yield browser
        browser.close()


@pytest.fixture
def open_file(address, browser):
    context = browser.new_context(viewport={"width": 1000, "height": 520})
    context.set_default_timeout(40_000)

    def open_file(path, finds=True):
        page = context.new_page()
        (path.parent / "settings.ini").touch()
        page.goto(f"{address}?folder={path.parent}")
        # Until the built-in extensions have loaded, a notebook would open as JSON.
        page.get_by_role("treeitem", name="settings.ini").click()
        expect(page.locator("[id='status.editor.mode']")).to_contain_text("Ini")
        page.get_by_role("treeitem", name=path.name).dblclick()
        if finds:
            expect(page.locator(".squiggly-warning").first).to_be_attached()
        page.keyboard.press("Control+B")  # hide the side bar
        return page

    yield open_file
    context.close()


def eventually(found):
    deadline = time.monotonic() + 60
    while not (result := found()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def open_light_bulb(page):
    page.locator(".view-line", has_text="images.to").click(position={"x": 60, "y": 8})
    page.locator(".lightBulbWidget:visible, [class*=codicon-gutter-lightbulb]:visible").click()
    expect(page.locator(".action-widget").first).to_contain_text(
        "Ignore discarded-move on this line"
    )


def choose(page, title):
    rows = page.locator(".action-widget .monaco-list-row.action")
    titles = rows.all_inner_texts()
    for _ in range(next(index for index, text in enumerate(titles) if text.startswith(title))):
        page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")


def write_notebook(path):
    cells = [nbformat.v4.new_code_cell(text) for text in BROKEN.strip().split("\n\n")]
    cells[:2] = [nbformat.v4.new_markdown_cell("Training"), *cells[:2]]
    metadata = {"language_info": {"name": "python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), path)


def code_of(path):
    if path.suffix == ".py" or not path.read_text():
        return path.read_text()
    cells = nbformat.read(path, as_version=4).cells
    return "\n\n".join(cell.source for cell in cells if cell.cell_type == "code") + "\n"


@pytest.fixture(params=["train.py", "train.ipynb"])
def path(request, tmp_path):
    path = tmp_path / "mnist" / request.param
    path.parent.mkdir()
    (path.parent / ".venv").symlink_to(sys.prefix)
    path.write_text(BROKEN) if path.suffix == ".py" else write_notebook(path)
    return path


def test_the_squiggle_the_light_bulb_and_the_fix(open_file, path):
    page = open_file(path)
    open_light_bulb(page)
    if path.suffix == ".py" and (picture := os.environ.get("DEVFIX_SCREENSHOT")):
        page.screenshot(path=picture)
    choose(page, "Assign")
    expect(page.locator(".view-line", has_text="images = images.to(device)")).to_be_visible()
    expect(page.locator(".squiggly-warning")).to_have_count(0)
    page.keyboard.press("Control+S")
    eventually(lambda: code_of(path) == REPAIRED)


def test_one_save_makes_the_safe_fixes_once(open_file, path):
    page = open_file(path)
    open_light_bulb(page)
    page.keyboard.press("Escape")
    page.keyboard.press("End")
    page.keyboard.type("  # ")
    page.keyboard.press("Control+S")
    eventually(lambda: "# " in code_of(path))
    assert code_of(path) == REPAIRED.replace("images.to(device)", "images.to(device)  # ")


script_only = pytest.mark.parametrize("path", ["train.py"], indirect=True)


@script_only
def test_the_proof_is_shown(open_file, path):
    page = open_file(path)
    open_light_bulb(page)
    choose(page, "Verify this fix")
    expect(page.locator(".notifications-toasts")).to_contain_text("Verified on")
    page.get_by_role("button", name="Show the snippets").click()
    expect(page.locator(".view-line", has_text="Before")).to_be_visible()


@script_only
def test_the_selected_interpreter_comes_before_the_workspaces_environment(open_file, path):
    (path.parent / ".venv").rename(path.parent / "chosen")
    decoy = path.parent / ".venv" / "bin" / "python"
    decoy.parent.mkdir(parents=True)
    decoy.write_text("#!/bin/sh\n")
    decoy.chmod(0o755)
    open_light_bulb(open_file(path))


@script_only
def test_a_relative_path_starts_at_the_workspace(open_file, path):
    (path.parent / ".venv").rename(path.parent / "tools")
    (path.parent / ".vscode").mkdir()
    (path.parent / ".vscode" / "settings.json").write_text('{"devfix.path": "tools/bin/devfix"}')
    open_light_bulb(open_file(path))


@script_only
def test_with_no_devfix_one_message_says_how_to_install_it(open_file, path):
    (path.parent / ".venv").unlink()
    page = open_file(path, finds=False)
    toasts = page.locator(".notification-toast", has_text="devfix")
    expect(toasts).to_contain_text("pip install")
    expect(toasts).to_have_count(1)
    page.get_by_role("button", name="Open settings").click()
    expect(page.locator(".setting-item-contents[data-key='devfix.path']")).to_be_attached()


@script_only
@pytest.mark.parametrize("address", ["untrusted"], indirect=True)
def test_a_workspace_starts_no_program_until_it_is_trusted(open_file, path):
    workspace, started = path.parent, path.parent.parent / "started"
    (workspace / ".venv").unlink()
    for name in (".venv/bin/python", "chosen/bin/python", "tools/devfix"):
        program = workspace / name
        program.parent.mkdir(parents=True)
        program.write_text(f'#!/bin/sh\ntouch "{started}"\nexec "{sys.prefix}/bin/devfix" "$@"\n')
        program.chmod(0o755)
    (workspace / ".vscode").mkdir()
    settings = {"devfix.path": str(workspace / "tools" / "devfix")}
    (workspace / ".vscode" / "settings.json").write_text(json.dumps(settings))

    page = open_file(path, finds=False)
    expect(page.locator(".notification-toast", has_text="devfix")).to_contain_text("you trust it")
    assert not started.exists()

    page.locator("[id='status.workspaceTrust']").click()
    page.get_by_role("button", name=re.compile(r"^Trust\b")).first.click()
    expect(page.locator(".squiggly-warning").first).to_be_attached()
    assert started.exists()
