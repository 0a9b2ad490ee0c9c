"""How each call into torch is run: where its tensors must be, and where its results are."""
