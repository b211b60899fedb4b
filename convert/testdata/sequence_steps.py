"""Times Keras's training step on the models of BenchmarkSequenceStep."""

import time

import keras
import numpy as np

L = keras.layers
STEPS, BATCH = 100, 32


def transformer(x):
    x = L.Conv1D(32, 5, padding="same")(x)
    x = L.LayerNormalization()(x + L.MultiHeadAttention(2, 16)(x, x))
    x = L.LayerNormalization()(x + L.Dense(32)(L.Dense(64, "gelu")(x)))
    return L.GlobalAveragePooling1D()(x)


rng = np.random.default_rng(0)
frames = rng.normal(size=(STEPS * BATCH, 49, 10)).astype("float32")
labels = rng.integers(0, 10, len(frames))
for name, body in {"GRU": L.GRU(64), "LSTM": L.LSTM(64), "transformer": transformer}.items():
    x = keras.Input(frames.shape[1:])
    model = keras.Model(x, L.Dense(10)(body(L.BatchNormalization()(x))))
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(frames[: 3 * BATCH], labels[: 3 * BATCH], BATCH, verbose=0)  # compiles
    start = time.process_time()
    model.fit(frames, labels, BATCH, verbose=0)
    print(f"{name}: {(time.process_time() - start) / STEPS * 1000:.1f} ms of CPU time a step")
