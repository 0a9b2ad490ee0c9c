import torch

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

offset = torch.zeros(3, requires_grad=True).to(device).detach().requires_grad_()
optimizer = torch.optim.SGD([offset], lr=0.25)

for _ in range(2):
    optimizer.zero_grad()
    (offset - 1).pow(2).sum().backward()
    optimizer.step()
print(offset.tolist())
