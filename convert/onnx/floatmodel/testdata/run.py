"""run.py DIR gives each NAME.onnx random inputs, and saves them with ONNX Runtime's outputs as NAME.npz.

It also moves the weights of the medley to a file of their own, as PyTorch's newer exporter does.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

for path in Path(sys.argv[1]).glob("*.onnx"):
    if path.stem == "medley":
        onnx.save(onnx.load(path), path, save_as_external_data=True, location="medley.onnx.data")
    session = onnxruntime.InferenceSession(path)
    port = session.get_inputs()[0]
    batch = port.shape[0] if isinstance(port.shape[0], int) else 4
    x = np.random.default_rng(1).normal(size=[batch, *port.shape[1:]]).astype("float32")
    outputs = session.run(None, {port.name: x})
    np.savez(path.with_suffix(".npz"), x0=x, **{f"y{i}": y for i, y in enumerate(outputs)})
