"""timm's models."""

from devfix.libraries.effects import Effects, Model, each, names

_MODEL = Model(parts=names("features classifier fc head conv[0-9] layer[0-9]"))

EFFECTS: Effects = each(_MODEL, "timm.create_model timm.models.create_model")
MOVES_BATCHES = ("timm.data.create_loader",)
