"""Small random device programs. Most steps are written rightly, and a few slip.

Every tensor is 4 by 4, so a program can fail only because of a device. Each step runs on some
machine, and draws are seeded, so two runs can be compared.
"""

import random
import re
import textwrap
from pathlib import Path

PREAMBLE = """\
import copy

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
use_cuda = torch.cuda.is_available()
device = torch.device("cuda" if use_cuda else "cpu")
"""

FACTORIES = [
    "torch.ones(4, 4{})",
    "torch.eye(4{})",
    "torch.full((4, 4), 0.5{})",
    "torch.arange(16.0{}).view(4, 4)",
    "torch.linspace(0, 1, 4{}).repeat(4, 1)",
    "torch.tensor([[0.5, 1.0, 2.0, 3.0]] * 4{})",
]
UNPLACED = [
    "torch.from_numpy(np.ones((4, 4), dtype=np.float32))",
    "torch.FloatTensor([[1, 2, 3, 4]] * 4)",
    "torch.rand(4, 4)",
    "torch.randn(4, 4)",
]
UNARY = [
    "{}.tanh()",
    "F.relu({})",
    "{}.t()",
    "{}.detach()",
    "{}.float()",
    "{}.softmax(dim=1)",
    "torch.ones_like({})",
    "{}.new_ones(4, 4)",
    "({} * torch.tensor(0.5))",
]
BINARY = [
    "{} + {}",
    "{} * {}",
    "{} @ {}",
    "torch.maximum({}, {})",
    "torch.cat([{}, {}])[2:6]",
    "torch.stack(({}, {})).mean(0)",
    "{}.masked_fill({} > 1, 0.0)",
    "torch.where({} > 1, {}, 0.5)",
    "{} * {}.mean()",
    "{} + F.mse_loss({}, torch.zeros(4, 4, device=device))",
    "{}[{}.argmax(1)]",
    "{}[{}.argmax() % 4].repeat(4, 1)",
    "torch.eye(4)[{}.argmax(1)] * {}",
    "{}.gather(1, {}.argsort(1))",
]
# These are legal wherever the two are.
TOLERANT = [
    "{0} * {1}.mean().item()",
    "{0} + {1}.to({0}.device)",
    "{0} - {1}.type_as({0})",
    "{0} + {1}.to({0})",
    "{0}[{1}.argmax(1).cpu()]",
    "{0}.clone().copy_({1})",
]
# Each takes both branches in a loop of two turns.
TESTS = ["{} == 0", "{} % 2", "{} > 0"]
IDIOMS = Path(__file__).with_name("idioms.txt").read_text().split("\n\n")[1:]


