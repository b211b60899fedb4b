"""Time a real model's float training step in Keras.

Usage: train_keras.py MODEL GOLDEN.npz
Prints the batch, and samples/s or "refused".
"""

import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from timing import median_seconds

path, golden = Path(sys.argv[1]), np.load(sys.argv[2])
inputs = [golden[key] for key in sorted(golden) if key.startswith("x")]
batch = min(max(2**19 // inputs[0][0].size, 1), 32)


def load() -> tuple[Any, Any]:
    """Returns the model and the Keras that saved it."""
    if path.suffix == ".json":
        return tf_keras.models.model_from_json(path.read_text()), tf_keras
    try:
        return tf_keras.models.load_model(path, compile=False), tf_keras
    except (OSError, TypeError, ValueError, KeyError, AttributeError):
        return keras.models.load_model(path, compile=False), keras


def train() -> float:
    model, library = load()
    x = [tf.constant(np.resize(v, (batch, *v.shape[1:]))) for v in inputs]
    optimizer = library.optimizers.Adam(1e-4)

    @tf.function
    def step() -> Any:
        with tf.GradientTape() as tape:
            outputs = tf.nest.flatten(model(x if len(x) > 1 else x[0], training=True))
            loss = sum(tf.reduce_mean(tf.square(y)) for y in outputs)
        optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_weights), model.trainable_weights, strict=True))
        return loss

    return float(batch / median_seconds(lambda: step().numpy(), seconds=1.0))


try:
    print(batch, train())
except (TypeError, ValueError) as error:  # its layers come from another package
    print(str(error)[:300], file=sys.stderr)
    print(batch, "refused")
