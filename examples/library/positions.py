"""A library with one device bug, which its CPU test does not show."""

import torch


def with_positions(tokens):
    return tokens + torch.arange(tokens.shape[-1])
