"""Writes a live model to a file, through its own framework. No framework is imported unless the model is of it."""

import contextlib
import copy
import importlib.util
import inspect
import io
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ._command import Error

Model = str | os.PathLike[str] | Callable[..., Any]
"""A file, the result of an earlier call, a Keras model or a PyTorch module."""

Exporter = Callable[[Path, Any], None]
"""Writes a model to a path. It is given a batch of one sample, as a list or a dict of arrays, or None."""


def exporters(model: Any) -> dict[str, Exporter]:
    """Return the ways to write a live model by the file's name, the best first. A file has none."""
    if isinstance(model, (str, os.PathLike)):
        return {}
    bases = {(base.__module__.partition(".")[0], base.__name__) for base in type(model).__mro__}
    ways: dict[str, Callable[..., None]]
    if bases & {("keras", "Model"), ("tf_keras", "Model")}:
        # Only a Keras file has the loss, the batch norms and dropout. Keras's ONNX files are sometimes invalid.
        ways = {"model.keras": save_keras, "model.tflite": keras_to_tflite, "model.onnx": keras_to_onnx}
        if not any(package == "tensorflow" for package, _ in bases):  # Keras is on another backend
            del ways["model.tflite"]
    elif ("torch", "Module") in bases:
        ways = {"model.onnx": partial(torch_to_onnx, True), "traced.onnx": partial(torch_to_onnx, False)}
        if importlib.util.find_spec("onnxscript") is None:
            del ways["model.onnx"]
    else:
        raise Error(f"want a Keras model, a PyTorch module or a path, got {type(model).__name__}", "usage")
    return {name: partial(way, model) for name, way in ways.items()}


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Hide what an exporter says of its own workings. Its warnings about the model still show."""
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.simplefilter("ignore", FutureWarning)
        yield


def need(example: Any) -> Any:
    if example is None:
        raise ValueError("the shape of its input is not known; give arrays or batches as the data, or input_shape")
    return example


@quietly()
def save_keras(model: Any, path: Path, _: Any) -> None:
    model.save(os.fspath(path))


@quietly()
def keras_to_tflite(model: Any, path: Path, example: Any) -> None:
    """Convert a function of flat inputs and outputs. By way of a SavedModel they would lose their order."""
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    inputs = keras_inputs(model, example)
    names = port_names(inputs, "x", [x.name for x in getattr(model, "inputs", None) or []])
    specs = [
        tf.TensorSpec((1, *x.shape[1:]), "int32" if "int" in str(x.dtype) else "float32", name)
        for name, x in zip(names, tf.nest.flatten(inputs))
    ]
    outputs: list[Any] = []

    def call(*flat: Any) -> Any:
        y = model(tf.nest.pack_sequence_as(inputs, flat), training=False)
        output_names = port_names(y, "y", getattr(model, "output_names", None))
        outputs[:] = [tf.identity(value, name) for name, value in zip(output_names, tf.nest.flatten(y))]
        return outputs

    traced = tf.function(call, autograph=False).get_concrete_function(*specs)
    frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)
    frozen = frozen.prune(frozen.inputs, [y.name for y in outputs])
    path.write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([frozen]).convert())


def keras_inputs(model: Any, example: Any) -> Any:
    """Return what stands for the argument of a Keras model: its own inputs if their sizes are known, or the example."""
    inputs = getattr(model, "inputs", None)
    if inputs and not any(None in tuple(x.shape)[1:] for x in inputs):
        return getattr(model, "input", inputs[0])
    if isinstance(need(example), Mapping) or len(example) > 1:
        return example
    return example[0]


def port_names(ports: Any, prefix: str, given: list[str] | None = None) -> list[str]:
    """Name a model's inputs or outputs, in the order in which TensorFlow flattens them."""
    if isinstance(ports, Mapping):
        return sorted(ports)
    count = len(ports) if isinstance(ports, (list, tuple)) else 1
    if given and len(given) == count:
        return given
    return [f"{prefix}{i}" for i in range(count)] if count > 1 else [prefix]


@quietly()
def keras_to_onnx(model: Any, path: Path, example: Any) -> None:
    model.export(os.fspath(path), format="onnx")


@quietly()
def torch_to_onnx(dynamo: bool, model: Any, path: Path, example: Any) -> None:
    import torch

    model = getattr(model, "_orig_mod", model)  # under torch.compile
    if isinstance(model, (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)):
        model = model.module
    weight = next(model.parameters(), torch.zeros(()))
    if weight.dtype != torch.float32:
        model = copy.deepcopy(model).float()

    def tensor(array: Any) -> Any:
        """Indices keep their type, but pixels and float64 do not."""
        x = torch.from_numpy(array).to(weight.device)
        return x if x.dtype in (torch.int32, torch.int64, torch.bool) else x.float()

    names: list[str] = []
    if isinstance(need(example), Mapping):
        names = [name for name in inspect.signature(model.forward).parameters if name in example]
        example = [example[name] for name in names or example]
    inputs = tuple(map(tensor, example))

    def forward(*x: Any) -> Any:
        return model.forward(**dict(zip(names, x))) if names else model.forward(*x)

    # A trace would make an input of each argument that has a default. This twin shares the layers, and their names.
    twin = model
    if not isinstance(model, torch.jit.ScriptModule):
        twin = copy.copy(model)
        twin.forward = forward
    modes = {module: module.training for module in model.modules()}
    try:
        model.eval()
        outputs = call_without_branches(twin.eval(), inputs)
        torch.onnx.export(
            twin,
            inputs,
            os.fspath(path),
            input_names=names or port_names(inputs, "x"),
            output_names=list(outputs) if isinstance(outputs, Mapping) else port_names(outputs, "y"),
            dynamo=dynamo,
        )
    finally:
        for module, training in modes.items():
            module.training = training


def call_without_branches(module: Any, inputs: Iterable[Any]) -> Any:
    """Call a module, and fail if Python reads a value that depends on its inputs. A trace would take that as fixed."""
    import torch

    def refuse(*_: Any, **__: Any) -> Any:
        raise ValueError("its Python code branches on its data, or reads it as numbers; use operators like torch.where")

    # What PyTorch computes from a tensor of a subclass has that subclass too.
    readers = "__bool__", "__int__", "__float__", "__index__", "__array__", "item", "numpy", "tolist"
    watched = type("Watched", (torch.Tensor,), dict.fromkeys(readers, refuse))
    with torch.no_grad():
        return module(*(x.clone().as_subclass(watched) for x in inputs))
