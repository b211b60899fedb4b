"""Saves a small model for each layer family, and times Keras's training step on it.

Usage: families.py FOLDER SECONDS PATTERN. Prints each family and its least time in seconds, as a line of JSON.
"""

import json
import re
import sys
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

L = keras.layers
BATCH = 32
IMAGE, SEQUENCE, TOKENS = (32, 32, 32), (128, 32), (128,)
Body = Callable[[Any], Any]


def chain(*layers: Body) -> Body:
    def apply(x: Any) -> Any:
        for layer in layers:
            x = layer(x)
        return x

    return apply


def merges(x: Any) -> Any:
    y = L.Multiply()([L.Add()([x, L.Dense(32)(x)]), x])
    return L.Concatenate()([L.Maximum()([x, y]), L.Average()([x, y]), L.Subtract()([x, y])])


def activations(*names: str) -> Body:
    return chain(*(L.Activation(name) for name in names))


def families() -> dict[str, tuple[tuple[int, ...], Body]]:
    same = {"padding": "same"}
    every = {"return_sequences": True}
    return {
        "Dense": (SEQUENCE, chain(L.Dense(128, "relu"), L.Dense(128))),
        "EinsumDense": (SEQUENCE, chain(L.EinsumDense("abc,cde->abde", (None, 4, 32)), L.EinsumDense("abde,dec->abc", (None, 32)))),
        "Embedding": (TOKENS, L.Embedding(10000, 64)),
        "Conv1D, dilated and causal": (SEQUENCE, chain(L.Conv1D(64, 3, padding="causal"), L.Conv1D(64, 3, dilation_rate=4, **same))),
        "Conv2D": (IMAGE, chain(L.Conv2D(32, 3, **same), L.Conv2D(32, 3, 2, **same))),
        "Conv2D, grouped": (IMAGE, L.Conv2D(32, 3, groups=4, **same)),
        "Depthwise and separable": (IMAGE, chain(L.DepthwiseConv2D(3, depth_multiplier=2, **same), L.SeparableConv2D(32, 3, 2, **same))),
        "Transposed": ((16, 16, 32), L.Conv2DTranspose(32, 4, 2, **same)),
        "Transposed, batch norm": ((16, 16, 32), chain(L.Conv2DTranspose(32, 4, 2, **same), L.BatchNormalization(), L.ReLU())),
        "Pooling": (IMAGE, chain(L.MaxPooling2D(3, 1, "same"), L.AveragePooling2D(2), L.MaxPooling2D(2))),
        "Padding, cropping, permuting": (IMAGE, chain(L.ZeroPadding2D(2), L.Permute((2, 1, 3)), L.Cropping2D(1), L.Permute((3, 1, 2)))),
        "UpSampling, nearest": ((16, 16, 32), L.UpSampling2D()),
        "UpSampling, bilinear": ((16, 16, 32), L.UpSampling2D(interpolation="bilinear")),
        "Resizing": ((64, 64, 3), L.Resizing(48, 40)),
        "Merging": (IMAGE, merges),
        "BatchNormalization": (IMAGE, chain(L.BatchNormalization(), L.ReLU(), L.BatchNormalization(axis=1))),
        "LayerNormalization": (IMAGE, L.LayerNormalization()),
        "ReLU6, LeakyReLU, PReLU": (IMAGE, chain(L.LeakyReLU(), L.PReLU(shared_axes=[1, 2]), L.ReLU(6))),
        "ELU, SELU, softplus": (IMAGE, activations("elu", "selu", "softplus")),
        "GELU, SiLU, sigmoid, tanh": (IMAGE, activations("gelu", "silu", "sigmoid", "tanh")),
        "Hard activations": (IMAGE, activations("hard_silu", "hard_sigmoid")),
        "Softmax": (IMAGE, L.Softmax()),
        "SimpleRNN": (SEQUENCE, L.SimpleRNN(64, **every)),
        "GRU": (SEQUENCE, L.GRU(64, **every)),
        "LSTM, bidirectional and masked": (SEQUENCE, chain(L.Masking(), L.Bidirectional(L.LSTM(64, **every)))),
        "TimeDistributed": ((8, 16, 16, 8), chain(L.TimeDistributed(L.Conv2D(16, 3)), L.TimeDistributed(L.MaxPooling2D()))),
        "MultiHeadAttention": (SEQUENCE, lambda x: L.MultiHeadAttention(4, 16)(x, x)),
        "Dot": (SEQUENCE, lambda x: L.Dot(2)([x, x])),
        "Dropout and noise": (IMAGE, chain(L.Dropout(0.2), L.SpatialDropout2D(0.2), L.GaussianNoise(0.1))),
        "Augmentation": ((64, 64, 3), chain(L.RandomFlip(), L.RandomRotation(0.1), L.RandomZoom(0.1), L.RandomContrast(0.1))),
    }


def build(name: str, shape: tuple[int, ...], body: Body) -> Any:
    """Puts a small trained layer before the family, unless it always comes first, and a classifier after it."""
    x = keras.Input(shape)
    y = body(x if name in ("Embedding", "Resizing", "Augmentation") else L.Dense(shape[-1])(x))
    return keras.Model(x, L.Dense(10, "softmax")(keras.ops.mean(y, tuple(range(1, len(y.shape) - 1)))))


def main(folder: str, seconds: float, pattern: str) -> None:
    rng = np.random.default_rng(0)
    for i, (name, (shape, body)) in enumerate(families().items()):
        if not re.search(pattern, name):
            continue
        model, path = build(name, shape, body), f"{folder}/{i}.keras"
        model.save(path)
        model.compile("adam", "sparse_categorical_crossentropy")
        x = rng.uniform(0, 10000 if name == "Embedding" else 1, (BATCH, *shape)).astype("float32")
        y, times = rng.integers(0, 10, BATCH), list[float]()
        while len(times) < 2 or sum(times[1:]) < seconds:  # the first step compiles
            start = time.perf_counter()
            model.train_on_batch(x, y)
            times.append(time.perf_counter() - start)
        print(json.dumps({"Family": name, "Path": path, "Seconds": min(times)}), flush=True)


main(sys.argv[1], float(sys.argv[2]), sys.argv[3])
