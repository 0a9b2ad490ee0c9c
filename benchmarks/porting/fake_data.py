"""Random data of the right shape, for programs whose own has to be downloaded."""

import pickle

import numpy as np
import scipy.sparse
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


def interactions(tree, random):
    for name in ("trnMat", "tstMat"):
        matrix = scipy.sparse.coo_matrix((random.random((60, 80)) < 0.2).astype(float))
        _at(tree, f"data/yelp/{name}.pkl").write_bytes(pickle.dumps(matrix))


def graph_with_autoencoder(tree, random):
    labels = np.arange(200) % 4
    np.savetxt(_at(tree, "data/dblp.txt"), random.random((200, 334)) + np.eye(4, 334)[labels] * 9)
    np.savetxt(_at(tree, "data/dblp_label.txt"), labels, fmt="%d")
    np.savetxt(_at(tree, "graph/dblp_graph.txt"), random.integers(0, 200, (600, 2)), fmt="%d")
    names = "enc_1 enc_2 enc_3 z_layer dec_1 dec_2 dec_3 x_bar_layer".split()
    widths = (334, 500, 500, 2000, 10, 2000, 500, 500, 334)
    torch.manual_seed(0)
    layers = dict(zip(names, map(torch.nn.Linear, widths, widths[1:]), strict=True))
    torch.save(torch.nn.ModuleDict(layers).state_dict(), _at(tree, "data/dblp.pkl"))


def write(kind, tree):
    globals()[kind](tree, np.random.default_rng(0))
