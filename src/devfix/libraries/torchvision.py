"""torchvision: its models, data sets and transforms."""

from devfix.libraries.effects import (
    Effects,
    Follows,
    Harmless,
    Makes,
    Model,
    Pipeline,
    Samples,
    Transform,
    Unreadable,
    each,
    names,
)

_MODEL = Model(parts=names("features classifier fc head heads conv[0-9] layer[0-9] backbone"))

EFFECTS: Effects = {
    **each(
        Unreadable(), "*get_*weight* *list_* *get_model_builder *_Weights*", "torchvision.models."
    ),
    **each(Unreadable(), "*_utils.* feature_extraction.*", "torchvision.models."),
    "torchvision.models.*.[A-Z]*": Unreadable(),
    "torchvision.models.[a-z_]*": _MODEL,
    "torchvision.datasets.[A-Z]*": Samples(),
    "torchvision.datasets.__any__": Samples(),
    **each(Makes("tensor"), "io.read_image transforms.functional.to_tensor", "torchvision."),
    "torchvision.transforms.ToTensor": Transform(Makes("tensor")),
    "torchvision.transforms.Normalize": Transform(Follows()),
    "torchvision.transforms.Compose": Pipeline(custom_steps=names("Lambda")),
    "torchvision.utils.make_grid": Follows(),
    "torchvision.utils.save_image": Harmless(),
}
