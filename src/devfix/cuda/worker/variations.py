"""Other values for the chosen stand-ins, on which a wrong rewrite may show."""

from __future__ import annotations

from collections.abc import Iterator

from .protocol import Job


def variations(job: Job, choice: list[int]) -> Iterator[tuple[str, list[str]]]:
    """The chosen stand-ins; with float64; with gradients; with other ints and lists."""
    yield "", job.bindings(choice)
    chosen = list(zip(job.stand_ins, choice, strict=True))
    floats = [
        at for at, (line, index) in enumerate(chosen) if line.sorts[index].startswith("float32 ")
    ]

    def changed(options: dict[int, str]) -> list[str]:
        lines = job.bindings(choice)
        for at, option in options.items():
            lines[at] = chosen[at][0].before + option + chosen[at][0].after
        return lines

    if floats:
        for label, call in (("float64", "double"), ("gradients", "requires_grad_")):
            options = {at: f"{chosen[at][0].options[chosen[at][1]]}.{call}()" for at in floats}
            yield f" with {label}", changed(options)
    for at, (line, index) in enumerate(chosen):
        sort = line.sorts[index]
        if sort in ("int", "list", "array"):
            kin = [o for o, s in zip(line.options, line.sorts, strict=True) if s == sort]
            for option in [o for o in kin if o != line.options[index]][:2]:
                yield f" with `{line.before}{option}{line.after}`", changed({at: option})
