"""The private layer by itself: a program cannot tell it from the disk, which stays as it was."""

import importlib.util
import os
import random
import stat
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
from layered import PYTHON, run_layered

from devfix.cuda.layer.layout import Layout
from devfix.cuda.layer.overlay import Overlay
from devfix.cuda.layer.real import real

OPERATIONS = Path(__file__).parents[1] / "fixtures" / "layer" / "random_operations.py"
TREES = int(os.environ.get("DEVFIX_TEST_TREES", 60))
BIG = 2**24


@pytest.fixture
def project(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "small.txt").write_text("small")
    (tmp_path / "best.pt").write_text("best")
    (tmp_path / "train.log").write_text("old\n")
    return tmp_path


def plant(folder, choose, depth=0):
    folder.mkdir(parents=True)
    for name in "abc":
        kind = choose.choice(["folder", "folder", "folder", "file", "file", "link", None])
        if kind == "folder" and depth < 2:
            plant(folder / name, choose, depth + 1)
        elif kind == "link":
            (folder / name).symlink_to("/".join(choose.choices("abc", k=choose.randint(1, 2))))
        elif kind:
            (folder / name).write_text(f"real {name}")


def test_random_operations_give_what_they_give_on_the_disk(tmp_path):
    trees = tmp_path / "trees"
    for seed in range(TREES):
        plant(trees / str(seed), random.Random(seed))
    layered = run_layered(OPERATIONS.read_text(), trees, str(trees)).stdout.splitlines()
    real = subprocess.check_output([PYTHON, OPERATIONS, trees], text=True).splitlines()
    for got, wanted in zip(layered, real, strict=True):
        assert got == wanted
    tried = {line.partition(" (")[0].partition(" ")[2] for line in real if " -> " in line}
    worked = {
        line.partition(" (")[0].partition(" ")[2]
        for line in real
        if " -> " in line and " -> ('E" not in line
    }
    assert worked == tried and len(tried) > 40


def test_big_files_are_not_copied(project):
    for name in ("read", "moved", "linked", "touched", "replaced", "deleted"):
        with open(project / "data" / name, "wb") as file:
            file.truncate(BIG)
    ran = run_layered(
        f"""
        import os, pathlib, shutil
        assert len(open("data/read", "rb").read()) == {BIG}
        shutil.move("data/moved", "elsewhere")
        os.link("data/linked", "twin")
        pathlib.Path("data/touched").touch()
        os.chmod("data/touched", 0o600)
        open("data/replaced", "w").write("new")
        os.remove("data/deleted")
        os.rename("data", "old data")
        for path in ("elsewhere", "twin", "old data/touched", "old data/read"):
            assert len(open(path, "rb").read()) == {BIG}
        """,
        project,
    )
    assert ran.stored < 10_000


def test_permissions_count_as_on_the_disk(project):
    (project / "best.pt").chmod(0o444)
    text = """
        import os
        def attempt(action, *arguments):
            try:
                print(action(*arguments) and "done")
            except PermissionError as error:
                print(error)
        attempt(open, "best.pt", "w")
        os.mkdir("made")
        for path, inside in (("train.log", ""), ("data", "/new"), ("made", "/new")):
            for mode in (0o500, 0, 0o700):
                os.chmod(path, mode)
                attempt(open, path + inside, "a")
        """
    layered = run_layered(text, project).stdout
    assert layered == subprocess.check_output([PYTHON, "-c", dedent(text)], cwd=project, text=True)


def test_what_was_held_back_is_named(project):
    held = run_layered(
        """
        import logging, os, shutil, tempfile
        logging.basicConfig(filename="train.log")
        logging.error("new")
        assert open("train.log").read() == "old\\nERROR:root:new\\n"
        os.makedirs("runs/1")
        os.rename("best.pt", "runs/1/best.pt")
        shutil.rmtree("data")
        with tempfile.NamedTemporaryFile(dir="."), tempfile.TemporaryFile(dir="."):
            pass
        """,
        project,
    ).held
    assert held.written == {f"{project}/train.log", f"{project}/runs/"}
    assert held.deleted == {f"{project}/best.pt", f"{project}/data/"}


