"""Runs a whole program on emulated CUDA and reports what it sees as lines of JSON.

Each event has an "event" key:

- "fault": a placement rule failed; the user's stack, and where each operand came from.
- "pinned": the tensor made at a site has a use that needs it on the CPU; in a suite, "at" where.
- "crash": an exception ended the program.
- "reached": a watched line ran.
- "stepped", "printed": a result, with the number of random draws on each GPU so far. A step also
  has the "devices" of its parameters, by type.
- "autocast", "counted": the program used mixed precision; it asked how many GPUs there are.
- "asked for mps": it tested whether there is MPS.
- "joined", "unchosen": a rank started its group; it communicates on a GPU that is not current.
- "stalled": the ranks wait for one another for good. `devfix` adds where each was "last seen".
- "escaped": a process was started that emulation cannot follow.
- "notice": something for the user to read.
- "started", "stopped": emulation is in place; the step limit ended the program.
"""
