"""Hugging Face's Accelerate."""

from devfix.libraries.effects import (
    Device,
    Driver,
    Effects,
    Follows,
    Harmless,
    Moves,
    Returns,
    each,
    names,
)

_ACCELERATOR = Driver(
    {
        "device": Device(),
        **each(Moves(), "prepare prepare_model prepare_data_loader"),
        "unwrap_model": Returns(),
        **each(Follows(), "gather gather_for_metrics pad_across_processes reduce"),
        **each(Harmless(), "backward print log accumulate autocast clip_grad_norm_ save"),
        **each(Harmless(), "wait_for_everyone init_trackers end_training save_state"),
    },
    switches=names("cpu device_placement"),
)

EFFECTS: Effects = each(_ACCELERATOR, "accelerate.Accelerator accelerate.accelerator.Accelerator")
MOVES_BATCHES = ("accelerate",)
# A file that calls a method of this name may have been handed an `Accelerator`.
PREPARE = "prepare"
