"""An abstract interpreter of Python. It knows nothing of torch; `devices` gives it that."""

# Importing these registers their handlers, before any that a domain puts in their place.
from devfix.analysis.python import (  # noqa: F401
    attributes,
    branches,
    builtins,
    calls,
    escapes,
    functions,
    instances,
    introspection,
    loops,
    statements,
)
