"""Write samples for each published model, and its int8 forms by the peers' own quantizers.

Usage: published_forms.py CASES FOLDER
For a model NAME it writes NAME.samples.npz, NAME.peer.tflite and NAME.peer.onnx. A form that a peer cannot make is
left out, with the reason.
"""

import io
import os
import sys
import wave
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

os.environ["TF_USE_LEGACY_KERAS"] = "1"
import onnx
import tensorflow as tf
import tf2onnx
import tf_keras as keras
from onnxruntime import quantization
from tensorflow.lite.python import convert, schema_py_generated
from tensorflow.lite.python.optimize.calibrator import Calibrator
from tensorflow.lite.tools import flatbuffer_utils

CASES, FOLDER = map(Path, sys.argv[1:])
COUNT = 16
Inputs = list[np.ndarray]


def members(archive: str, suffix: str) -> Iterator[bytes]:
    with zipfile.ZipFile(CASES / "data" / archive) as files:
        yield from (files.read(name) for name in files.namelist() if name.endswith(suffix))


def array(file: str, name: str) -> np.ndarray:
    return np.load(CASES / "data" / file)[name][:COUNT].astype("float32")


def pictures(pixels: Inputs | np.ndarray, height: int, width: int, black: float = 0) -> np.ndarray:
    """Return the pictures at one size, with values from black to 1."""
    return np.stack([tf.image.resize(p, (height, width)) for p in pixels[:COUNT]]) / 255 * (1 - black) + black


def speech(length: int, repeat: int) -> np.ndarray:
    """Return spoken digits, with each value repeated to come near a model's rate."""
    clips = []
    for clip in members("digits_wav.zip", ".wav"):
        with wave.open(io.BytesIO(clip)) as file:
            clips.append(file.readframes(-1))
    sound = np.frombuffer(b"".join(clips), np.int16).repeat(repeat)
    return sound[: COUNT * length].reshape(COUNT, length) / 2**15


def samples() -> dict[str, Inputs]:
    """Return the inputs of each model that keeps no variables."""
    coco = [tf.io.decode_jpeg(picture, 3) for picture in members("coco256.zip", ".jpg")]
    faces, channels_first = array("faces.npz", "x_train"), (0, 3, 1, 2)
    spectra = [array("dtln.npz", "x0_train"), array("dtln.npz", "x1_train")]
    return {
        "basic_pitch.tflite": [speech(43844, 3)[..., None]],
        "blazeface_full.tflite": [pictures(faces, 192, 192, -1)],
        "blazeface_short.tflite": [pictures(faces, 128, 128, -1)],
        "dtln_1.onnx": spectra,
        "dtln_1.tflite": spectra,
        "fastestdet.onnx": [pictures(coco, 352, 352).transpose(channels_first)],
        "fomo_dice.h5": [pictures(coco, 320, 320)],
        "ppocr_cls.onnx": [pictures(coco, 48, 192, -1).transpose(channels_first)],
        "seeed_fomo.onnx": [pictures(coco, 96, 96).transpose(channels_first)],
        "seeed_fomo.tflite": [pictures(coco, 96, 96)],
        "seeed_yolov5.onnx": [pictures(coco, 192, 192).transpose(channels_first)],
        "seeed_yolov5.tflite": [pictures(coco, 192, 192)],
        "silero_vad.onnx": [speech(576, 2), np.random.default_rng(0).uniform(-1, 1, (COUNT, 2, 1, 128))],
        "ultraface_rfb.onnx": [pictures(coco, 240, 320, -1).transpose(channels_first)],
        "ultraface_slim_raw.tflite": [pictures(coco, 240, 320, -1)],
        "unet_stm32.h5": [array("membrane.npz", "x_train") / 255],
    }


