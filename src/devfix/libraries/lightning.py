"""Lightning and its Fabric, under both of their names."""

from devfix.libraries.effects import (
    Device,
    Driver,
    Effects,
    Harmless,
    HookArguments,
    ModuleBase,
    Moves,
    Runs,
    each,
    names,
)

_STEP: HookArguments = ("batch", "number")
# These may move things, so they come first.
_FIRST: dict[str, HookArguments] = {"setup": (), "on_*_start": (), "on_*_transfer": ()}
_VALIDATION: dict[str, HookArguments] = {"validation_step": _STEP, "on_validation_epoch_end": ()}
_TRAINER = Driver(
    {
        "fit": Runs({**_FIRST, "training_step": _STEP, **_VALIDATION}, on_argument=True),
        "validate": Runs({**_FIRST, **_VALIDATION}, on_argument=True),
        "test": Runs({**_FIRST, "test_step": _STEP, "on_test_epoch_end": ()}, on_argument=True),
        "predict": Runs({**_FIRST, "predict_step": _STEP}, on_argument=True),
    },
    switches=names("accelerator gpus"),
)
_FABRIC = Driver(
    {
        "device": Device(),
        **each(Moves(), "setup setup_module setup_dataloaders to_device"),
        **each(Harmless(), "backward print log launch barrier save"),
    },
    switches=names("accelerator"),
)
_MODULE = ModuleBase(has_device=True, misses_outer_moves=True)
_PACKAGES = ("lightning", "lightning.pytorch", "pytorch_lightning")

EFFECTS: Effects = {
    **{f"{package}.Trainer": _TRAINER for package in _PACKAGES},
    **each(_FABRIC, "lightning.Fabric lightning.fabric.Fabric lightning_fabric.Fabric"),
    **each(_MODULE, "lightning.*LightningModule pytorch_lightning.*LightningModule"),
}
MOVES_BATCHES = ("lightning.Fabric", "lightning.fabric", "lightning_fabric")
