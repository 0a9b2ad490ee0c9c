"""Where CUDA takes a CPU tensor that has dimensions: indexed writes, and unread masks."""

import inspect
from itertools import product

from agreement import fails, reported
from checking import check, find

from devfix.libraries.pytorch_operations import ATTENTION_LAYERS

INDICES = ["torch.arange(3)", "torch.arange(3, device=device)", "[0, 1, 2]", "target > 0", ":"]
ONE_ELEMENT = """
torch.ones(1); torch.ones(1, 1); torch.ones((1,)); torch.ones(size=(1,)); torch.full((1,), 2.0)
torch.ones(one); torch.tensor([2.0]); torch.tensor([[2.0]]); torch.FloatTensor([2.0])
torch.Tensor(1); torch.from_numpy(numpy.array([2.0])).float(); torch.arange(1).float()
row.new_ones(1); -torch.ones(1) * 2; torch.rand(1).exp(); torch.zeros_like(single); single
single + single; row[:1]; row[-1:]; row[1:2]; row[one : one + 1]; row[[0]]; row[0][None]
square[:1, 0]; square[0, :1]; torch.ones(3, 1)[0]; row.sum().view(1); row.sum().reshape(-1)
row.mean().unsqueeze(0); row.sum(0, keepdim=True); torch.ones(3, 1).sum(0); row.topk(1)[0]
row.narrow(0, 0, 1); torch.stack([row.sum()]); torch.tensor(2.0)
"""
THREE_ELEMENTS = """
torch.ones(3); torch.ones(1, 3); torch.full((3,), 1.0); torch.tensor([1.0, 1.0, 1.0]); row
torch.FloatTensor([1, 1, 1]); torch.from_numpy(numpy.ones(3)).float(); row.new_ones(3)
torch.ones(len(row)); row * single; row / row.sum(); row[:3]; square[0]; square[:1]
square.sum(0); row.view(1, -1); row.unsqueeze(0); single.expand(3); torch.zeros_like(row)
torch.cat([single, single, single]); row[torch.arange(3)]
"""
SETUP = "one = 1; single = torch.ones(1); row = torch.ones(3); square = torch.ones(3, 3)"

LAYERS = {
    "MultiheadAttention": "nn.MultiheadAttention(2, 1)",
    "TransformerEncoderLayer": "nn.TransformerEncoderLayer(2, 1, 2)",
    "TransformerDecoderLayer": "nn.TransformerDecoderLayer(2, 1, 2)",
    "TransformerEncoder": "nn.TransformerEncoder(nn.TransformerEncoderLayer(2, 1, 2), 1)",
    "TransformerDecoder": "nn.TransformerDecoder(nn.TransformerDecoderLayer(2, 1, 2), 1)",
    "Transformer": "nn.Transformer(2, 1, 1, 1, 2)",
}
MASKS = [
    "nn.Transformer.generate_square_subsequent_mask(3)",
    "torch.ones(3, 3).triu(1).bool()",
    "torch.zeros(3, 3)",
]


def agree(lines):
    found = reported(lines)
    for line in lines:
        yield (line, "reported" if line in found else "missed"), (line in found) == fails(line)


@check
def an_indexed_write_is_reported_if_it_fails():
    values = ";".join((ONE_ELEMENT + THREE_ELEMENTS).split("\n")).split(";")
    lines = []
    for value in filter(None, values):
        write = f"{SETUP}; target = torch.ones(3, device=device); target[{{}}] = {value}"
        lines += [write.format(index) for index in INDICES]
        lines += [f"{SETUP}; torch.ones(3)[torch.arange(3)] = ({value}).to(device)"]
    yield from agree(lines)


@check
def an_attention_mask_is_reported_if_it_is_read():
    lines = []
    for name, (signature, attentions) in ATTENTION_LAYERS.items():
        parameters = list(inspect.signature(find(name).forward).parameters.values())[1:]
        yield name, [each.name for each in parameters] == signature.split()
        masks = {each for it in attentions for each in (it.mask, it.padding)}
        yield f"masks of {name}", masks == {each for each in signature.split() if "mask" in each}
        inputs = ["torch.ones(3, 1, 2, device=device)"] * sum(
            each.default is each.empty for each in parameters
        )
        for it in attentions:
            for options in product(
                [f"{it.mask}={mask}" for mask in MASKS],
                ["", f"{it.hint}=True", f"{it.hint}=False"],
                ["", f"{it.padding}=torch.zeros(1, 3, device=device)"],
                ["", f"{it.unless}=False"] if it.unless else [""],
            ):
                arguments = ", ".join([*inputs, *filter(None, options)])
                lines.append(f"{LAYERS[name.rpartition('.')[2]]}.to(device)({arguments})")
    yield from agree(lines)
