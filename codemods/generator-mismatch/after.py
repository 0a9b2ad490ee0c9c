import torch

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

generator = torch.Generator().manual_seed(7)
latents = torch.randn(2, 4, generator=generator, device=generator.device).to(device)
print(latents.shape)
