"""Saves models of QuantizeML's quantized layers in random formats: layers.py DIR ROUNDS.

Each NAME.h5 has NAME.npz beside it, with inputs, outputs, and what each output
quantizer recorded. QuantizeML keeps its integers in float32, so the formats keep
every sum of products within 24 bits, beyond which the order of the terms counts.
"""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras as keras
from quantizeml import layers as ql
from quantizeml.layers.layers_base import _GLOBAL_LAYER_TO_QLAYER
from quantizeml.models import QuantizationParams, quantize
from records import records

tf.config.threading.set_intra_op_parallelism_threads(1)
tf.config.threading.set_inter_op_parallelism_threads(1)
rng = np.random.default_rng(1)
BATCH, FRAMES = 4, 5


def draw(lo, hi):
    return int(rng.integers(lo, hi + 1))


def pick(*choices):
    return choices[draw(0, len(choices) - 1)]


def output(axis=None, bits=None):
    axis = axis or pick("per-axis", "per-tensor")
    quantizer = {"bitwidth": bits or draw(4, 8), "signed": pick(True, False), "axis": axis, "scale_bits": draw(5, 10)}
    return {"output_quantizer": quantizer}


def weighted(ranges=None, rounds=True, **weights):
    config = {"weight_quantizer": {"bitwidth": draw(3, 8), **weights}, "bias_quantizer": {"bitwidth": draw(4, 8)}}
    return {"quant_config": config | (output(ranges) if rounds else {})}


def window():
    return {"kernel_size": (draw(1, 3), draw(1, 3)), "strides": draw(1, 2), "padding": pick("same", "valid")}


def start(shape, batch=None, signed=True):
    first = keras.Input(shape, batch)
    return first, ql.InputQuantizer(draw(5, 8), signed, pick("per-axis", "per-tensor") if signed else "per-tensor")(first)


def images():
    first, x = start((5, 6, 3))
    x = ql.QuantizedConv2D(4, 3, padding="same", **weighted())(x)
    even = ql.QuantizedConv2D(4, 1, **weighted("per-tensor"))(x)
    sums = ql.QuantizedDepthwiseConv2D(**window(), **weighted(rounds=False))(x)
    shifted = ql.QuantizedConv2D(4, 1, use_bias=False, **weighted(fp_quantizer=True, axis=pick(-1, None)))(x)
    separable = {name: {"bitwidth": draw(3, 5)} for name in ("dw_weight_quantizer", "pw_weight_quantizer")}
    table = {"lut_bitwidth": draw(10, 14)} | output()
    return first, [
        shifted,
        ql.QuantizedReLU(max_value=pick(None, 1.5, 6.0), quant_config=output())(ql.QuantizedMaxPool2D(2, padding="same")(sums)),
        ql.QuantizedGlobalAveragePooling2D(quant_config=output("per-tensor"))(sums),
        ql.QuantizedSeparableConv2D(3, **window(), quant_config=separable | output())(even),
        ql.QuantizedConv2DTranspose(3, **window(), **weighted())(x),
        ql.QuantizedDepthwiseConv2DTranspose(3, strides=2, padding="same", **weighted())(x),
        ql.QuantizedActivation(pick("gelu", "swish", "hard_silu", "leaky_relu"), quant_config=table)(even),
        ql.QuantizedAdd(average=pick(True, False), quant_config=output())([x, even]),
        ql.QuantizedConv2D(2, 1, **weighted())(ql.QuantizedRescaling(0.3)(ql.QuantizedDropout(0.5)(even))),
        ql.QuantizedDense(3, **weighted(rounds=False))(ql.QuantizedFlatten()(ql.QuantizedConcatenate()([x, even]))),
        ql.QuantizedReshape((3, 10, 4))(ql.QuantizedPermute((2, 1, 3))(x)),
        ql.QuantizedExtractToken(token=pick(2, [3, 0, 3]), axis=draw(1, 2))(x),
    ]


def clips():
    first, x = start((3, 4, 2))
    x = ql.QuantizedBufferTempConv(3, draw(2, 4), use_bias=pick(True, False), **weighted())(x)
    x = ql.QuantizedConv2D(4, 3, padding="same", **weighted())(x)
    x = ql.QuantizedDepthwiseBufferTempConv(draw(2, 3), use_bias=True, **weighted(rounds=False))(x)
    return first, [ql.QuantizedReLU(quant_config=output())(x)]


