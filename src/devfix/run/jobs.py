"""What the summary says of a job: why it stopped, and what of it was not seen."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from devfix.cuda.trace.stacks import Json
from devfix.display import listed, printable, relative
from devfix.libraries import errors
from devfix.run.launching import Outcome

_MOST_COMMANDS = 3


def ranks_named(ranks: Sequence[int]) -> str:
    *most, last = map(str, sorted(set(ranks)))
    return f"ranks {', '.join(most)} and {last}" if most else f"rank {last}"


def _place(line: Sequence[str | int] | None) -> str:
    return f" at {printable(relative(str(line[0])))}:{line[1]}" if line else ""


def describe(outcome: Outcome) -> Iterator[str]:
    if stalls := outcome.of("stalled"):
        yield f"a collective never completed, so all ranks were stopped: {_stall(stalls[0])}"
    elif outcome.status and outcome.of("last seen") and not outcome.interrupted:
        yield from _deaths(outcome)
    if (unchosen := outcome.of("unchosen")) and not outcome.faults:
        yield (
            f"no `torch.cuda.set_device` goes with `init_process_group`{_place(unchosen[0]['at'])}."
            " This run did not need one, but a bare `cuda` or an object collective would"
        )
    if commands := list(dict.fromkeys(it["command"] for it in outcome.of("escaped"))):
        shown = [f"`{printable(command[:120])}`" for command in commands]
        yield f"ran outside emulation, and so was not checked: {listed(shown, _MOST_COMMANDS)}"


def _stall(stall: Json) -> str:
    def state(rank: Json) -> str:
        idle = rank["idle"]
        if idle is None:
            return "has ended"
        doing = f"waits in {idle['waits']}" if idle["waits"] else "is idle"
        return doing + _place(idle["at"])

    return "; ".join(f"rank {rank['rank']} {state(rank)}" for rank in stall["ranks"])


def _deaths(outcome: Outcome) -> Iterator[str]:
    crashes = {it["rank"]: it for it in reversed(outcome.of("crash")) if it["rank"] is not None}
    for rank in outcome.of("last seen"):
        crash = crashes.get(rank["rank"])
        if crash is None:
            yield f"rank {rank['rank']} was last seen in {rank['in']}{_place(rank['at'])}"
            continue
        frames = crash["stack"][-1:]
        at = _place([frames[0]["path"], frames[0]["position"][0]] if frames else None)
        if any(words in crash["error"] for words in errors.PEER_IS_GONE):
            yield f"rank {rank['rank']} waited in vain for another{at}"
        else:
            yield f"rank {rank['rank']} failed{at}: {printable(crash['error'].splitlines()[0])}"
