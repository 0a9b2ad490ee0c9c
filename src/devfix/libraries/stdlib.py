"""The standard library, and the progress bars, loggers and test runners that stand beside it."""

from devfix.libraries.effects import Counts, Effects, Harmless, Iterates, Makes, each, names

EFFECTS: Effects = {
    **each(Harmless(), "print repr id format callable issubclass", "builtins."),
    **each(Harmless(), "logging.* warnings.* time.* json.* os.* wandb.*"),
    "math.*": Makes("number"),
    **each(Iterates(), "itertools.islice itertools.cycle rich.progress.track"),
    **each(Iterates(in_order=True), "tqdm.tqdm tqdm.*.tqdm tqdm.tqdm_notebook"),
    **each(Counts(), "tqdm.trange tqdm.*.trange"),
}

EXIT_STACK = "ExitStack"
# The method by which it enters a context manager.
ENTERS_CONTEXT = "enter_context"

LOGGING_METHODS = names("info debug warning")

PARSER = "argparse.ArgumentParser"
# The second gives the options together with what is left over.
PARSE_ALL, PARSE_KNOWN = "parse_args", "parse_known_args"
PARSING_METHODS = (PARSE_ALL, PARSE_KNOWN)
# The dotted names of a parser's methods that end the program.
PARSER_EXITS = {method: f"{PARSER}().{method}" for method in ("error", "exit")}

# Calls that do not return.
EXITS = names("sys.exit builtins.exit builtins.quit os._exit pytest.skip") | {
    *PARSER_EXITS.values()
}
# The last names of context managers whose body is expected to raise.
EXPECTING_ERRORS = names("raises suppress xfail assertRaises assertRaisesRegex")
# After one of these, the second file holds what the first did.
COPYING_FILES = names("shutil.copy shutil.copy2 shutil.copyfile shutil.move os.rename os.replace")
