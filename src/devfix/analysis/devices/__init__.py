"""Tensors, modules and their places: what the interpreter of `python` is run for."""
