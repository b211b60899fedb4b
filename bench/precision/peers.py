"""Quantize a model to int8 with TensorFlow and with ONNX Runtime, and keep what each answers.

Usage: peers.py MODEL FOLDER probabilities|logits

FOLDER/samples.npz has x0_train, x0_test and so on. For each recipe, FOLDER/outputs.npz gets
"RECIPE float I" and "RECIPE int8 I" for each output I, on the test samples.
"""

import os
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime import quantization

os.environ["TF_USE_LEGACY_KERAS"] = "1"
import tensorflow as tf
import tf2onnx
import tf_keras as keras
from tensorflow.lite.python import convert
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.python.optimize import calibrator
from tensorflow.lite.tools import flatbuffer_utils

Samples = list[list[np.ndarray]]  # by sample, then by input or output


def fit(x: np.ndarray, shape: list) -> np.ndarray:
    """Lay out one sample as an input of that shape, which may have its channels at the other end."""
    shape = [int(n) if isinstance(n, int | np.integer) else -1 for n in shape]
    if x.ndim == 3 and x.shape[-1] == shape[1] == 3:
        return np.ascontiguousarray(x.transpose(2, 0, 1))[None]
    if x.ndim == 3 and x.shape[0] == shape[-1] == 3:
        return np.ascontiguousarray(x.transpose(1, 2, 0))[None]
    return x.reshape(shape) if min(shape) > 0 else x[None]


def from_keras(path: Path, logits: bool) -> bytes:
    model = keras.models.load_model(path, compile=False)
    if logits:
        model.layers[-1].activation = keras.activations.linear
    return tf.lite.TFLiteConverter.from_keras_model(model).convert()


def widen_float16(model: schema.ModelT) -> None:
    graph, kept = model.subgraphs[0], []
    for op in graph.operators:
        source, result = graph.tensors[op.inputs[0]], graph.tensors[op.outputs[0]]
        if source.type != schema.TensorType.FLOAT16:
            kept.append(op)
            continue
        stored = model.buffers[source.buffer]
        stored.data = np.frombuffer(bytes(stored.data), "float16").astype("float32").view("uint8")
        source.type, result.buffer = schema.TensorType.FLOAT32, source.buffer
    # The calibrator refuses a file that so much as lists DEQUANTIZE.
    used = sorted({op.opcodeIndex for op in kept})
    for op in kept:
        op.opcodeIndex = used.index(op.opcodeIndex)
    graph.operators, model.operatorCodes = kept, [model.operatorCodes[i] for i in used]


def from_tflite(path: Path) -> bytes:
    """Bring a file to the form that the converter quantizes: float32 weights, and scalar axes to split on."""
    model = flatbuffer_utils.read_model(str(path))
    widen_float16(model)
    graph = model.subgraphs[0]
    for op in graph.operators:
        if isinstance(op.builtinOptions, schema.SplitVOptionsT):
            graph.tensors[op.inputs[2]].shape = []
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def run_tflite(model: bytes, samples: Samples) -> Samples:
    builtin = tf.lite.experimental.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = tf.lite.Interpreter(model_content=model, num_threads=1, experimental_op_resolver_type=builtin)
    interpreter.allocate_tensors()
    results = []
    for sample in samples:
        for port, x in zip(interpreter.get_input_details(), sample, strict=True):
            interpreter.set_tensor(port["index"], fit(x, port["shape"]))
        interpreter.invoke()
        results.append([interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()])
    return results


def quantize_tflite(model: bytes, samples: Samples) -> bytes:
    """Take the converter's own steps from a float file on. Its weights have a scale for each channel."""
    ports = tf.lite.Interpreter(model_content=model).get_input_details()
    batches = [[fit(x, port["shape"]) for port, x in zip(ports, sample, strict=True)] for sample in samples]
    calibrated = calibrator.Calibrator(calibrator.add_intermediate_tensors(model)).calibrate(lambda: iter(batches))
    return convert.mlir_quantize(calibrated)


