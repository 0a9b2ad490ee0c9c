"""Examine files in several processes."""

from __future__ import annotations

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool

from devfix.engine.analyser import Analyser
from devfix.engine.examining import Outcome, examine
from devfix.engine.reports import Problem
from devfix.engine.store import Store

# More batches even out the load; fewer keep each worker's imports in its cache.
_BATCHES_PER_WORKER = 12

# Each worker process has its own.
_store: Store
_analyser: Analyser


def examine_all(store: Store, paths: Sequence[str], jobs: int) -> Iterator[tuple[str, Outcome]]:
    """Each path with its outcome, in no fixed order."""
    left = dict.fromkeys(paths)
    batches = _batches(store, paths, jobs * _BATCHES_PER_WORKER)
    for path, outcome in _run(store, batches, jobs):
        del left[path]
        yield path, outcome
    # A worker died. One file at a time shows which file kills it, and spares the rest.
    while left:
        for path, outcome in _run(store, [[path] for path in left], 1):
            del left[path]
            yield path, outcome
        if left:
            path = next(iter(left))
            del left[path]
            message = "the worker process died on this file; it may have run out of memory"
            yield path, Outcome(None, (Problem(path, message),))


def _batches(store: Store, paths: Sequence[str], count: int) -> list[list[str]]:
    """Runs of neighbouring files, which import the same things, of about equal size."""
    share = sum(map(store.size, paths)) / count
    batches: list[list[str]] = [[]]
    size = 0
    for path in paths:
        if size > share:
            batches.append([])
            size = 0
        batches[-1].append(path)
        size += store.size(path)
    return batches


def _run(store: Store, batches: list[list[str]], jobs: int) -> Iterator[tuple[str, Outcome]]:
    """Stops short if a worker dies."""
    # A fork shares the texts and the imported modules, but is safe only without threads.
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    context = multiprocessing.get_context("fork" if can_fork else "spawn")
    others = set(multiprocessing.active_children())
    arguments = (store, gc.get_threshold())
    with ProcessPoolExecutor(min(jobs, len(batches)), context, _start, arguments) as pool:
        try:
            for future in as_completed([pool.submit(_work, batch) for batch in batches]):
                if not isinstance(future.exception(), BrokenProcessPool):
                    yield from future.result()
        except BrokenProcessPool:
            return
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            raise


def _start(store: Store, gc_threshold: tuple[int, int, int]) -> None:
    global _store, _analyser
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.set_threshold(*gc_threshold)
    _store, _analyser = store, Analyser(store.load)


def _work(batch: list[str]) -> list[tuple[str, Outcome]]:
    return [(path, examine(_analyser, _store.current(path))) for path in batch]


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
