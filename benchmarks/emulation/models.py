"""Trains small third-party models for two steps on the CPU and on a GPU, and compares the losses.

Needs transformers and timm. Usage: devfix run benchmarks/emulation/models.py
Dropout is off, since one seed gives different draws on the two devices.
"""

import copy
import sys

import timm
import torch
import transformers as hf

VOCABULARY = 100


def text_loss(model, device):
    tokens = torch.arange(24).reshape(2, 12).to(device)
    return model(input_ids=tokens, attention_mask=torch.ones_like(tokens), labels=tokens).loss


def image_loss(model, device):
    images = torch.linspace(-1, 1, 4 * 3 * 32 * 32).sin().reshape(4, 3, 32, 32).to(device)
    return torch.nn.functional.cross_entropy(model(images), torch.arange(4, device=device))


def models():
    layers = {"num_hidden_layers": 2, "num_attention_heads": 2, "hidden_size": 32}
    common = {"vocab_size": VOCABULARY, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
    bert = hf.BertConfig(intermediate_size=64, **layers, **common)
    yield "BERT", hf.BertForMaskedLM(bert).eval(), text_loss
    yield "GPT-2", hf.GPT2LMHeadModel(hf.GPT2Config(**layers, **common)).eval(), text_loss
    t5 = hf.T5Config(d_model=32, d_ff=64, num_layers=2, decoder_start_token_id=0, **common)
    yield "T5", hf.T5ForConditionalGeneration(t5).eval(), text_loss
    yield "ResNet", timm.create_model("resnet18", num_classes=4), image_loss
    vit = timm.create_model("vit_tiny_patch16_224", num_classes=4, img_size=32, depth=2)
    yield "ViT", vit, image_loss


def train(model, loss_of, device):
    model = copy.deepcopy(model).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    losses = []
    for _ in range(2):
        optimizer.zero_grad()
        loss = loss_of(model, device)
        assert loss.device.type == device
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    if hasattr(model, "generate") and model.can_generate():
        prompt = torch.tensor([[3, 4, 5]], device=device)
        losses += model.generate(prompt, max_new_tokens=5, do_sample=False)[0].tolist()
    return losses


def main():
    torch.manual_seed(0)
    differ = 0
    for name, model, loss_of in models():
        on_cpu, on_gpu = (train(model, loss_of, device) for device in ("cpu", "cuda"))
        differ += on_cpu != on_gpu
        print(f"{name}: {'same' if on_cpu == on_gpu else 'DIFFERENT'} {on_cpu} {on_gpu}")
    return differ


if __name__ == "__main__":
    sys.exit(main())
