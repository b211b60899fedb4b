"""Trains with QuantizeML, and prints the result as JSON.

Usage: train.py MODEL DATA SAMPLES EPOCHS BITS RATE
"""

import contextlib
import json
import math
import sys
import time

import numpy as np
import tf_keras as keras
from quantizeml.models import QuantizationParams, quantize

BATCH = 64


def train(path: str, data: str, samples: int, epochs: int, bits: int, rate: float) -> dict[str, float]:
    keras.utils.set_random_seed(1)
    model, arrays = keras.models.load_model(path, compile=False), np.load(data)
    x, y, x_test, y_test = (arrays[key][:samples] for key in ("x_train", "y_train", "x_test", "y_test"))
    x = x.astype("float32")
    start = time.perf_counter()
    params = QuantizationParams(activation_bits=bits, weight_bits=bits)
    q = quantize(model, qparams=params, samples=x[:512], num_samples=len(x[:512]), batch_size=BATCH)
    schedule = keras.optimizers.schedules.CosineDecay(rate, epochs * math.ceil(len(x) / BATCH))
    q.compile(keras.optimizers.legacy.Adam(schedule), "sparse_categorical_crossentropy")
    q.fit(x, y, BATCH, epochs, verbose=2)
    seconds = time.perf_counter() - start
    chosen = q.predict(x_test.astype("float32"), 256, verbose=0).argmax(-1)
    return {"Accuracy": float(np.mean(chosen == y_test.ravel())), "Seconds": seconds, "Samples": len(x)}


with contextlib.redirect_stdout(sys.stderr):
    result = train(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), int(sys.argv[5]), float(sys.argv[6]))
print(json.dumps(result))
