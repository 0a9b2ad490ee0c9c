"""Headless Neovim, set up with the lines that the manual gives."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "editors.md"
BROKEN = """\
import torch\r
device = torch.device("cuda")\r
net = torch.nn.Linear(2, 2).to(device)\r
x = torch.zeros(3, 2)\r
note = "😀 漢字"; x.to(device)\r
print(net(x))\r
"""
DRIVER = """
local function wait(what, done)
  assert(vim.wait(60000, done, 20), "waited in vain for " .. what)
end
vim.cmd.edit(vim.fn.fnameescape(arg[1]))
wait("a diagnostic", function() return #vim.diagnostic.get(0) > 0 end)
local found = vim.diagnostic.get(0)[1]
local text = vim.api.nvim_buf_get_text(0, found.lnum, found.col, found.end_lnum, found.end_col, {})
vim.api.nvim_win_set_cursor(0, { found.lnum + 1, found.col })
vim.lsp.buf.code_action({ apply = true, filter = function(action) return action.isPreferred end })
wait("the fix", function() return vim.bo.modified and #vim.diagnostic.get(0) == 0 end)
vim.cmd.write()
io.write(vim.json.encode({ code = found.code, text = text[1] }))
"""


def test_neovim_shows_the_finding_applies_the_fix_and_saves(tmp_path):
    (setup,) = re.findall(r"```lua\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    (tmp_path / "init.lua").write_text(setup)
    (tmp_path / "drive.lua").write_text(DRIVER)
    (tmp_path / "pyproject.toml").touch()
    script = tmp_path / "my train.py"
    script.write_bytes(BROKEN.encode())
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        **{
            f"XDG_{kind}_HOME": str(tmp_path / kind)
            for kind in ("CONFIG", "DATA", "STATE", "CACHE")
        },
    }
    command = ["nvim", "--headless", "-n", "-u", "init.lua", "-l", "drive.lua", script.name]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, timeout=180)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"code": "discarded-move", "text": "x.to(device)"}
    assert script.read_bytes().decode() == BROKEN.replace("; x.to", "; x = x.to")
