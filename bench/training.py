"""A PyTorch training loop on one thread, which runs until it is killed."""

# mypy: ignore-errors
import torch
from torch import nn


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    layer = nn.TransformerEncoderLayer(d_model=64, nhead=4, dim_feedforward=128, batch_first=True)
    model = nn.Sequential(nn.Embedding(1000, 64), layer, nn.Flatten(), nn.Linear(64 * 16, 10))
    optimizer = torch.optim.AdamW(model.parameters())
    step = 0
    while True:
        words, labels = torch.randint(1000, (16, 16)), torch.randint(10, (16,))
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(words), labels).backward()
        optimizer.step()
        if (step := step + 1) == 10:
            print("training", flush=True)


if __name__ == "__main__":
    main()