def indent(lines):
    return [textwrap.indent(line, "    ") for line in lines]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.slips = self.random.choice([0.0, 0.05, 0.1, 0.2, 0.3])
        self.definitions = []
        self.names = 0
        self.depth = 0
        self.tensors = ["a", "b", "c"]

    def pick(self, *options):
        return self.random.choice(options)

    def slip(self):
        return self.random.random() < self.slips

    def name(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def tensor(self):
        return self.pick(*self.tensors)

    def move(self):
        if self.slip():
            return self.pick("", "", "", ".cpu()", ".cuda()")
        return self.pick(".to(device)", ".to(device)", ".to(device=device)")

    def factory(self):
        if self.random.random() < 0.3:
            return self.pick(*UNPLACED) + self.move()
        made = self.pick(*FACTORIES)
        if self.random.random() < 0.5:
            return made.format("") + self.move()
        return made.format("" if self.slip() else ", device=device")

    def operand(self):
        return self.pick(
            self.tensor, self.tensor, self.factory, lambda: self.pick(*UNARY).format(self.tensor())
        )()

    def expression(self):
        if self.random.random() < 0.25:
            return self.pick(*TOLERANT).format(self.tensor(), self.pick(self.operand(), "table"))
        return self.pick(*BINARY).format(self.operand(), self.operand())

    def block(self, most):
        steps = [self.assign] * 3 + [self.moving, self.update, self.to_numpy, self.container]
        steps += [self.at_home, self.helper, self.layer, self.module] + [self.idiom] * 8
        if self.depth < 2:
            steps += [self.branch, self.loop, self.batches, self.training]
        self.depth += 1
        lines = []
        for _ in range(self.random.randint(1, most)):
            # The output then shows how far a failing program came.
            lines += [*self.pick(*steps)(), f"print({self.name('step')!r})"]
        self.depth -= 1
        return lines

    def idiom(self):
        target = self.tensor()
        holes = {
            "a": lambda: target,
            "x": self.operand,
            "made": lambda: self.pick(*FACTORIES, *UNPLACED).format(""),
            "move": self.move,
            "home": lambda: "" if self.slip() else ".cpu()",
        }
        text = re.sub(r"_N\b", self.name(""), self.pick(*IDIOMS))
        text = re.sub(r"\$(\w+)", lambda hole: holes[hole[1]](), text)
        return [line for line in text.splitlines() if not line.startswith("#")]

    def assign(self):
        return [f"{self.tensor()} = ({self.expression()}).tanh()"]

    def moving(self):
        name = self.tensor()
        move = f"{name}.to(device)" if self.slip() or self.slip() else f"{name} = {name}.to(device)"
        return [f"{name} = {self.pick(*FACTORIES).format('')}", move]

    def update(self):
        name, value = self.tensor(), self.operand()
        change = self.pick("{} += {}", "{}.mul_({})", "{}[:2] = {}[:2]", "{}[0] += {}[0]")
        work = self.name("work")
        return [f"{work} = {name}.clone()", change.format(work, value), f"{name} = {work}.tanh()"]

    def to_numpy(self):
        name, home = self.tensor(), "" if self.slip() else ".cpu()"
        if self.random.random() < 0.3:
            kept = self.name("kept")
            fill = f"{kept}.append({name}.sum(){self.pick(home, home and '.item()')})"
            return [f"{kept} = []", fill, f"print(np.mean({kept}).round(2))"]
        array = self.pick(f"{name}{home}.numpy()", f"np.asarray({name}{home})")
        return [f"print({array}.sum().round(2))"]

    def at_home(self):
        """A tensor that one use needs on the CPU, and perhaps another on the device."""
        name, target = self.name("home"), self.tensor()
        uses = [
            self.pick(f"print({name}.numpy().sum())", f"print(({name} + table).sum().item())"),
            f"{target} = {target} * {name}{self.move()}",
        ]
        self.random.shuffle(uses)
        dropped = [f"{name}.to(device)"] * (self.random.random() < 0.2)
        return [f"{name} = {self.pick(*FACTORIES).format('')}", *dropped, *uses]

    def container(self):
        name, first, second = self.name("held"), self.operand(), self.operand()
        built, keys = self.pick(
            (f"[{first}, {second}]", (0, 1)),
            (f"({first}, {second})", (0, -1)),
            (f"{{'x': {first}, 'y': {second}}}", ("x", "y")),
        )
        lines = [f"{name} = {built}"]
        if self.random.random() < 0.4:
            each = f"[item{self.move()} for item in {name}]"
            if keys[0] == "x":
                each = f"{{key: item{self.move()} for key, item in {name}.items()}}"
            lines.append(f"{name} = {f'{name}.to(device)' if self.slip() else each}")
        return [*lines, f"{self.tensor()} = {name}[{keys[0]!r}] * {name}[{keys[1]!r}]"]

    def branch(self):
        # Nested tests could contradict each other, so each inner one has a loop of its own.
        turn = self.name("turn")
        by_machine = self.depth == 1 and self.random.random() < 0.3
        test = "use_cuda" if by_machine else self.pick(*TESTS).format(turn)
        lines = [f"if {test}:", *indent(self.block(2))]
        if not by_machine and self.random.random() < 0.5:
            lines += ["else:", *indent(self.block(2))]
        return lines if by_machine else self.looped(turn, lines)

    def loop(self):
        return self.looped("_", self.block(3))

    def looped(self, name, lines):
        return [f"for {name} in range(2):", *indent(lines)]

    def helper(self):
        name, outer, self.tensors = self.name("helper"), self.tensors, ["x", "y"]
        body = [
            *self.pick(list, self.assign, self.moving, self.update)(),
            "return " + self.expression(),
        ]
        self.tensors = outer
        self.definitions.append("\n".join([f"def {name}(x, y):", *indent(body)]))
        calls = self.random.randint(1, 2)
        return [
            f"{self.tensor()} = {name}({self.operand()}, {self.operand()}).tanh()"
            for _ in range(calls)
        ]

    def placed(self, name, built):
        if self.random.random() < 0.5:
            return [f"{name} = {built}{self.move()}"]
        move = self.move()
        return [f"{name} = {built}", *[f"{name}{move}"] * bool(move)]

    def layer(self):
        name = self.name("net")
        built = self.pick(
            "nn.Linear(4, 4)", "nn.Sequential(nn.Linear(4, 4), nn.ReLU())", "nn.Tanh()"
        )
        if self.random.random() < 0.25:
            call = f"{name}({self.operand()}, {self.factory()}[:1])[0]"
            return [*self.placed(name, "nn.GRU(4, 4)"), f"{self.tensor()} = {call}.detach()"]
        return [*self.placed(name, built), f"{self.tensor()} = {name}({self.operand()}).detach()"]

    def module(self):
        kind, name = self.name("Net"), self.name("net")
        made = self.pick(*FACTORIES).format("")
        keeps = self.pick(
            f"self.register_buffer('bias', {made})", f"self.bias = nn.Parameter({made})"
        )
        layers = "[nn.Linear(4, 4) for _ in range(2)]"
        fresh = self.pick(*FACTORIES).format("" if self.slip() else ", device=x.device")
        self.definitions.append(
            f"""\
class {kind}(nn.Module):
    def __init__(self):
        super().__init__()
        {f"self.bias = {made}" if self.slip() else keeps}
        self.layers = {layers if self.slip() else f"nn.ModuleList({layers})"}
        self.head = nn.Linear(4, 4)

    def forward(self, x):
        for layer in self.layers:
            x = layer(x) + self.bias
        return self.head(x * {fresh}).tanh()"""
        )
        lines = self.placed(name, f"{kind}()")
        if self.random.random() < 0.3:
            lines.append(f"{name}.head = nn.Linear(4, 4){self.move()}")
        return [*lines, f"{self.tensor()} = {name}({self.operand()}).detach()"]

    def batches(self):
        x, y, target = self.name("x"), self.name("y"), self.tensor()
        loader = "DataLoader(TensorDataset(torch.ones(8, 4), torch.ones(8, 4)), batch_size=4)"
        moves = [f"{x}, {y} = {x}{self.move()}, {y}{self.move()}"]
        if self.random.random() < 0.5:
            moves = [f"{'' if self.slip() else f'{each} = '}{each}.to(device)" for each in (x, y)]
        use = f"{target} = ({target} + {x} * {y}).tanh()"
        return [f"for {x}, {y} in {loader}:", *indent([*moves, use])]

    def training(self):
        net, optimizer = self.name("net"), self.name("optimizer")
        kind = self.pick("Adam", "Adagrad", "SGD", "RMSprop")
        setup = [f"{net}.to(device)", f"{optimizer} = torch.optim.{kind}({net}.parameters(), 0.1)"]
        if self.slip() or self.random.random() < 0.2:
            setup.reverse()
        weight = f"weight=torch.ones(4){self.move()}"
        loss = self.pick(
            f"F.mse_loss({net}({self.operand()}), {self.operand()})",
            f"nn.CrossEntropyLoss({weight})({net}({self.operand()}), {self.tensor()}.argmax(1))",
        )
        step = [f"{optimizer}.zero_grad()", f"{loss}.backward()", f"{optimizer}.step()"]
        return [f"{net} = nn.Linear(4, 4)", *setup, *self.looped("_", step)]

    def program(self):
        body = [
            "table = torch.ones(4, 4)",
            *(f"{name} = {self.factory()}" for name in self.tensors),
        ]
        body += self.block(5)
        body += [f"print(round({name}.sum().item(), 2))" for name in self.tensors]
        first, *rest = body
        if self.random.random() < 0.5:
            rest = ["def main():", *indent(rest), "main()"]
        return "\n".join([PREAMBLE + first, *self.definitions, *rest, ""])


def program(seed):
    return Writer(seed).program()
