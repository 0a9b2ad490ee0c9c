from devfix.server import project
from devfix.server.project import Project


def test_no_more_files_are_read_than_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(project, "FILE_LIMIT", 3)
    for count in (2, 5):
        for number in range(count):
            (tmp_path / f"{number}.py").touch()
        known = Project()
        known.rescan([str(tmp_path)])
        while known.catch_up():
            pass
        assert (len(known.workspace.files), known.is_too_large) == (min(count, 3), count > 3)


def test_a_keystroke_does_not_wait_for_many_closed_files(tmp_path):
    for number in range(5):
        (tmp_path / f"{number}.py").write_text("#" * 10_000)
    known = Project()
    known.rescan([str(tmp_path)])
    known.findings(typing=True)
    assert known.is_behind
    while known.catch_up():
        pass
    assert known.workspace.unexamined() == []
