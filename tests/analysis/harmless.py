"""Changes to a program that leave what it does alone. Each takes one file's text."""

import ast
import io
import itertools
import re
import tokenize

TEMPTING = (
    "x = x.to(device)",
    "needs cuda: call model.cuda() unless torch.cuda.is_available() is false",
    "runs on the cpu only, see .cpu() and map_location",
    "the prefetcher moves each batch, as accelerate would in accelerator.prepare(loader)",
    "test: skip without a gpu",
    "torch.set_default_device(device)",
    "global device",
    "cuda",
    "device",
    "prefetch",
)
FILE_NAMES = ("latest.py", "contest.py", "attested.py", "workbench.py", "ratio.py")
ALIASES = {"torch": "th", "nn": "layers", "F": "fn", "np": "numeric", "DataLoader": "Feed"}
PREFETCH = "prefetch_factor=2"
UNUSED_IMPORTS = ("import contextlib as unused", "from itertools import tee", "import timeit")
UNUSED_FUNCTIONS = (
    "def latest_contest(scores):\n    return sorted(scores)[-1]\n",
    'def usage():\n    return "pass --device cuda to test prefetch with accelerate"\n',
)
DECORATORS = (
    "def announced(function):\n    return function\n",
    "def announced(function):\n"
    "    def announcing(*given, **named):\n"
    "        print(function)\n"
    "        return function(*given, **named)\n"
    "    return announcing\n",
)
DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


def _nodes(text, kinds):
    return [node for node in ast.walk(ast.parse(text)) if isinstance(node, kinds)]


def _edited(text, edits):
    """Each edit is a line, a column in bytes, how many bytes go, and what comes."""
    lines = text.encode().splitlines(keepends=True)
    for line, column, length, new in sorted(edits, reverse=True):
        old = lines[line - 1]
        lines[line - 1] = old[:column] + new.encode() + old[column + length :]
    return b"".join(lines).decode()


def _tokens(text):
    """Those outside f-strings, each with its line and its end in bytes."""
    depth = 0
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        kind = tokenize.tok_name[token.type]
        depth += (kind == "FSTRING_START") - (kind == "FSTRING_END")
        if not depth and token.start[0] == token.end[0]:
            yield token, token.end[0], len(token.line[: token.end[1]].encode())


def _first_line(node):
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def _before(node, line):
    return _first_line(node), 0, 0, f"{' ' * node.col_offset}{line}\n"


def _at_the_top(text, addition):
    for statement in ast.parse(text).body:
        is_prose = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        if not is_prose and getattr(statement, "module", "") != "__future__":
            return _edited(text, [(_first_line(statement), 0, 0, addition)])
    return text + addition


def comments(text, random):
    ends = [
        (line, end - 1) for it, line, end in _tokens(text) if it[:2] == (tokenize.NEWLINE, "\n")
    ]
    chosen = [end for end in ends if random.random() < 0.5]
    return _edited(text, [(*end, 0, f"  # {random.choice(TEMPTING)}") for end in chosen])


def docstrings(text, random):
    owners = [it for it in _nodes(text, DEFINITIONS) if it.body[0].lineno > it.lineno]
    text = _edited(text, [_before(it.body[0], repr(random.choice(TEMPTING))) for it in owners])
    return text if "__future__" in text else f'"""{random.choice(TEMPTING)}"""\n{text}'


def decorator(text, random):
    plain = [it for it in _nodes(text, ast.FunctionDef) if not it.decorator_list]
    if not plain:
        return text
    text = _edited(text, [_before(random.choice(plain), "@announced")])
    return _at_the_top(text, random.choice(DECORATORS))


def prefetch_factor(text, random):
    if "num_workers" not in text or "prefetch_factor" in text:
        return text
    workers = [it for it in _nodes(text, ast.keyword) if it.arg == "num_workers"]
    some = [it for it in workers if getattr(it.value, "value", None) != 0]
    edits = [(it.lineno, it.col_offset, 0, f"{PREFETCH}, ") for it in some]
    return _edited(text, edits)


def unused_import(text, random):
    return _at_the_top(text, random.choice(UNUSED_IMPORTS) + "\n")


def unused_function(text, random):
    return _at_the_top(text, random.choice(UNUSED_FUNCTIONS))


def reflow(text, random):
    breaks, depth = [], 0
    for token, line, end in _tokens(text):
        if token.type == tokenize.OP:
            depth += (token.string in "([{") - (token.string in ")]}")
            if depth and token.string in "([{,." and random.random() < 0.4:
                breaks.append((line, end, 0, "\n" + " " * random.randrange(12)))
    return _edited(text, breaks)


def aliases(text, kept):
    """The text with other names for what it imports, but for `kept`; and each one's old name."""
    tree = list(ast.walk(ast.parse(text)))
    imported = [it for it in tree if isinstance(it, ast.alias)]
    names = [it for it in tree if isinstance(it, ast.Name)]
    fixed = {it.id for it in names if not isinstance(it.ctx, ast.Load)} | {"*", "annotations"}
    fixed |= {it.arg for it in tree if isinstance(it, ast.arg)} | kept
    fixed |= {it.name for it in tree if isinstance(it, DEFINITIONS)}
    # `import torch.nn` binds `torch`, and cannot bind it under another name.
    fixed |= {it.name.split(".")[0] for it in imported if "." in it.name and not it.asname}
    spare = (f"imported{number}" for number in itertools.count())
    words = set(re.findall(r"\w+", text))
    new, edits = {}, []
    for each in imported:
        old = each.asname or each.name.split(".")[0]
        if old not in fixed:
            usual = ALIASES.get(old, old)
            new.setdefault(old, next(spare) if usual in words else usual)
            length = each.end_col_offset - each.col_offset
            edits.append((each.lineno, each.col_offset, length, f"{each.name} as {new[old]}"))
    edits += [(it.lineno, it.col_offset, len(it.id), new[it.id]) for it in names if it.id in new]
    return _edited(text, edits), {alias: old for old, alias in new.items()}


# In an order in which none spoils the next.
IN_TEXT = (prefetch_factor, decorator, unused_function, unused_import, docstrings, comments, reflow)
