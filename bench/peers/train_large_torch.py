"""Time one Adam training step of a network of make_large.py, rebuilt in PyTorch with channels last.

Usage: train_large_torch.py MODEL.h5 BATCH MODE
The mode is float, bf16 or qat. Prints samples/s and peak MiB.
"""

import json
import operator
import sys
from typing import Any

import h5py
import torch
from slow_steps import print_rate
from torch import nn

ACTIVATIONS = {"relu": nn.ReLU, "swish": nn.SiLU}


def modules(kind: str, c: dict[str, Any], channels: int) -> list[nn.Module]:
    """Return what stands for a Keras layer with one input. Windows pad themselves, which is the fast way."""
    activation = [ACTIVATIONS[c["activation"]]()] if c.get("activation", "linear") != "linear" else []
    match kind:
        case "Conv2D":
            kernel, stride = c["kernel_size"][0], c["strides"][0]
            padding = "same" if stride == 1 and kernel % 2 == 0 else (kernel - 1) // 2
            return [nn.Conv2d(channels, c["filters"], kernel, stride, padding, bias=c["use_bias"]), *activation]
        case "MaxPooling2D":
            return [nn.MaxPool2d(c["pool_size"][0], c["strides"][0], (c["pool_size"][0] - 1) // 2)]
        case "BatchNormalization":
            return [nn.BatchNorm2d(channels)]
        case "UpSampling2D":
            return [nn.Upsample(scale_factor=2)]
        case "GlobalAveragePooling2D":
            return [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        case "Dense":
            return [nn.Linear(channels, c["units"])]
        case "Activation" | "ZeroPadding2D":
            return activation
    raise ValueError(f"unknown layer {kind}")


def convolutional(config: dict[str, Any], batch: int) -> tuple[nn.Module, torch.Tensor]:
    first, *layers = config["layers"]
    height, width, depth = first["config"]["batch_input_shape"][1:]
    root, graph = nn.Module(), torch.fx.Graph()
    nodes, channels = {first["name"]: graph.placeholder("x")}, {first["name"]: depth}
    for layer in layers:
        kind, c, name = layer["class_name"], layer["config"], layer["name"]
        sources = [edge[0] for edge in layer["inbound_nodes"][0]]
        operands = [nodes[source] for source in sources]
        nodes[name], channels[name] = operands[0], c.get("filters", channels[sources[0]])
        if kind == "Add":
            nodes[name] = graph.call_function(operator.add, tuple(operands))
        elif kind == "Concatenate":
            nodes[name] = graph.call_function(torch.cat, (operands, 1))
            channels[name] = sum(channels[source] for source in sources)
        else:
            for i, module in enumerate(modules(kind, c, channels[sources[0]])):
                root.add_module(f"{name}_{i}_", module)
                nodes[name] = graph.call_module(f"{name}_{i}_", (nodes[name],))
    graph.output([nodes[output[0]] for output in config["output_layers"]])
    images = torch.randn(batch, depth, height, width).to(memory_format=torch.channels_last)
    return torch.fx.GraphModule(root, graph), images


class Transformer(nn.Module):
    """The encoder of make_large.py, in PyTorch's own layers."""

    def __init__(self) -> None:
        super().__init__()
        blocks = [nn.TransformerEncoderLayer(256, 4, 1024, 0.0, "gelu", batch_first=True) for _ in range(4)]
        self.body, self.head = nn.Sequential(nn.Embedding(8192, 256), *blocks), nn.Linear(256, 4)

    def forward(self, tokens: torch.Tensor) -> list[torch.Tensor]:
        return [self.head(self.body(tokens).mean(1))]


path, batch, mode = sys.argv[1], int(sys.argv[2]), sys.argv[3]
if path.endswith("transformer.h5"):
    model, x = Transformer(), torch.randint(1000, (batch, 128))
else:
    with h5py.File(path) as file:
        model, x = convolutional(json.loads(file.attrs["model_config"])["config"], batch)
if mode == "qat":
    from torch.ao.quantization import get_default_qat_qconfig_mapping
    from torch.ao.quantization.quantize_fx import prepare_qat_fx

    model = prepare_qat_fx(model.train(), get_default_qat_qconfig_mapping("x86"), (x,))
model = model.to(memory_format=torch.channels_last)
optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)


def step() -> None:
    optimizer.zero_grad()
    with torch.autocast("cpu", torch.bfloat16, enabled=mode == "bf16"):
        loss = torch.stack([y.float().square().mean() for y in model(x)]).sum()
    loss.backward()
    optimizer.step()


print_rate(step, batch)
