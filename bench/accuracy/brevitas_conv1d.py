"""Fine-tune the Conv1D of activities at 4 bits with Brevitas, set up as accuracy_brevitas.py does.

Usage: brevitas_conv1d.py SEEDS RATE   (PyTorch environment, with ../shared/peers on PYTHONPATH)
Prints the test accuracy in float, the mean over the seeds, and each seed's.
"""

import sys
from typing import Any

import brevitas.nn as qnn
import h5py
import numpy as np
import torch
from accuracy_brevitas import CORPUS, LearnedWeight, accuracy
from torch import nn
from torch.nn.functional import cross_entropy

EPOCHS, BATCH = 5, 64


def network(quantized: bool) -> Any:
    def weights(bits: int) -> dict[str, Any]:
        return {"weight_quant": LearnedWeight, "weight_bit_width": bits} if quantized else {}

    def relu() -> Any:
        return qnn.QuantReLU(bit_width=4, collect_stats_steps=20, high_percentile_q=99.9) if quantized else nn.ReLU()

    conv, dense = (qnn.QuantConv1d, qnn.QuantLinear) if quantized else (nn.Conv1d, nn.Linear)
    parts = [conv(3, 16, 3, **weights(8)), conv(16, 8, 3, **weights(4)), dense(176, 64, **weights(4)), dense(64, 3, **weights(8))]
    with h5py.File(CORPUS / "keras/har_conv1d.h5") as file:
        for name, part in zip(["conv1d", "conv1d_1", "dense", "dense_1"], parts, strict=True):
            kernel, bias = (file["model_weights"][name][name][key][()] for key in ("kernel:0", "bias:0"))
            if name == "dense":  # PyTorch flattens channels first
                kernel = kernel.reshape(22, 8, 64).transpose(1, 0, 2).reshape(176, 64)
            part.weight.data, part.bias.data = torch.tensor(kernel.T.copy()), torch.tensor(bias)
    return nn.Sequential(parts[0], relu(), parts[1], relu(), nn.Dropout(0.5), nn.Flatten(), parts[2], relu(), parts[3])


def fine_tune(seed: int, rate: float) -> float:
    torch.manual_seed(seed)
    model = network(quantized=True).train()
    with torch.no_grad():
        for batch in torch.randperm(len(x))[:1600].split(BATCH):
            model(x[batch])  # collects the activation ranges
    optimizer = torch.optim.Adam(model.parameters(), rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS * -(-len(x) // BATCH))
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(x)).split(BATCH):
            logits = model(x[batch])
            optimizer.zero_grad()
            (cross_entropy(logits, y[batch]) + cross_entropy(logits, teacher(x[batch]).detach().softmax(1))).div(2).backward()
            optimizer.step()
            schedule.step()
    return float(accuracy(model, x_test, y_test))


data, teacher = np.load(CORPUS / "data/har_accel.npz"), network(quantized=False).eval()
x, x_test = (torch.tensor(data[key]).permute(0, 2, 1).float() for key in ("x_train", "x_test"))
y, y_test = (torch.tensor(data[key]).long().ravel() for key in ("y_train", "y_test"))
scores = [fine_tune(seed, float(sys.argv[2])) for seed in range(int(sys.argv[1]))]
print(f"float {accuracy(teacher, x_test, y_test):.2f}, mean {np.mean(scores):.2f}:", *(f"{s:.2f}" for s in sorted(scores)))