def test_a_module_that_the_program_wrote_can_be_imported(project):
    (project / "settings.py").write_text("RATE = 1\n")
    ran = run_layered(
        """
        import os, pathlib
        os.mkdir("made")
        pathlib.Path("made/__init__.py").write_text("from settings import RATE")
        pathlib.Path("settings.py").write_text("RATE = 20")
        import made
        print(made.RATE, made.__file__)
        """,
        project,
    )
    assert ran.stdout == f"20 {project}/made/__init__.py\n"
    assert ran.held.other_code == {f"{project}/settings.py", f"{project}/made/__init__.py"}


def test_archives_and_databases_are_held(project):
    subprocess.run(
        [PYTHON, "-c", "import sqlite3; sqlite3.connect('runs.db').execute('create table t (n)')"],
        cwd=project,
        check=True,
    )
    ran = run_layered(
        """
        import bz2, shutil, sqlite3
        shutil.unpack_archive(shutil.make_archive("pack", "gztar", "data"), "out")
        shutil.unpack_archive(shutil.make_archive("pack", "zip", "out"), "again")
        with bz2.open("best.pt", "wt") as file:
            file.write(open("again/small.txt").read())
        print(bz2.open("best.pt", "rt").read())
        with sqlite3.connect("runs.db") as database:
            database.execute("insert into t values (7)")
        reader = sqlite3.connect("file:runs.db?mode=ro", uri=True)
        print(reader.execute("select * from t").fetchall())
        sqlite3.connect(":memory:").execute("create table u (n)")
        """,
        project,
    )
    assert ran.stdout == "small\n[(7,)]\n"


@pytest.mark.parametrize("guard", [False, True])
def test_devices_pipes_and_sockets_work(project, guard):
    os.mkfifo(project / "pipe")
    with open(project / "pipe", "r+b", buffering=0) as pipe:
        pipe.write(b"real")
        ran = run_layered(
            """
            import multiprocessing, os, socket
            from multiprocessing import connection, shared_memory
            open(os.devnull, "w").write("nothing")
            with open("pipe", "r+b", buffering=0) as pipe, open("/dev/stdout", "w") as out:
                out.write(pipe.read(4).decode())
            memory = shared_memory.SharedMemory(create=True, size=8)
            memory.close(), memory.unlink()
            assert multiprocessing.Value("i", 3).value == 3
            with connection.Listener() as listener, connection.Client(listener.address) as client:
                client.send(1)
                assert listener.accept().recv() == 1
            os.mkdir("made")
            os.chdir("made")
            os.mkfifo("own")
            assert os.write(os.open("own", os.O_RDWR), b"x") == 1
            """,
            project,
            guard=guard,
        )
    assert ran.stdout == "real"


def test_processes_share_the_layer(project):
    (project / "workers.py").write_text(
        "def log(n):\n    with open('train.log', 'a') as file:\n        print(n, file=file)\n"
    )
    ran = run_layered(
        """
        import multiprocessing, workers
        if __name__ == "__main__":
            for method in ("fork", "spawn", "forkserver"):
                with multiprocessing.get_context(method).Pool(2) as pool:
                    pool.map(workers.log, range(20), chunksize=1)
            print(*sorted(open("train.log").read().split()))
        """,
        project,
    )
    assert ran.stdout.split() == sorted(["old", *map(str, [*range(20)] * 3)])


def test_a_python_that_the_program_starts_joins_the_layer(project):
    (project / "site").mkdir()
    (project / "site" / "sitecustomize.py").write_text("print('own customization')\n")
    ran = run_layered(
        """
        import os, subprocess, sys
        os.mkdir("made")
        open("made/job.py", "w").write("open('../train.log', 'a').write('job ')")
        subprocess.run([sys.executable, "-u", "job.py"], cwd="made", env={}, check=True)
        append = "open('train.log', 'a').write('more ')"
        os.environ["PYTHONPATH"] = "site"
        os.system(f'{sys.executable} -c "{append}"')
        os.environ.clear()
        os.spawnv(os.P_WAIT, sys.executable, [sys.executable, "-c", append])
        print(open("train.log").read().split())
        """,
        project,
    )
    assert ran.stdout == "own customization\n['old', 'job', 'more', 'more']\n"


