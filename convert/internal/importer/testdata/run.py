"""run.py DIR PATH SHAPES ... runs float files in their own runtimes, on random samples one at a time.

SHAPES is JSON, with the shape of a sample of each input. The inputs x0, ... and the outputs y0, ... of the
n-th file go to DIR/n.npz, with the samples on their first axis.
"""

import json
import sys
from collections.abc import Callable

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter, OpResolverType

SAMPLES = 4
ONNX_TYPES = {"float": "float32", "double": "float64"}

Port = tuple[str, list[int], np.dtype]
Runner = Callable[[list[np.ndarray]], list[np.ndarray]]


def with_batch(stated: list, sample: list[int]) -> list[int]:
    """The model gives an input without a batch of 1 all its axes as a sample."""
    return sample if len(sample) == len(stated) and stated[0] != 1 else [1, *sample][: len(stated)]


def open_onnx(path: str, samples: list[list[int]]) -> tuple[list[Port], Runner]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session, ports = onnxruntime.InferenceSession(path, options), []
    for port, sample in zip(session.get_inputs(), samples, strict=True):
        kind = port.type.removeprefix("tensor(").removesuffix(")")
        ports.append((port.name, with_batch(port.shape, sample), np.dtype(ONNX_TYPES.get(kind, kind))))
    return ports, lambda xs: session.run(None, {port[0]: x for port, x in zip(ports, xs, strict=True)})


def open_tflite(path: str, samples: list[list[int]]) -> tuple[list[Port], Runner]:
    # MediaPipe's own operator is only in XNNPACK, which the default kernels use.
    lite = Interpreter(path, num_threads=1, experimental_op_resolver_type=OpResolverType.AUTO)
    inputs = lite.get_input_details()
    ports = [(p["name"], with_batch(list(p["shape"]), s), np.dtype(p["dtype"])) for p, s in zip(inputs, samples, strict=True)]
    for detail, (_, shape, _) in zip(inputs, ports, strict=True):
        lite.resize_tensor_input(detail["index"], shape)
    lite.allocate_tensors()

    def run(xs: list[np.ndarray]) -> list[np.ndarray]:
        for detail, x in zip(inputs, xs, strict=True):
            lite.set_tensor(detail["index"], x)
        lite.invoke()
        return [lite.get_tensor(detail["index"]) for detail in lite.get_output_details()]

    return ports, run


def draw(rng: np.random.Generator, name: str, shape: list[int], dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "f":
        return rng.uniform(-1, 1, shape).astype(dtype)
    return rng.integers(0, 2 if "mask" in name or "type" in name else 200, shape).astype(dtype)


for n, (path, shapes) in enumerate(zip(sys.argv[2::2], sys.argv[3::2], strict=True)):
    ports, run = (open_onnx if path.endswith(".onnx") else open_tflite)(path, json.loads(shapes))
    rng = np.random.default_rng(1)
    xs = [[draw(rng, *port) for port in ports] for _ in range(SAMPLES)]
    arrays = {}
    for prefix, samples in (("x", xs), ("y", [run(x) for x in xs])):
        for i, batch in enumerate(zip(*samples, strict=True)):
            arrays[f"{prefix}{i}"] = np.stack(batch).astype("float32")
    np.savez(f"{sys.argv[1]}/{n}.npz", **arrays)
