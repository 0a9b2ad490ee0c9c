"""What a keystroke costs `devfix server`, beside a bare `ast.parse`. Linux only.

pip install --no-deps --target build/transformers transformers==5.27.1
python benchmarks/editor.py build/transformers
"""

from __future__ import annotations

import argparse
import ast
import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from devfix.server.session import DEBOUNCE_SECONDS

MODEL = "transformers/models/wav2vec2/modeling_wav2vec2.py"
# A bug to type in, so that every answer can be told from the one before.
PLANTED = """
def planted():
    x = torch.zeros(1).to("cpu"); x.cuda()
    return x + torch.ones(1, device="cuda")
"""


class Editor:
    def __init__(self, root: Path, path: Path) -> None:
        command = [sys.executable, "-m", "devfix", "server"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.uri, self.version = path.as_uri(), 0
        self.text = path.read_text(encoding="utf-8") + PLANTED
        self.line = self.text.count("\n") - 2
        self.send("initialize", {"capabilities": {}, "rootUri": root.as_uri()}, id=1)
        self.receive()
        self.send("initialized", {})
        document = {"uri": self.uri, "languageId": "python", "version": 0, "text": self.text}
        self.send("textDocument/didOpen", {"textDocument": document})
        self.wait()

    def send(self, method: str, params: Any, **more: int) -> None:
        assert self.process.stdin
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def receive(self) -> Any:
        assert self.process.stdout
        headers = dict(line.split(b": ") for line in iter(self.process.stdout.readline, b"\r\n"))
        return json.loads(self.process.stdout.read(int(headers[b"Content-Length"])))

    def press_key(self) -> None:
        """Write the version in place of the size, so that no text comes twice."""
        start = len("    x = torch.zeros(")
        ends = start, start + len(str(self.version))
        self.version += 1
        first, last = ({"line": self.line, "character": column} for column in ends)
        change = {"range": {"start": first, "end": last}, "text": str(self.version)}
        document = {"uri": self.uri, "version": self.version}
        self.send("textDocument/didChange", {"textDocument": document, "contentChanges": [change]})

    def wait(self) -> int:
        """Wait for the diagnostics of the last key. Gives how many sets came until then."""
        count = 1
        while (params := self.receive()["params"]).get("version") != self.version:
            count += 1
        column = len(f'    x = torch.zeros({self.version}).to("cpu"); ')
        starts = [found["range"]["start"] for found in params["diagnostics"]]
        assert {"line": self.line, "character": column} in starts, params
        return count

    def cpu(self) -> float:
        """The server's CPU time, from the clock that `clock_getcpuclockid` would name."""
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def rest(self) -> None:
        """Wait until the server has nothing left to do."""
        before = -1.0
        while self.cpu() - before > 0.01:
            before = self.cpu()
            time.sleep(2)

    def megabytes(self) -> float:
        return float(psutil.Process(self.process.pid).memory_info().rss / 1e6)


def keystrokes(editor: Editor, label: str, count: int) -> None:
    parses, costs, waits = [], [], []
    for _ in range(count):
        start = time.process_time()
        ast.parse(editor.text)
        parses.append(time.process_time() - start)
        cpu, start = editor.cpu(), time.perf_counter()
        editor.press_key()
        editor.wait()
        waits.append(time.perf_counter() - start - DEBOUNCE_SECONDS)
        costs.append(editor.cpu() - cpu)
    parse, cost, wait = (1000 * median(times) for times in (parses, costs, waits))
    print(
        f"keystroke, {label}: {cost:.0f} ms of CPU, {cost / parse:.1f} times ast.parse "
        f"({parse:.1f} ms); {wait:.0f} ms by the clock, debounce aside"
    )


def burst(editor: Editor, count: int) -> None:
    cpu = editor.cpu()
    for _ in range(count):
        editor.press_key()
    answers = editor.wait()
    answered = editor.cpu()
    editor.rest()
    print(
        f"burst of {count}: {answers} set(s) of diagnostics, {1000 * (answered - cpu):.0f} ms of "
        f"CPU until the last, {1000 * (editor.cpu() - answered):.0f} ms after it"
    )


def memory(editor: Editor, count: int) -> None:
    readings = [editor.megabytes()]
    for done in range(1, count + 1):
        editor.press_key()
        editor.wait()
        if done % (count // 4) == 0:
            readings.append(editor.megabytes())
    print(f"memory at each quarter of {count} edits:", *(f"{r:.0f}" for r in readings), "MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the folder that holds the transformers package")
    parser.add_argument("--model", default=MODEL, help="the file to type in")
    parser.add_argument("--edits", type=int, default=2000, help="for the memory figure")
    options = parser.parse_args()
    root = options.root.resolve()
    editor = Editor(root, root / options.model)
    with editor.process:
        print(f"{options.model}: {editor.line:,} lines")
        keystrokes(editor, "just opened", 50)
        editor.rest()
        print(f"reading the workspace: done after {editor.cpu():.0f} s of CPU")
        keystrokes(editor, "workspace read", 50)
        burst(editor, 200)
        memory(editor, options.edits)


if __name__ == "__main__":
    main()
