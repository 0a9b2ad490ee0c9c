"""PyTorch on XLA devices."""

MOVES_BATCHES = SAVES_FROM_CPU = ("torch_xla",)
