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
    "devfix.path": str(Path(sys.executable).with_name("devfix")),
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
}
expect.set_options(timeout=40_000)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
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
    environment["PATH"] = f"{beside}{os.pathsep}{environment['PATH']}"
    subprocess.run([*command, "--install-extension", PACKAGE], env=environment, check=True)
    command += ["--auth", "none", "--bind-addr", "127.0.0.1:0", "--disable-workspace-trust"]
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

    def open_file(path):
        page = context.new_page()
        (path.parent / "settings.ini").touch()
        page.goto(f"{address}?folder={path.parent}")
        # Until the built-in extensions have loaded, a notebook would open as JSON.
        page.get_by_role("treeitem", name="settings.ini").click()
        expect(page.locator("[id='status.editor.mode']")).to_contain_text("Ini")
        page.get_by_role("treeitem", name=path.name).dblclick()
        expect(page.locator(".squiggly-error").first).to_be_attached()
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
    path.write_text(BROKEN) if path.suffix == ".py" else write_notebook(path)
    return path


def test_the_squiggle_the_light_bulb_and_the_fix(open_file, path):
    page = open_file(path)
    open_light_bulb(page)
    if path.suffix == ".py" and (picture := os.environ.get("DEVFIX_SCREENSHOT")):
        page.screenshot(path=picture)
    choose(page, "Assign")
    expect(page.locator(".view-line", has_text="images = images.to(device)")).to_be_visible()
    expect(page.locator(".squiggly-error")).to_have_count(0)
    page.keyboard.press("Control+S")
    eventually(lambda: code_of(path) == REPAIRED)


def test_saving_makes_the_safe_fixes_once(open_file, path):
    page = open_file(path)
    open_light_bulb(page)
    page.keyboard.press("Escape")
    page.keyboard.press("End")
    page.keyboard.type("  # ")

    def save():
        page.keyboard.press("Control+S")
        time.sleep(3)
        return "images = " in code_of(path)

    # VS Code drops the actions of a save during which another extension starts.
    eventually(save)
    assert code_of(path) == REPAIRED.replace("images.to(device)", "images.to(device)  # ")


@pytest.mark.parametrize("path", ["train.py"], indirect=True)
def test_the_proof_is_shown(open_file, path):
    page = open_file(path)
    open_light_bulb(page)
    choose(page, "Verify this fix")
    expect(page.locator(".notifications-toasts")).to_contain_text("Verified on")
