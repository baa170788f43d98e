"""A PyTorch job with a planted fault. usage: train.py FAULT"""

import sys
import threading
import time

import torch
import torch.distributed as dist
from torch import nn

history, seen = [], {}


def augment(batch):
    return torch.stack([torch.linalg.svd(row.view(16, 16))[0].flatten() for row in batch])  # slow


def watch_metrics():
    while True:
        sum(range(3000000))  # hogs


def disagree(rank):
    dist.init_process_group("gloo", init_method=f"file://{sys.argv[3]}", rank=rank, world_size=2)
    other_group = dist.new_group([0, 1])
    print("training", flush=True)
    if rank == 0:
        dist.all_reduce(torch.ones(4))  # reduces
    else:
        dist.broadcast(torch.ones(4), src=0, group=other_group)  # broadcasts


def train(fault):
    model = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(1 << 60):
        batch = torch.randn(64, 256)
        if fault == "slow":
            batch = augment(batch)
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        if fault == "tensors":
            history.append(batch.clone())  # appends
        if fault == "objects":
            for n in range(300):
                seen[f"{step}/{n}"] = (step, str(n))  # keeps
        if fault in ("tensors", "objects"):
            time.sleep(0.002)
        if step == 3:
            print("training", flush=True)


torch.set_num_threads(1)
if sys.argv[1] == "ranks":
    disagree(int(sys.argv[2]))
if sys.argv[1] == "hog":
    threading.Thread(target=watch_metrics, name="metrics", daemon=True).start()
train(sys.argv[1])
