"""Find PyTorch device bugs, rewrite them, and check each rewrite by running it.

The names in `__all__` are the public API. Every other module is internal.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from devfix.api import (
        Problem,
        Report,
        Result,
        SettingsError,
        check_paths,
        check_text,
        fix_paths,
        fix_text,
    )
else:
    # The pytest plugin and the command line import this package, and need none of these.
    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'devfix' has no attribute {name!r}")
        from devfix import api

        return getattr(api, name)


__all__ = [
    "Problem",
    "Report",
    "Result",
    "SettingsError",
    "check_paths",
    "check_text",
    "fix_paths",
    "fix_text",
]


def load_ipython_extension(shell: Any) -> None:
    """Called by `%load_ext devfix`."""
    from devfix import ipython

    ipython.load(shell)


def unload_ipython_extension(shell: Any) -> None:
    from devfix import ipython

    ipython.unload(shell)
