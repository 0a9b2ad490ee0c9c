"""The language server: the engine's findings and fixes, over the Language Server Protocol."""

from devfix.server.app import serve

__all__ = ["serve"]