def session(path: Path) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    # The fused integer kernels overflow on processors without VNNI.
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    return ort.InferenceSession(path, options)


def feeds(path: Path, samples: Samples) -> list[dict[str, np.ndarray]]:
    ports = session(path).get_inputs()
    return [{port.name: fit(x, port.shape) for port, x in zip(ports, sample, strict=True)} for sample in samples]


def run_onnx(path: Path, samples: Samples) -> Samples:
    model = session(path)
    return [model.run(None, feed) for feed in feeds(path, samples)]


class Reader(quantization.CalibrationDataReader):
    """Gives the samples in strides, so that the tensors of all are never held at once."""

    def __init__(self, batches: list[dict[str, np.ndarray]]) -> None:
        self.batches, self.rest = batches, iter(batches)

    def __len__(self) -> int:
        return len(self.batches)

    def set_range(self, start_index: int, end_index: int) -> None:
        self.rest = iter(self.batches[start_index:end_index])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.rest, None)


def prepare_onnx(model: onnx.ModelProto, path: Path) -> None:
    """Preprocess as ONNX Runtime recommends, at the first opset with a scale for each channel."""
    constants = {t.name for t in model.graph.initializer}
    for port in [port for port in model.graph.input if port.name in constants]:
        model.graph.input.remove(port)
    model.ir_version = max(model.ir_version, 7)
    if model.opset_import[0].version < 13:
        model = onnx.version_converter.convert_version(model, 13)
    onnx.save(model, path)
    quantization.quant_pre_process(path, path, skip_symbolic_shape=True)  # only transformers need it


def main() -> None:
    source, folder = Path(sys.argv[1]), Path(sys.argv[2])
    arrays = np.load(folder / "samples.npz")
    train, test = (
        [list(sample) for sample in zip(*(arrays[f"x{i}_{split}"] for i in range(len(arrays) // 2)), strict=True)]
        for split in ("train", "test")
    )
    outputs = {}

    def keep(name: str, results: Samples) -> None:
        outputs.update({f"{name} {i}": np.stack(y) for i, y in enumerate(zip(*results, strict=True))})

    # TensorFlow reads no ONNX, but some of those models are published as TFLite too.
    lite = None
    if source.suffix == ".h5":
        lite = from_keras(source, sys.argv[3] == "logits")
    elif source.with_suffix(".tflite").exists():
        lite = from_tflite(source.with_suffix(".tflite"))
    if lite:
        (folder / "float.tflite").write_bytes(lite)
        keep("TensorFlow float", run_tflite(lite, test))
        keep("TensorFlow int8", run_tflite(quantize_tflite(lite, train), test))

    prepared, quantized = folder / "float.onnx", folder / "int8.onnx"
    if source.suffix == ".onnx":
        prepare_onnx(onnx.load(source), prepared)
    else:
        prepare_onnx(tf2onnx.convert.from_tflite(str(folder / "float.tflite"), opset=13)[0], prepared)
    reference = run_onnx(prepared, test)
    # By default it would leave some operators in float, such as Tanh and Sub.
    operators = sorted({node.op_type for node in onnx.load(prepared).graph.node})
    for method in ("MinMax", "Entropy", "Percentile"):
        quantization.quantize_static(
            prepared,
            quantized,
            Reader(feeds(prepared, train)),
            op_types_to_quantize=operators,
            per_channel=True,
            calibrate_method=quantization.CalibrationMethod[method],
            extra_options={"CalibStridedMinMax": int(np.gcd(len(train), 16))},
        )
        keep(f"{method} float", reference)
        keep(f"{method} int8", run_onnx(quantized, test))
    np.savez(folder / "partial.npz", **outputs)
    (folder / "partial.npz").rename(folder / "outputs.npz")


if __name__ == "__main__":
    main()
