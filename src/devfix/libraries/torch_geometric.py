"""PyTorch Geometric: its layers, and graphs that move as a whole."""

from devfix.libraries.effects import Effects, Follows, Model, ModuleBase, Samples, each, names

_GRAPH = names("x y pos batch edge_index edge_attr edge_weight train_mask val_mask test_mask")
_LAYER = Model(inputs=2, keywords=names("x edge_index edge_attr edge_weight"), gives_tensor=True)

EFFECTS: Effects = {
    **each(
        _LAYER,
        "GCNConv SAGEConv GATConv GATv2Conv GraphConv TransformerConv",
        "torch_geometric.nn.",
    ),
    "torch_geometric.*MessagePassing": ModuleBase(),
    "torch_geometric.nn.global_*_pool": Follows(),
    "torch_geometric.datasets.[A-Z]*": Samples(_GRAPH),
    **each(Samples(_GRAPH, batched=True), "loader.DataLoader data.DataLoader", "torch_geometric."),
}