def float_tflite(path: Path) -> bytes:
    """Return a model with float32 weights, since the quantizers pass over layers with float16 ones."""
    if path.suffix == ".h5":
        return tf.lite.TFLiteConverter.from_keras_model(keras.models.load_model(path, compile=False)).convert()
    model = flatbuffer_utils.read_model(str(path))
    graph = model.subgraphs[0]
    for op in list(graph.operators):
        if model.operatorCodes[op.opcodeIndex].builtinCode == schema_py_generated.BuiltinOperator.SPLIT_V:
            graph.tensors[op.inputs[2]].shape = []  # the quantizers want a scalar for the axis
        stored, widened = graph.tensors[op.inputs[0]], graph.tensors[op.outputs[0]]
        if stored.type == schema_py_generated.TensorType.FLOAT16:
            buffer = model.buffers[stored.buffer]
            buffer.data = buffer.data.view("float16").astype("float32").view("uint8")
            stored.type, widened.buffer = widened.type, stored.buffer
            graph.operators.remove(op)
            # The calibrator refuses a table that lists an operator which no layer uses.
            model.operatorCodes[op.opcodeIndex] = model.operatorCodes[graph.operators[-1].opcodeIndex]
    return flatbuffer_utils.convert_object_to_bytearray(model)


def batches(inputs: Inputs, shapes: list[list[int]]) -> list[Inputs]:
    """Return each sample as a file wants it. Some files have inputs without a batch axis."""
    return [[x if x.ndim == len(shape) else x[None] for x, shape in zip(sample, shapes)] for sample in zip(*inputs)]


def quantize_tflite(path: Path, inputs: Inputs, out: Path) -> None:
    calibrated = Calibrator(float_tflite(path)).calibrate(lambda: ([x[None] for x in one] for one in zip(*inputs)))
    out.write_bytes(convert.mlir_quantize(calibrated, input_data_type=tf.int8, output_data_type=tf.int8))


class Reader(quantization.CalibrationDataReader):
    def __init__(self, feeds: list[dict[str, np.ndarray]]) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def quantize_onnx(path: Path, inputs: Inputs, out: Path) -> None:
    """Quantize as ONNX Runtime advises for x86: fixed shapes, its preprocessing, and uint8 by int8."""
    plain = FOLDER / "float"
    if path.suffix == ".onnx":
        model = onnx.load(path)
        if model.opset_import[0].version < 13:
            model = onnx.version_converter.convert_version(model, 13)
    else:
        plain.write_bytes(float_tflite(path))
        model, _ = tf2onnx.convert.from_tflite(str(plain), opset=13)
    constants = {tensor.name for tensor in model.graph.initializer}
    for constant in [x for x in model.graph.input if x.name in constants]:
        model.graph.input.remove(constant)
    del model.graph.value_info[:]  # which may be for another size of input
    model.ir_version = max(model.ir_version, 7)
    dims = {x.name: x.type.tensor_type.shape.dim for x in model.graph.input}
    feeds = [dict(zip(dims, batch)) for batch in batches(inputs, list(dims.values()))]
    for name, x in feeds[0].items():
        for dim, size in zip(dims[name], x.shape):
            dim.dim_value = size
    onnx.save(model, plain)
    quantization.quant_pre_process(plain, plain, skip_symbolic_shape=True)
    quantization.quantize_static(plain, out, Reader(feeds), activation_type=quantization.QuantType.QUInt8)


FOLDER.mkdir(parents=True, exist_ok=True)
for name, inputs in samples().items():
    inputs = [x.astype("float32") for x in inputs]
    np.savez(FOLDER / f"{name}.samples.npz", **{f"x{i}": x for i, x in enumerate(inputs)})
    for suffix, quantize in {".tflite": quantize_tflite, ".onnx": quantize_onnx}.items():
        if name.endswith(".onnx") and suffix == ".tflite":
            continue  # LiteRT reads no ONNX file
        try:
            quantize(CASES / "published" / name, inputs, FOLDER / f"{name}.peer{suffix}")
        except Exception as error:  # noqa: BLE001 - the peers' errors have no common class
            print(f"{name}: no {suffix} by the peer's quantizer: {error!r:.200}")