def test_plain_file_commands_do_what_they_do_on_the_disk(project):
    text = """
        import os, pathlib, subprocess
        for line in (
            "mkdir -p runs/1 'my logs'", "mkdir runs", "cp *.pt train.log runs/1", "touch done",
            "cp -r data runs", "cp -r data copy", "cp data other", "mv best.pt runs/best.pt",
            "mv data 'my logs'", "rm copy", "rm -f absent runs/1/*.log", "rm absent",
        ):
            print(line, os.system(line))
        subprocess.run(["rm", "-rf", "data"], cwd="runs", check=True)
        for path in sorted(pathlib.Path().rglob("*")):
            print(path, path.is_file() and path.read_text())
        """
    ran = run_layered(text, project)
    assert ran.stdout == subprocess.check_output(
        [PYTHON, "-c", dedent(text)], cwd=project, text=True
    )
    assert ran.held.commands == {}


COMMANDS = """
    import os, subprocess
    assert os.system("cd data && rm *")
    assert subprocess.run(["cp", "-a", "train.log", "best.pt"]).returncode
    assert subprocess.run("echo new >train.log", shell=True).returncode
    assert subprocess.check_output("cat best.pt 2>/dev/null", shell=True) == b"best"
    """


def test_with_no_guard_a_destructive_command_is_not_run(project):
    assert run_layered(COMMANDS, project).held.commands == {
        "cd data && rm *": True,
        "cp -a train.log best.pt": True,
        "echo new >train.log": True,
        "cat best.pt 2>/dev/null": False,
    }


def test_the_kernel_refuses_what_goes_round_the_layer(project):
    if not run_layered("", project, guard=True).held.guarded:
        pytest.skip("this kernel has no Landlock")
    ran = run_layered(
        f"""{COMMANDS}
    import ctypes, sys, tempfile
    assert ctypes.CDLL(None).unlink(b"best.pt") == -1
    assert subprocess.run([sys.executable, "-I", "-c", "open('best.pt', 'w')"]).returncode
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cp", "-a", "best.pt", folder], check=True)
        os.chdir(folder)
        print(open("best.pt").read(), os.getcwd() == os.path.realpath(folder))
    """,
        project,
        guard=True,
    )
    assert ran.stdout == "best True\n"
    assert len(ran.held.commands) == 6 and not any(ran.held.commands.values())


# For each library: how it saves `value` at `path`, and how it loads the value again.
FORMATS = {
    "torch": [
        ("torch.save(torch.tensor([value]), path)", "torch.load(path)[0]"),
        ("torch.save(torch.tensor([value]), path)", "torch.load(path, mmap=True)[0]"),
        (
            "torch.jit.save(torch.jit.script(torch.nn.Dropout(value / 10)), path)",
            "torch.jit.load(path).p * 10",
        ),
        (
            "torch.from_file(path, shared=True, size=1).fill_(value)",
            "torch.from_file(path, size=1)[0]",
        ),
    ],
    "numpy": [
        ("numpy.savetxt(path, [value])", "numpy.loadtxt(path)"),
        ("numpy.array([value], float).tofile(path)", "numpy.fromfile(path)[0]"),
        ("numpy.lib.format.open_memmap(path, 'w+', shape=(1,)).fill(value)", "numpy.load(path)[0]"),
    ],
    "safetensors.torch": [
        (
            "safetensors.torch.save_file({'w': safetensors.torch.torch.tensor([value])}, path)",
            "safetensors.torch.load_file(path)['w'][0]",
        ),
    ],
    "h5py": [
        ("with h5py.File(path, 'w') as file: file['w'] = value", "h5py.File(path)['w'][()]"),
    ],
    "cv2": [
        ("cv2.imwrite(path, cv2.numpy.full((1, 1), value, 'uint8'))", "cv2.imread(path, 0)[0, 0]"),
    ],
    "tokenizers": [
        (
            "tokenizers.Tokenizer(tokenizers.models.WordLevel({'w': value}, 'w')).save(path)",
            "json.loads(tokenizers.Tokenizer.from_file(path).to_str())['model']['vocab']['w']",
        ),
    ],
    "pyarrow.parquet": [
        (
            "pyarrow.parquet.write_table(pyarrow.table({'w': [value]}), path)",
            "pyarrow.parquet.read_table(path)['w'][0].as_py()",
        ),
    ],
}


