"""The functions that hand a path to native code, which Python's file functions never see."""

from __future__ import annotations

from typing import Literal, NamedTuple

# "write" replaces the contents; "update" needs them; "database" is SQLite's "update" or URI.
Access = Literal["read", "write", "update", "database"]


class Argument(NamedTuple):
    # A method's `self` counts.
    position: int
    keyword: str = ""


class Switch(NamedTuple):
    """Another argument decides the access. A value that is not listed means "update"."""

    argument: Argument
    default: object
    accesses: dict[object, Access]


class Native(NamedTuple):
    name: str
    path: Argument
    access: Access | Switch


def _mode(position: int) -> Switch:
    accesses: dict[object, Access] = {"r": "read", "rb": "read", "w": "write", "wb": "write"}
    return Switch(Argument(position, "mode"), "r", accesses)


_SHARED = Switch(Argument(1, "shared"), False, {False: "read", None: "read"})
_SQLITE = (Native("connect", Argument(0, "database"), "database"),)

# By the module after whose import they are wrapped. One that a release lacks is passed over.
NATIVES: dict[str, tuple[Native, ...]] = {
    "torch": (
        Native("_C.PyTorchFileWriter.__init__", Argument(1), "write"),
        Native("_C.PyTorchFileReader.__init__", Argument(1), "read"),
        Native("_C.ScriptModule.save", Argument(1, "filename"), "write"),
        Native("_C.ScriptModule._save_for_mobile", Argument(1, "filename"), "write"),
        Native("_C.ScriptFunction.save", Argument(1, "filename"), "write"),
        Native("_C.import_ir_module", Argument(1), "read"),
        Native("_C._load_for_lite_interpreter", Argument(0), "read"),
        Native("_C._autograd._ProfilerResult.save", Argument(1), "write"),
        Native("_C._distributed_c10d.FileStore.__init__", Argument(1, "file_name"), "update"),
        Native("UntypedStorage.from_file", Argument(0, "filename"), _SHARED),
        Native("from_file", Argument(0, "filename"), _SHARED),
    ),
    "torchvision.io.image": (
        Native("read_file", Argument(0, "path"), "read"),
        Native("write_file", Argument(0, "filename"), "write"),
    ),
    "safetensors": (
        Native("serialize_file", Argument(1, "filename"), "write"),
        Native("safe_open", Argument(0, "filename"), "read"),
    ),
    "tokenizers": (
        Native("Tokenizer.save", Argument(1, "path"), "write"),
        Native("Tokenizer.from_file", Argument(0, "path"), "read"),
    ),
    "cv2": (
        Native("imread", Argument(0, "filename"), "read"),
        Native("imwrite", Argument(0, "filename"), "write"),
        Native("VideoCapture", Argument(0, "filename"), "read"),
        Native("VideoWriter", Argument(0, "filename"), "write"),
    ),
    "h5py": (Native("File.__init__", Argument(1, "name"), _mode(2)),),
    "pyarrow": (
        Native("memory_map", Argument(0, "path"), _mode(1)),
        Native("OSFile", Argument(0, "path"), _mode(1)),
    ),
    "pyarrow.parquet.core": (
        Native("ParquetWriter.__init__", Argument(1, "where"), "write"),
        Native("ParquetFile.__init__", Argument(1, "source"), "read"),
        Native("read_table", Argument(0, "source"), "read"),
    ),
    "sqlite3": _SQLITE,
    "sqlite3.dbapi2": _SQLITE,
    "socket": (
        Native("socket.bind", Argument(1), "write"),
        Native("socket.connect", Argument(1), "read"),
        Native("socket.connect_ex", Argument(1), "read"),
    ),
}
