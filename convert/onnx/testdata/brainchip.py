"""Compares files of the com.brainchip domain with QuantizeML's: brainchip.py make|check DIR.

make saves a float model, calibration samples, and the model's weights and ranges.
check quantizes that model with QuantizeML, and prints for its file and for each
other the fused nodes with the types and shapes of their inputs, and the outputs.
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


def make():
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
    onnx.save(model, folder / "float.onnx")
    inner = ["first", "second", "third", "sum", "rectified"]
    model.graph.output.extend(edge(name, 1, None) for name in inner)
    y, *values = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    ranges = {name: np.abs(v).max((0, 2, 3)) + np.float32(1e-3) for name, v in zip(["input", *inner], [x, *values])}
    np.savez(folder / "arrays.npz", x=x, y=y, **weights, **ranges)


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

    x = np.load(folder / "arrays.npz")["x"]
    models = {name: onnx.load(folder / f"{name}.onnx") for name in ("float", "frozen", "layers")}
    stdout, sys.stdout = sys.stdout, sys.stderr
    params = QuantizationParams(input_dtype="int8")
    models["theirs"] = quantize(models.pop("float"), qparams=params, samples=x, num_samples=len(x), batch_size=len(x))
    json.dump({name: describe(model, x) for name, model in models.items()}, stdout)


{"make": make, "check": check}[sys.argv[1]]()
