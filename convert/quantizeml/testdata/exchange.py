"""Exchanges models with QuantizeML, in a folder.

exchange.py quantize DIR NAME... saves, for each NAME such as dscnn-4-axis, the
float model (NAME.float.h5), what QuantizeML makes of it (NAME.h5), its dumped
configuration (NAME.json), and inputs with its outputs (NAME.npz).

exchange.py run DIR NAME... loads each NAME.h5, and adds to NAME.npz the outputs
and the records of QuantizeML and, if cnn2snn converts the model, of the Akida simulator.
"""

import json
import sys
from pathlib import Path

import numpy as np
import quantizeml
import tensorflow as tf
import tf_keras as keras
from quantizeml.layers import Add, DepthwiseConv2DTranspose, recording
from quantizeml.models import QuantizationParams, dump_config, quantize
from records import records

tf.config.threading.set_intra_op_parallelism_threads(1)
tf.config.threading.set_inter_op_parallelism_threads(1)
L = keras.layers
rng = np.random.default_rng(1)


def unit(x, layer, top=None):
    return L.ReLU(top)(L.BatchNormalization()(layer(x)))


def dscnn(_):
    x = first = keras.Input((13, 10, 1))
    x = unit(x, L.Conv2D(8, (5, 4), 2, "same"))
    x = unit(unit(x, L.DepthwiseConv2D(3, padding="same")), L.Conv2D(8, 1))
    return first, L.Dense(5)(L.GlobalAveragePooling2D()(L.Dropout(0.2)(x)))


def mobilenet(bits):
    x = first = keras.Input((12, 12, 3), dtype="uint8")
    x = unit(L.Rescaling(*{8: (1 / 127.5, -1), 4: (1 / 255, 0)}[bits])(x), L.Conv2D(8, 3, 2, "same", use_bias=False), 6.0)
    x = unit(L.ZeroPadding2D(((0, 1), (0, 1)))(x), L.DepthwiseConv2D(3, 2, use_bias=False), 6.0)
    x = unit(x, L.Conv2D(12, 1, use_bias=False), 6.0)
    return first, L.Dense(5, activation="softmax")(L.GlobalAveragePooling2D()(x))


def residual(_):
    x = first = keras.Input((8, 8, 3))
    x = L.MaxPool2D()(L.Conv2D(6, 3, padding="same", activation="relu")(x))
    y = L.ReLU(6.0)(L.Add()([x, L.Conv2D(6, 3, padding="same")(x)]))
    y = Add(average=True)([y, L.Conv2D(6, 1)(y)])
    y = L.Concatenate()([L.Conv2D(4, 1, activation="relu")(y), x])
    x = L.Flatten()(L.Conv2D(4, 3, activation="relu")(y))
    return first, L.Dense(5)(L.Dense(9, activation="relu")(x))


def others(_):
    x = first = keras.Input((6, 5, 2))
    x = L.Activation("swish")(L.Conv2D(4, 3, padding="same")(x))
    x = L.LeakyReLU(0.1)(L.Conv2DTranspose(4, 3, 2, "same")(x))
    x = L.ReLU()(DepthwiseConv2DTranspose(3, strides=2, padding="same")(x))
    x = L.Conv2DTranspose(3, 3, activation="relu")(L.SeparableConv2D(4, 3, 2, activation="gelu")(x))
    return first, [L.Dense(3)(L.Flatten()(L.Permute((2, 1, 3))(x))), L.Conv2D(2, 3, 3)(x)]


def make(path):
    network, bits, axis = path.name.split("-")
    keras.utils.set_random_seed(1)
    model = keras.Model(*globals()[network](int(bits)))
    for w in model.weights:
        if w.shape.rank == 1:
            spread = rng.uniform(0.5, 3, w.shape)
            w.assign(spread if "gamma" in w.name or "variance" in w.name else spread / 2 - 0.8)
    shape = (64, *model.input_shape[1:])
    if model.input.dtype == "uint8":
        x = rng.integers(0, 256, shape, np.uint8)
    else:
        x = np.float32(rng.normal(size=shape) * 2 + rng.normal(size=shape[-1]))
    params = QuantizationParams(int(bits), axis == "tensor", int(bits))
    q = quantize(model, qparams=params, samples=x[:32], num_samples=32, batch_size=32)
    model.save(f"{path}.float.h5")
    q.save(f"{path}.h5")
    path.with_suffix(".json").write_text(json.dumps(dump_config(q), default=dict))
    np.savez(path, x=np.float32(x), **{f"y{i}": y for i, y in enumerate(outputs(q, x))})


def outputs(model, x):
    y = model(x)
    return [np.array(part) for part in (y if isinstance(y, list) else [y])]


def run(path):
    import cnn2snn

    model = quantizeml.load_model(f"{path}.h5")
    arrays = dict(np.load(f"{path}.npz"))
    with recording(True):
        arrays |= {f"y{i}": y for i, y in enumerate(outputs(model, arrays["x"]))} | records(model)
    try:
        arrays["akida"] = cnn2snn.convert(model).predict(arrays["x"])
    except (RuntimeError, ValueError, AssertionError) as refusal:
        print(f"{path.name}: {refusal}")
    np.savez(path, **arrays)


for name in sys.argv[3:]:
    {"quantize": make, "run": run}[sys.argv[1]](Path(sys.argv[2], name))
