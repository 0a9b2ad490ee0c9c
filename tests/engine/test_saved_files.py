"""Files as users really save them give the same fix, and keep every other byte."""

import os
import subprocess

import pytest
from engine_samples import BROKEN, FIXED


def indented(text, indent):
    return "def main():\n" + "".join(indent + line for line in text.splitlines(True)) + "main()\n"


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 3).encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "latin-1": lambda text: f"# coding: latin-1\n# é\n{text}".encode("latin-1"),
    "shift-jis": lambda text: f"#!python\n# coding=sjis\n# 表示\n{text}".encode("sjis"),
    "tabs": lambda text: indented(text, "\t").encode(),
    "form feeds": lambda text: text.replace("\n\n", "\n\f\n# \f \u2028 \x85\n").encode(),
    "no final newline": lambda text: text.replace("\nprint", "; print").rstrip().encode(),
    "wide text before the edit": lambda text: text.replace("3)\nx", "3)\n'é漢😀'; x").encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_fix_and_the_patch_keep_every_other_byte(save, project, devfix):
    fixed, patched = project("a/my é.py", save(BROKEN)), project("b/my é.py", save(BROKEN))
    assert devfix("fix", "--no-verify", "a").status == 0
    assert fixed.read_bytes() == save(FIXED)
    subprocess.run(["git", "apply"], input=devfix("diff", "--no-verify", "b").data, check=True)
    assert patched.read_bytes() == save(FIXED)
    assert devfix("fix", "--no-verify", "-", stdin=save(BROKEN)).data == save(FIXED)


def test_columns_count_characters(project, devfix):
    project("a.py", SAVED["wide text before the edit"](BROKEN))
    (found,) = devfix("check", "--output-format", "json").json
    assert (found["line"], found["column"], found["end_column"]) == (7, 8, 20)
    assert "7 | 'é漢😀'; x.to(device)\n  |          ^^^^^^^^^^^^" in devfix("check").out


@pytest.mark.parametrize("name", ['a"b\\c.py', "tab\tand\nnewline.py", "-dash.py", "\udcff.py"])
def test_git_applies_the_patch_whatever_the_name(name, project, devfix):
    path = project(name, BROKEN)
    subprocess.run(["git", "apply"], input=devfix("diff", "--no-verify").data, check=True)
    assert path.read_text() == FIXED


def test_the_mode_is_kept_and_nothing_is_left_beside_the_file(project, devfix):
    path = project("a.py", BROKEN)
    path.chmod(0o751)
    devfix("fix", "--no-verify")
    assert (path.read_text(), path.stat().st_mode & 0o7777) == (FIXED, 0o751)
    assert os.listdir() == ["a.py"]


def test_a_link_stays_a_link(project, devfix):
    target = project("real/a.py", BROKEN)
    os.symlink("real/a.py", "link.py")
    assert len(devfix("check", "--output-format", "json").json) == 1
    assert devfix("fix", "--no-verify", "link.py").status == 0
    assert (os.readlink("link.py"), target.read_text()) == ("real/a.py", FIXED)


def test_a_link_out_of_the_folder_given_is_checked_but_not_written_through(project, devfix):
    outside = project("outside.py", BROKEN)
    os.mkdir("inside")
    os.symlink("../outside.py", "inside/link.py")
    ran = devfix("fix", "--no-verify", "inside")
    assert (ran.status, outside.read_text()) == (1, BROKEN)
    assert "outside the paths given" in ran.out


def test_a_file_with_nothing_to_fix_is_not_touched(project, devfix):
    path = project("a.py", FIXED)
    before = path.stat()
    assert devfix("fix").status == 0
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_bytes_that_would_not_survive_decoding_stop_the_write(project, devfix):
    # cp932 has two spellings of this character, and Python writes the other.
    data = b"# coding: cp932\n# \x87\x90\n" + BROKEN.encode()
    path = project("a.py", data)
    ran = devfix("fix", "--no-verify")
    assert (ran.status, path.read_bytes()) == (2, data)
    assert "would change bytes outside the edit" in ran.err
