"""Compiled modules, whose state dicts have other keys than those of the modules themselves."""

from __future__ import annotations

from dataclasses import replace

from devfix.analysis import guesses
from devfix.analysis.devices.library_use import LibraryUse
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.values import COMPILED, Module, StateDict
from devfix.analysis.python.values import Value
from devfix.data.facts import CompiledKeys, Saved
from devfix.data.grades import PROVED
from devfix.data.known import Known

_PREFIX = "_orig_mod"


def wrapped(use: LibraryUse) -> Value | None:
    """Another object, with the same parts."""
    module = use.subject
    if use.function != "torch.compile" or not isinstance(module, Module):
        return None
    if use.call.get(None, "disable") or use.call.spread_keywords:
        return None
    return replace(module, settings={**module.settings, COMPILED: True})


def _minds_the_prefix(run: Run) -> bool:
    files = run.reading.program_files()
    return any(_PREFIX in it for file in files if file.may_mention(_PREFIX) for it in file.words)


def check_keys(run: Run, use: LibraryUse) -> None:
    """Before the load, which forgets what the keys were."""
    module, given = use.subject, use.call.get(0, "state_dict")
    state = given.value if given else None
    if use.name != "load_state_dict" or not isinstance(module, Module) or given is None:
        return
    if not isinstance(state, StateDict) or state.prefixed is not False or "module" in module.cells:
        return
    is_compiled = COMPILED in module.settings
    if state.compiled is is_compiled or (state.compiled is None and (is_compiled or run.choosing)):
        return
    saved = state.checkpoint.saved if state.checkpoint else None
    if _minds_the_prefix(run) or (run.choosing and saved is None):
        return
    basis = state.checkpoint.basis if state.checkpoint else PROVED
    basis |= guesses.SOME_PATHS if state.compiled is None or run.choosing else PROVED
    run.report(CompiledKeys(run.site(use.call.node), 1, saved, given.node, not is_compiled), basis)


def holds_compiled(contents: Known) -> bool:
    is_compiled = contents.kind == "state" and contents.name is not None
    return is_compiled or any(map(holds_compiled, contents.items.values()))


def with_keys(saved: Saved, seen: Saved) -> Saved:
    """`saved`, with what another reading of the same call has `seen` of its keys."""

    def merged(ours: Known, theirs: Known) -> Known:
        if ours.kind == theirs.kind == "state":
            return replace(ours, name=theirs.name)
        items = {key: merged(it, theirs.items.get(key, it)) for key, it in ours.items.items()}
        return replace(ours, items=items)

    return replace(saved, contents=merged(saved.contents, seen.contents))