@pytest.mark.parametrize("library", FORMATS)
def test_native_code_writes_to_the_layer_and_reads_from_it(project, library):
    if importlib.util.find_spec(library.partition(".")[0]) is None:
        pytest.skip(f"{library} is not installed")
    start = f"""
        import json, os, {library}
        def save(number, path, value):
            exec({FORMATS[library]!r}[number][0], {{**globals(), **locals()}})
        def load(number, path):
            try:
                return round(float(eval({FORMATS[library]!r}[number][1])))
            except Exception:
                return None
        for n in range({len(FORMATS[library])}):
            old, other = f"old{{n}}.png", f"other{{n}}.png"  # only OpenCV minds the suffix
    """
    prepare = dedent(f"{start}        save(n, old, 1), save(n, other, 2)")
    subprocess.run([sys.executable, "-c", prepare], cwd=project, check=True)
    ran = run_layered(
        f"""{start}
            os.makedirs("made", exist_ok=True)
            save(n, "made/new.png", 3), save(n, old, 4)
            os.rename(other, "moved.png")
            print(*(load(n, path) for path in ("made/new.png", old, "moved.png", other)))
            os.remove("made/new.png")
        """,
        project,
        python=sys.executable,
    )
    assert ran.stdout.splitlines() == ["3 4 2 None"] * len(FORMATS[library])


def test_temporary_files_are_not_listed_unless_the_program_names_their_folder(
    tmp_path, tmp_path_factory, monkeypatch
):
    temporary = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(temporary))
    text = """
        import os, sys, tempfile
        open(os.path.join(tempfile.mkdtemp(), "log"), "w").close()
        os.rename(tempfile.mkstemp()[1], os.path.join(tempfile.gettempdir(), "cache"))
        os.rename(tempfile.mkstemp()[1], "last.pt")
        open(os.path.join(sys.argv[1], "best.pt"), "w").close()
    """
    written = run_layered(text, tmp_path, temporary).held.written
    assert written == {str(temporary / "best.pt"), str(tmp_path / "last.pt")}


def test_a_second_process_that_starts_the_layer_shares_it(tmp_path):
    (folder := tmp_path / "layer").mkdir()
    first, second = (Overlay(Layout(str(folder))) for _ in range(2))
    first.create(str(tmp_path))
    os.close(first.open(str(tmp_path / "new"), os.O_WRONLY | os.O_CREAT, 0o600))
    second.create(str(tmp_path))
    assert second.find(str(tmp_path / "new")).kind == stat.S_IFREG


def test_a_lookup_survives_a_copy_that_another_process_makes_meanwhile(tmp_path, monkeypatch):
    (folder := tmp_path / "layer").mkdir()
    (log := tmp_path / "log").write_text("old")
    overlay = Overlay(Layout(str(folder)))
    overlay.create(str(tmp_path))
    pointer = overlay.adopt(overlay.find(str(log)))

    def readlink_too_late(path):
        if path == pointer:
            monkeypatch.undo()
            overlay.writable(overlay.find(str(log)), keep_contents=True)
        return os.readlink(path)

    monkeypatch.setattr(real, "readlink", readlink_too_late)
    assert overlay.find(str(log)).location == pointer
