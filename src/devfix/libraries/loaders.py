"""Libraries whose loaders may hand out batches that are on a GPU already."""

MOVES_BATCHES = ("fastai", "ffcv", "nvidia.dali")
