"""Take training steps in Keras 3, and save the model before and after.

Usage: keras_step.py RESNET8.h5 CIFAR10.npz DIR
Each case writes NAME.keras, NAME_after.keras and NAME.npz, which holds one batch and its loss.
"""

import sys
from pathlib import Path

import keras
import numpy as np

resnet, cifar, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])
keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)


def case(name, model, optimizer, loss, x, y, steps):
    model.compile(optimizer, loss)
    model.save(folder / f"{name}.keras")
    before = keras.ops.mean(keras.losses.get(loss)(y, model(x)))
    for _ in range(steps):
        model.train_on_batch(x, y)
    model.save(folder / f"{name}_after.keras")
    np.savez(folder / f"{name}.npz", x=x, y=y)
    np.savez(folder / f"{name}_loss.npz", loss=np.array([before]))


def mlp(units, activation=None):
    penalty = keras.regularizers.L1L2(0.01, 0.02)
    return keras.Sequential(
        [
            keras.Input((5,)),
            keras.layers.Dense(6, trainable=False),
            keras.layers.BatchNormalization(trainable=False),
            keras.layers.Dense(6, "tanh", kernel_regularizer=penalty),
            keras.layers.Dense(units, activation),
        ]
    )


images = np.load(cifar)
batch = images["x_train"][:16].astype("float32"), images["y_train"][:16]
model = keras.saving.load_model(resnet, compile=False)
case("resnet8", model, keras.optimizers.SGD(0.1, 0.9), "sparse_categorical_crossentropy", *batch, 1)

x, classes = rng.normal(size=(16, 5)).astype("float32"), rng.integers(3, size=16)
reals, bits = 2 * rng.normal(size=(16, 2)).astype("float32"), (classes > 0).astype("float32")[:, None]
one_hot = np.eye(3, dtype="float32")[classes]
from_logits = keras.losses.CategoricalCrossentropy(from_logits=True)
nesterov = keras.optimizers.SGD(0.1, 0.8, nesterov=True)
case("adam", mlp(3, "softmax"), keras.optimizers.Adam(0.01), "categorical_crossentropy", x, one_hot, 5)
case("adamw", mlp(3), keras.optimizers.AdamW(0.01, 0.5), from_logits, x, one_hot, 5)
case("binary", mlp(1, "sigmoid"), nesterov, "binary_crossentropy", x, bits, 5)
for loss in "mse", "mae", "huber":
    case(loss, mlp(2), keras.optimizers.SGD(0.05, 0.9), loss, x, reals, 5)
