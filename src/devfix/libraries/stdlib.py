"""The standard library, and the progress bars and loggers that stand beside it."""

from devfix.libraries.effects import Counts, Effects, Harmless, Iterates, Makes, each

EFFECTS: Effects = {
    **each(Harmless(), "print repr id format callable issubclass", "builtins."),
    **each(Harmless(), "logging.* warnings.* time.* json.* os.* wandb.*"),
    "math.*": Makes("number"),
    **each(Iterates(), "itertools.islice itertools.cycle rich.progress.track"),
    **each(Iterates(), "tqdm.tqdm tqdm.*.tqdm tqdm.tqdm_notebook"),
    **each(Counts(), "tqdm.trange tqdm.*.trange"),
}

# The method by which an `ExitStack` enters a context manager.
ENTERS_CONTEXT = "enter_context"
