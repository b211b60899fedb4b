"""Run QONNX files in qonnx, as nettest.Agree asks. Usage: run_qonnx.py FILE..."""

import sys

import numpy as np
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx


def load(path: str) -> tuple[ModelWrapper, list[np.ndarray]]:
    """Return a file's model, and a batch of codes for each input."""
    model = ModelWrapper(path)
    with np.load(path + ".x.npz") as given:
        return model, [given[f"x{i}"].astype(np.float32) for i in range(len(model.graph.input))]


def save(path: str, batches: list[np.ndarray]) -> None:
    """Write a batch of codes for each output."""
    codes = [batch.astype(np.int8) for batch in batches]
    assert all((a == b).all() for a, b in zip(codes, batches, strict=True)), f"{path}: the outputs are not bytes"
    np.savez(path + ".y.npz", **{f"y{i}": batch for i, batch in enumerate(codes)})


def run(path: str) -> None:
    model, batches = load(path)
    results = [
        execute_onnx(model, {port.name: x[None] for port, x in zip(model.graph.input, sample, strict=True)})
        for sample in zip(*batches, strict=True)
    ]
    save(path, [np.concatenate([result[port.name] for result in results]) for port in model.graph.output])


if __name__ == "__main__":
    for file in sys.argv[1:]:
        run(file)
