import torch
from positions import with_positions


def test_each_token_gets_its_position():
    assert with_positions(torch.zeros(3)).tolist() == [0, 1, 2]
