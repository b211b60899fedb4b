"""Quantization-aware training from Python. Each function runs the qat command of its name.

    result = goqat.train(model, (x, y), test_data=(x_test, y_test), weight_bits=4, output="model.tflite")

A model is a live Keras or PyTorch one, a file, or the result of an earlier call. A live model is not changed.

Data is a path, arrays as x or (x, y) or (x, y, sample_weight), or any iterable of such batches. Several inputs
or targets are a list or a dict of arrays.

Other keywords are the command's flags: weight_bits=4 is --weight-bits 4, and float_io=True is --float-io.
Progress is printed unless verbose is False. A failure raises Error, with the command's message.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ._command import Error, Flag
from ._data import Data
from ._job import Job
from ._models import Model
from ._results import Report, Result

__all__ = [
    "Data", "Error", "Flag", "Model", "Outputs", "Report", "Result",
    "convert", "evaluate", "predict", "quantize", "report", "train",
]

Outputs = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
"""The files to write. Each one's extension picks its format."""


def train(
    model: Model,
    data: Data,
    *,
    test_data: Data | None = None,
    validation_data: Data | None = None,
    output: Outputs = (),
    verbose: bool = True,
    **flags: Flag,
) -> Result:
    """Quantize, calibrate, fine-tune, evaluate and write a model."""
    with Job(verbose, flags, data=data, test_data=test_data, validation_data=validation_data) as job:
        return job.write("train", model, output)


def quantize(
    model: Model,
    data: Data,
    *,
    test_data: Data | None = None,
    output: Outputs = (),
    verbose: bool = True,
    **flags: Flag,
) -> Result:
    """Quantize, calibrate, evaluate and write a model, without training."""
    with Job(verbose, flags, data=data, test_data=test_data) as job:
        return job.write("quantize", model, output)


def convert(
    model: Model,
    data: Data | None = None,
    *,
    output: Outputs = (),
    verbose: bool = True,
    **flags: Flag,
) -> Result:
    """Freeze a model and export it, to files or to a library. A float model is first quantized, on the data."""
    with Job(verbose, flags, data=data) as job:
        return job.write("convert", model, output)


def evaluate(model: Model, data: Data, *, verbose: bool = True, **flags: Flag) -> dict[str, Any]:
    """Return a model's metrics on the data, or on its test split. A quantized model runs on its integers."""
    with Job(verbose, flags, data=data) as job:
        return job.run("eval", model)


def predict(model: Model, data: Data, *, verbose: bool = True, **flags: Flag) -> Any:
    """Return a model's outputs on the data, or on its test split: an array, or a list if it has several.

    With codes=True it returns a dict, which also has the device's integers as x_codes and y_codes.
    """
    with Job(verbose, flags, data=data) as job:
        path = job.output("outputs.npz")
        job.run("predict", model)
        with np.load(path) as arrays:
            if flags.get("codes"):
                return dict(arrays)
            return arrays["y"] if "y" in arrays else [arrays[f"y{i}"] for i in range(len(arrays))]


def report(
    model: Model,
    data: Data,
    *,
    test_data: Data | None = None,
    float_model: Model | None = None,
    verbose: bool = True,
    **flags: Flag,
) -> Report:
    """Show where the quantization error comes from. For a quantized model, float_model is its original."""
    with Job(verbose, flags, data=data, test_data=test_data) as job:
        page = job.output("report.html")
        values = job.run("report", model, float_model)
        return Report(values, Path(page).read_text(encoding="utf-8"))
