"""Scripts and notebooks: finding them, reading them, and writing them back."""

from devfix.sources.files import decode, encode, read
from devfix.sources.source import Position, Script, Source, SourceError, TextEdit

__all__ = ["Position", "Script", "Source", "SourceError", "TextEdit", "decode", "encode", "read"]
