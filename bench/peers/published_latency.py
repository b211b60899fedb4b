"""Time one inference of each file on one thread, in LiteRT with XNNPACK or in ONNX Runtime.

Usage: published_latency.py SECONDS FILE...
Prints for each file: its name, the peer, and microseconds or "refused".
"""

import sys
from collections.abc import Callable

import numpy as np
import onnxruntime as ort
from ai_edge_litert.interpreter import Interpreter
from timing import median_seconds


def noise(shape: list[int], dtype: type) -> np.ndarray:
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(dtype)


def litert(path: str) -> Callable[[], None]:
    interpreter = Interpreter(path, num_threads=1)
    interpreter.allocate_tensors()
    for x in interpreter.get_input_details():
        interpreter.set_tensor(x["index"], noise(x["shape"], x["dtype"]))
    return interpreter.invoke


def onnxruntime(path: str) -> Callable[[], None]:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(path, options)
    binding = session.io_binding()
    for x in session.get_inputs():
        shape = [size if isinstance(size, int) else 1 for size in x.shape]
        binding.bind_cpu_input(x.name, noise(shape, np.float32 if x.type == "tensor(float)" else np.int8))
    for y in session.get_outputs():
        binding.bind_output(y.name)
    return lambda: session.run_with_iobinding(binding)


for path in sys.argv[2:]:
    peer, prepare = ("onnxruntime", onnxruntime) if path.endswith(".onnx") else ("litert-xnnpack", litert)
    try:
        result = round(median_seconds(prepare(path), seconds=float(sys.argv[1])) * 1e6, 1)
    except Exception as error:  # noqa: BLE001 - the peers' errors have no common class
        result = f"refused {error!r:.200}"
    print(path.rpartition("/")[2], peer, result, sep="\t", flush=True)
