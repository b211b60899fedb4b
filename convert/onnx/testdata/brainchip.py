"""Compares files of the com.brainchip domain with QuantizeML's: brainchip.py make|check DIR.

make saves float models as NAME.onnx, with samples, weights and ranges as NAME.npz.
check quantizes each with QuantizeML as NAME.theirs, and prints for that and for every
NAME.*.onnx the nodes with the types and shapes of their inputs, and the outputs.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

rng = np.random.default_rng(1)
folder = Path(sys.argv[2])
SHAPES = {"w1": (4, 2, 3, 3), "b1": 4, "w2": (4, 1, 3, 3), "b2": 4, "w3": (4, 4, 1, 1), "b3": 4, "w4": (5, 64), "b4": 5}


def small():
    weights = {name: np.float32(rng.normal(size=shape) / 2) for name, shape in SHAPES.items()}
    weights |= {"zero": np.float32(0), "top": np.float32(3)}
    node, window = helper.make_node, {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [
        node("Conv", ["x", "w1", "b1"], ["c1"], pads=[1] * 4),
        node("Relu", ["c1"], ["r1"]),
        node("MaxPool", ["r1"], ["first"], **window),
        node("Conv", ["first", "w2", "b2"], ["c2"], pads=[1] * 4, group=4),
        node("Clip", ["c2", "zero", "top"], ["second"]),
        node("Conv", ["second", "w3", "b3"], ["third"]),
        node("Add", ["first", "third"], ["sum"]),
        node("Relu", ["sum"], ["rectified"]),
        node("Flatten", ["rectified"], ["flat"]),
        node("Gemm", ["flat", "w4", "b4"], ["y"], transB=1),
    ]
    # With 1 or 3 channels QuantizeML would add a layer for the sake of Akida's input stage.
    x = np.float32(rng.normal(size=(16, 2, 8, 8)))
    edge = helper.make_tensor_value_info
    tensors = [numpy_helper.from_array(v, name) for name, v in weights.items()]
    graph = helper.make_graph(nodes, "g", [edge("x", 1, ["n", 2, 8, 8])], [edge("y", 1, ["n", 5])], tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "small.onnx")
    inner = ["first", "second", "third", "sum", "rectified"]
    model.graph.output.extend(edge(name, 1, None) for name in inner)
    y, *values = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    ranges = {name: np.abs(v).max((0, 2, 3)) + np.float32(1e-3) for name, v in zip(["input", *inner], [x, *values])}
    np.savez(folder / "small.npz", x=x, y=y, **weights, **ranges)


class Network:
    """Builds a graph as PyTorch exports it."""

    def __init__(self):
        self.nodes, self.weights = [], []

    def add(self, op, *inputs, **attributes):
        names = []
        for value in inputs:
            if not isinstance(value, str):
                self.weights.append(numpy_helper.from_array(np.float32(value), f"w{len(self.weights)}"))
            names.append(value if isinstance(value, str) else self.weights[-1].name)
        self.nodes.append(helper.make_node(op, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def conv(self, x, inputs, filters, size=3, stride=1, group=1):
        w = rng.normal(size=(filters, inputs // group, size, size)) / np.sqrt(inputs // group) / size
        return self.add("Conv", x, w, rng.normal(size=filters) / 4, pads=[size // 2] * 4, strides=[stride] * 2, group=group)

    def classify(self, x, features):
        pooled = self.add("Flatten", self.add("GlobalAveragePool", x))
        self.add("Gemm", pooled, rng.normal(size=(5, features)), rng.normal(size=5), transB=1)

    def save(self, name, shape):
        edge = helper.make_tensor_value_info
        ends = [edge("x", 1, ["n", 3, 16, 16])], [edge(self.nodes[-1].output[0], 1, ["n", *shape])]
        graph = helper.make_graph(self.nodes, "g", *ends, self.weights)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), folder / f"{name}.onnx")
        np.savez(folder / f"{name}.npz", x=np.float32(rng.normal(size=(16, 3, 16, 16))))


def make():
    small()

    n = Network()
    x = n.add("MaxPool", n.add("Relu", n.conv("x", 3, 4, 7, 2)), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = n.add("Relu", n.add("Add", n.conv(n.add("Relu", n.conv(x, 4, 4)), 4, 4), x))
    y = n.conv(n.add("Relu", n.conv(x, 4, 6, 3, 2)), 6, 6)
    n.classify(n.add("Relu", n.add("Add", y, n.conv(x, 4, 6, 1, 2))), 6)
    n.save("resnet", [5])

    n = Network()
    x = n.conv(n.add("Clip", n.conv(n.add("Clip", n.conv("x", 3, 4, 3, 2), 0, 6), 4, 4, group=4), 0, 6), 4, 6, 1)
    y = n.add("Clip", n.conv(n.add("Clip", n.conv(x, 6, 8, 1), 0, 6), 8, 8, group=8), 0, 6)
    n.classify(n.add("Clip", n.conv(n.add("Add", x, n.conv(y, 8, 6, 1)), 6, 8, 1), 0, 6), 8)
    n.save("mobilenet", [5])

    n = Network()
    x = n.add("Relu", n.conv(n.add("Relu", n.conv("x", 3, 4, 3, 2)), 4, 4))
    n.conv(n.add("Concat", *(n.add("Relu", n.conv(x, 4, 2, size)) for size in (1, 3, 5)), axis=1), 6, 2)
    n.save("branches", [2, 8, 8])


def describe(model, x):
    onnx.checker.check_model(model)
    constants = {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}
    nodes = [
        [n.op_type, *(f"{constants[name].dtype}{list(constants[name].shape)}" for name in n.input if name in constants)]
        for n in model.graph.node
    ]
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return {"Nodes": nodes, "Y": session.run(None, {session.get_inputs()[0].name: x})[0].ravel().tolist()}


def check():
    from quantizeml.models import QuantizationParams, quantize

    stdout, sys.stdout, files = sys.stdout, sys.stderr, {}
    for path in folder.glob("*.npz"):
        x, model = np.load(path)["x"], onnx.load(path.with_suffix(".onnx"))
        files |= {ours.stem: describe(onnx.load(ours), x) for ours in folder.glob(f"{path.stem}.*.onnx")}
        for name, dtype in [("theirs", "uint8"), ("signed", "int8")][: 1 + (path.stem == "small")]:
            q = quantize(model, qparams=QuantizationParams(input_dtype=dtype), samples=x, num_samples=len(x), batch_size=len(x))
            files[f"{path.stem}.{name}"] = describe(q, x)
    json.dump(files, stdout)


{"make": make, "check": check}[sys.argv[1]]()
