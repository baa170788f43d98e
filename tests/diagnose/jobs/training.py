"""A PyTorch job of one or two ranks, with the fault that argv[1] names."""

import os
import sys
import time

import torch
import torch.distributed as distributed

fault, rank, history = sys.argv[1], int(os.environ.get("RANK", -1)), []


def load_shard():
    time.sleep(0.1)


def keep_activations(output):
    history.append(output.detach().repeat(16, 1))


def save_checkpoint():
    distributed.recv(torch.zeros(1), src=0)


torch.set_num_threads(1)
model = torch.nn.Linear(128, 128)
if rank >= 0:
    store = distributed.FileStore("store", 2)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(model)
for step in range(10**9):
    if fault == "straggler" and rank == 1:
        load_shard()
    if fault == "hang" and rank == 1 and step == 4:
        save_checkpoint()
    output = model(torch.ones(64, 128))
    output.sum().backward()
    if fault == "leak":
        keep_activations(output)
    time.sleep(0.01)
    if step == 3:
        print("done", flush=True)
