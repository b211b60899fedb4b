"""make_loops.py DIR exports recurrent models as loops, in the environment "tf", for TestLoops."""

import sys
from pathlib import Path
from types import ModuleType

import keras
import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
import tf_keras
from onnx import helper, numpy_helper

folder = Path(sys.argv[1])
rng = np.random.default_rng(1)


def build(api: ModuleType, stack: list) -> keras.Model:
    model = api.Sequential([api.Input((5, 3), batch_size=1), *stack])
    model.set_weights([rng.normal(0, 0.5, w.shape) for w in model.get_weights()])
    model(np.zeros((1, 5, 3), "float32"))
    return model


def write_tflite(model: keras.Model, name: str) -> None:
    (folder / f"{name}.tflite").write_bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())


def write_scan() -> None:
    """Neither exporter writes a Scan. This one runs backwards, from a state that is not zero."""

    def port(name: str, *shape: int) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    node = helper.make_node
    step = [
        node("MatMul", ["row", "kernel"], ["driven"]),
        node("MatMul", ["state", "recurrent"], ["projected"]),
        node("Add", ["projected", "driven"], ["sums"]),
        node("Relu", ["sums"], ["next"]),
        node("Identity", ["next"], ["shown"]),
    ]
    body = helper.make_graph(step, "step", [port("state", 1, 4), port("row", 1, 3)], [port("next", 1, 4), port("shown", 1, 4)])
    nodes = [
        node("Transpose", ["x"], ["rows"], perm=[1, 0, 2]),
        node("Scan", ["first", "rows"], ["last", "all"], body=body, num_scan_inputs=1, scan_input_directions=[1]),
        node("Transpose", ["all"], ["y"], perm=[1, 0, 2]),
    ]
    shapes = {"kernel": (3, 4), "recurrent": (4, 4), "first": (1, 4)}
    weights = [numpy_helper.from_array(rng.normal(0, 0.5, s).astype("float32"), name) for name, s in shapes.items()]
    graph = helper.make_graph(nodes, "scan", [port("x", 1, 5, 3)], [port("y", 1, 5, 4), port("last", 1, 4)], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 15)], ir_version=8), folder / "scan.onnx")


for version, api in (("keras3", keras), ("keras2", tf_keras)):
    layers = api.layers
    cells = [
        layers.Bidirectional(layers.GRU(4, return_sequences=True)),
        layers.GRU(3, reset_after=False, return_sequences=True),
        layers.LSTM(4, activation="relu", return_sequences=True),
        layers.SimpleRNN(2, use_bias=False),
    ]
    model, path = build(api, cells), str(folder / f"{version}_cells.onnx")
    write_tflite(model, f"{version}_cells")
    if api is keras:
        model.export(path, format="onnx", verbose=False)
    else:
        tf2onnx.convert.from_keras(model, output_path=path)
stateful = [keras.layers.LSTM(4, stateful=True, return_sequences=True), keras.layers.GRU(2, stateful=True)]
write_tflite(build(keras, stateful), "stateful")
write_scan()