def sequences():
    first, x = start((8, 3), BATCH)
    x = ql.QuantizedStatefulProjection(4, subsample=draw(1, 2), **weighted(rounds=pick(True, False)))(x)
    config = {"output_quantizer": {"bitwidth": draw(10, 16), "axis": "per-tensor"}}
    state = ql.QuantizedStatefulRecurrent(quant_config=config)(x)
    return first, [state, ql.QuantizedReLU(max_value=None, quant_config=output())(state)]


def anomalies():
    first, x = start((4, 3))
    truth = keras.Input((4, 6), dtype="int16")
    x = ql.QuantizedStatefulProjection(6, **weighted(rounds=False))(x)
    return [first, truth], [ql.QuantizedPicoPostProcessing(threshold=pick(2, 2.5, 3))(x, truth)]


def samples(model):
    """Returns a batch for each input, with the frames of a clip, or one frame, first."""
    frames = FRAMES if any("BufferTemp" in type(layer).__name__ for layer in model.layers) else 1
    return [(rng.normal(size=(frames, BATCH, *i.shape[1:])) * 2).astype(i.dtype.as_numpy_dtype) for i in model.inputs]


def run(model, x, kind="y"):
    y = zip(*(tf.nest.flatten(model([v[t] for v in x])) for t in range(len(x[0]))))
    named = {f"{name}{i}": v for name, tensors in (("x", x), (kind, y)) for i, v in enumerate(tensors)}
    return {name: np.float32(np.stack(v, 1) if len(v) > 1 else v[0]) for name, v in named.items()}


def float_clips():
    x = first = keras.Input((3, 4, 2))
    x = keras.layers.ReLU()(ql.BufferTempConv(3, 3, use_bias=True)(x))
    x = keras.layers.ReLU()(ql.DepthwiseBufferTempConv(2)(keras.layers.Conv2D(4, 3, padding="same")(x)))
    return keras.Model(first, keras.layers.Dense(2)(keras.layers.GlobalAveragePooling2D()(x)))


def float_sequences():
    x = first = keras.Input((8, 3), BATCH)
    x = ql.StatefulRecurrent()(ql.StatefulProjection(4, subsample=2)(x))
    x = ql.StatefulProjection(3)(keras.layers.Reshape((4, 8))(keras.layers.ReLU()(x)))
    return keras.Model(first, ql.ExtractToken(token=3)(x))


def save_float_anomalies(path):
    inputs = [keras.Input((4, 6)), keras.Input((4, 6), dtype="int16")]
    model = keras.Model(inputs, ql.PicoPostProcessing(threshold=2)(*inputs))
    model.save(f"{path}.h5")
    np.savez(path, **run(model, samples(model), "f"))


def save_quantized(model, params, path):
    """Saves what quantize makes of a model, with the float outputs as f0."""
    x = samples(model)
    q = quantize(model, qparams=params, samples=np.concatenate(x[0]), batch_size=BATCH)
    q.save(f"{path}.h5")
    q = keras.models.load_model(f"{path}.h5", compile=False)
    np.savez(path, **run(q, x) | run(model, x, "f"))


def save(network, path):
    inputs, outputs = network()
    model = keras.Model(inputs, [ql.Dequantizer()(y) for y in outputs])
    for w in model.weights:
        name = w.name.split("/")[-1][:-2]
        spans = {"range_max": (1.1, 9), "range_min": (-2, 0), "rescaling_rate": (1, 1.3), "A_real": (-0.7, 0.7), "A_imag": (-0.7, 0.7)}
        w.assign(rng.uniform(*spans.get(name, (-0.6, 0.6)), w.shape))
    model.save(f"{path}.h5")
    model = keras.models.load_model(f"{path}.h5", compile=False)  # with its tables and buffers empty
    with ql.recording(True):
        np.savez(path, **run(model, samples(model)), **records(model))
    return {type(layer) for layer in model.layers}


tf.debugging.assert_less = lambda *_: None  # a large shift saturates, and is no error
missing = set(_GLOBAL_LAYER_TO_QLAYER.values())
for i in range(int(sys.argv[2])):
    for network in (images, clips, sequences, anomalies):
        missing -= save(network, Path(sys.argv[1], f"{network.__name__}-{i}"))
keras.utils.set_random_seed(1)
# With its defaults, quantize fails on both.
save_quantized(float_clips(), QuantizationParams(input_dtype="int8"), Path(sys.argv[1], "made-clips"))
save_quantized(float_sequences(), QuantizationParams(per_tensor_activations=True), Path(sys.argv[1], "made-sequences"))
save_float_anomalies(Path(sys.argv[1], "float-anomalies"))
if missing:
    sys.exit(f"no model has {missing}")
