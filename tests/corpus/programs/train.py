"""Imports PyTorch and trains a small network. The losses and the weights are the result."""

import hashlib
import sys

print("ready", flush=True)
sys.stdin.readline()

import torch  # noqa: E402
from torch import nn  # noqa: E402

torch.manual_seed(1)
torch.set_num_threads(2)
model = nn.Sequential(
    nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 14 * 14, 10)
)
optimizer = torch.optim.Adam(model.parameters())
with open("result", "w") as result:
    for _ in range(20):
        loss = nn.functional.cross_entropy(
            model(torch.randn(32, 1, 16, 16)), torch.randint(10, (32,))
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(loss.item().hex(), file=result)
    try:
        model(torch.zeros(1))
    except RuntimeError as error:
        print("a C++ exception arrived:", str(error).splitlines()[0], file=result)
    for weights in model.parameters():
        print(hashlib.sha256(weights.detach().numpy().tobytes()).hexdigest(), file=result)
