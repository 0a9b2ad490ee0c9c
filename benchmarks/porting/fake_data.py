"""Random data of the right shape, for programs whose own has to be downloaded."""

import pickle

import numpy as np
import torch


def _at(tree, name):
    (tree / name).parent.mkdir(parents=True, exist_ok=True)
    return tree / name


def binary_images(tree, random):
    images = (random.random((2, 400, 784)) < 0.2).astype("float32")
    np.savez(_at(tree, "images.npz"), train_data=images[0], valid_data=images[1])


def time_series(tree, random):
    np.savetxt(_at(tree, "series.txt"), random.random((400, 8)), delimiter=",")
    _at(tree, "model/.keep").touch()


def exchange_rates(tree, random):
    rates = random.random((400, 8))
    np.savetxt(_at(tree, "datasets/financial/exchange_rate.txt"), rates, delimiter=",")


def stress_fields(tree, random):
    for name in ("mask", "sigma"):
        path = _at(tree, f"data/elastic2/Random_UnitCell_{name}_10_interp.npy")
        np.save(path, random.random((41, 41, 1200), "float32"))


def sentences(tree, random):
    for name in ("train", "valid", "test"):
        lines = (" ".join(map(str, it)) for it in random.integers(0, 50, (200, 12)))
        _at(tree, f"text/{name}.txt").write_text("\n".join(lines))


def triples(tree, random):
    facts = random.integers(0, (30, 3, 30), (400, 3))
    skipped = {(one, relation): [0] for one in range(30) for relation in range(6)}
    files = dict.fromkeys(("train", "valid", "test"), facts)
    for name, data in (files | {"to_skip": {"lhs": skipped, "rhs": skipped}}).items():
        _at(tree, f"data/WN/{name}.pickle").write_bytes(pickle.dumps(data))
    # setuptools no longer has it.
    _at(tree, "pkg_resources.py").write_text("resource_filename = lambda package, path: path\n")


def later_gym(tree, random):
    """gym 0.26 does not work with NumPy 2, and its successor has the same interface."""
    seeded = "import numpy.random\nnumpy.random.bit_generator.randbits = lambda bits: 0\n"
    _at(tree, "gym.py").write_text(f"from gymnasium import *\n{seeded}")


def graph_with_autoencoder(tree, random):
    labels = np.arange(200) % 4
    np.savetxt(_at(tree, "data/dblp.txt"), random.random((200, 334)) + np.eye(4, 334)[labels] * 9)
    np.savetxt(_at(tree, "data/dblp_label.txt"), labels, fmt="%d")
    np.savetxt(_at(tree, "graph/dblp_graph.txt"), random.integers(0, 200, (600, 2)), fmt="%d")
    names = ["enc_1", "enc_2", "enc_3", "z_layer", "dec_1", "dec_2", "dec_3", "x_bar_layer"]
    widths = (334, 500, 500, 2000, 10, 2000, 500, 500, 334)
    torch.manual_seed(0)
    layers = dict(zip(names, map(torch.nn.Linear, widths, widths[1:]), strict=True))
    torch.save(torch.nn.ModuleDict(layers).state_dict(), _at(tree, "data/dblp.pkl"))


def write(kind, tree):
    globals()[kind](tree, np.random.default_rng(0))
