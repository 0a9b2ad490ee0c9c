"""Why no snippet can be made, and regular expressions for the errors that one may raise."""

from __future__ import annotations

import re

from devfix.libraries import errors

NEEDS_CPU = "|".join(map(re.escape, errors.NEEDS_CPU))
# A snippet does nothing else that these looser words could be about.
_LOOSER = ("same device", "not available", "CUDA error", "must not be negative")
DEVICE_ERROR = "|".join(map(re.escape, (*errors.DEVICE_ERRORS, *_LOOSER)))
ASSERTION = "^AssertionError: (?!Torch not compiled|Invalid device id)"


class NoSnippet(Exception):
    """No snippet can be made of this code. The message says why."""
