"""Exports networks with PyTorch: export.py DIR writes NAME.onnx for each."""

import sys

import torch
import torchvision
from torch import nn
from torch.nn import functional
from torch.onnx._internal.torchscript_exporter import onnx_proto_utils

# Only custom functions need the onnx package, which this environment lacks.
onnx_proto_utils._add_onnxscript_fn = lambda model, _: model


class Medley(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(
            nn.Conv2d(3, 8, (3, 2), 2, 1), nn.ReLU(), nn.BatchNorm2d(8), nn.LeakyReLU(0.1),
            nn.Conv2d(8, 16, 3, padding=2, dilation=2, groups=8), nn.ReLU(), nn.MaxPool2d(3, 2, ceil_mode=True),
            nn.Conv2d(16, 8, 1, groups=2), nn.SiLU(), nn.AvgPool2d(3, 1, 1),
        )  # fmt: skip
        self.up = nn.ConvTranspose2d(8, 4, 3, 2, 1, 1)
        self.line = nn.Sequential(nn.Conv1d(12, 5, 3, 2, 1), nn.Tanh(), nn.MaxPool1d(2), nn.Linear(30, 7))
        self.head = nn.Linear(12 * 10 * 12, 6)
        self.register_buffer("mean", torch.rand(1, 3, 1, 1))

    def forward(self, x):
        x = self.down((x - self.mean) / 0.5)
        y = torch.cat([self.up(x), functional.interpolate(x, scale_factor=2)], 1)
        scores = self.head(y.view(y.size(0), -1)).softmax(1)
        return scores, 1 - self.line(y.view(-1, 12, 120)).transpose(1, 2), y


class Shuffled(nn.Module):
    """Has what older opsets spell in several nodes, and shapes that are worked out."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding="same"), nn.GELU(), nn.Conv2d(8, 8, 1), nn.PReLU(8))
        self.half_ = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4), nn.Hardswish())
        self.down = nn.Conv2d(8, 12, 3, 2, 1)

    def forward(self, x):
        a, b = self.stem(x).chunk(2, 1)
        x = torchvision.models.shufflenetv2.channel_shuffle(torch.cat([a, self.half_(b)], 1), 2)
        x = self.down(x) + functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 1, 3))
        return x.flip(3).split([5, 7], 1)


torch.manual_seed(1)
torch.set_num_threads(1)
for name, model, size, opset in (
    ("resnet18", torchvision.models.resnet18(num_classes=10), 64, 20),
    ("mobilenet_v2", torchvision.models.mobilenet_v2(num_classes=10, width_mult=0.35), 64, 11),
    ("mobilenet_v3", torchvision.models.mobilenet_v3_small(num_classes=10), 64, 17),
    ("medley", Medley(), 22, 20),
    ("shuffled", Shuffled(), 8, 13),
):
    x = torch.randn(8, 3, size, size)
    for layer in model.modules():
        layer.momentum = 1.0  # one batch gives statistics that keep the signal alive
    with torch.no_grad():
        model(x)
    torch.onnx.export(
        model.eval(), x, f"{sys.argv[1]}/{name}.onnx", dynamo=False, input_names=["x"], dynamic_axes={"x": [0]}, opset_version=opset
    )
