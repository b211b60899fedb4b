"""Time one Adam training step of a network of make_large.py in TensorFlow.

Usage: train_large_tf.py MODEL BATCH MODE
The mode is float or tfmot, with "+xla" for jit_compile. Prints samples/s and peak MiB, or "refused".
"""

import os
import sys
from typing import Any

path, batch, mode = sys.argv[1], int(sys.argv[2]), sys.argv[3]
os.environ["TF_USE_LEGACY_KERAS"] = "1" if path.endswith(".h5") else "0"

import tensorflow as tf
from slow_steps import print_rate


def train() -> None:
    model = tf.keras.models.load_model(path, compile=False)
    shape = (batch, *model.input_shape[1:])
    reads_tokens = model.inputs[0].dtype == "int32"
    x = tf.random.uniform(shape, 0, 1000, tf.int32) if reads_tokens else tf.random.normal(shape)
    if mode.startswith("tfmot"):
        import tensorflow_model_optimization as tfmot

        model = tfmot.quantization.keras.quantize_model(model)
    optimizers = tf.keras.optimizers.legacy if path.endswith(".h5") else tf.keras.optimizers
    optimizer, weights = optimizers.Adam(1e-4), model.trainable_weights

    @tf.function(jit_compile=mode.endswith("+xla"))
    def step() -> Any:
        with tf.GradientTape() as tape:
            loss = sum(tf.reduce_mean(tf.square(y)) for y in tf.nest.flatten(model(x, training=True)))
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        return loss

    print_rate(lambda: step().numpy(), batch)


try:
    train()
except (RuntimeError, ValueError, tf.errors.InvalidArgumentError) as error:
    print(str(error)[:300], file=sys.stderr)
    print("refused")
