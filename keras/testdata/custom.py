"""Saves models that only Python can run, and runs the lines that qat's refusals of them print.

Usage: custom.py FOLDER (NAME LINE)... Each line must write model.tflite, which becomes NAME.tflite.
NAME.npz has the model's inputs and outputs.
"""

import os
import sys

import numpy as np

os.environ["TF_USE_LEGACY_KERAS"] = "0"
import keras

L = keras.layers


class Gated(L.Dense):
    def call(self, x: keras.KerasTensor) -> keras.KerasTensor:
        return keras.ops.relu(super().call(x))


class Subclassed(keras.Model):
    def __init__(self, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.dense = L.Dense(2)

    def call(self, x: keras.KerasTensor) -> keras.KerasTensor:
        return keras.ops.tanh(self.dense(x))


os.chdir(sys.argv[1])
x = np.random.default_rng(0).normal(size=(4, 3)).astype("float32")
custom = keras.Sequential([keras.Input((3,)), L.Lambda(lambda x: x / 4 - 1, name="shift"), Gated(5), L.Dense(2)])
models = {"custom.keras": custom, "subclassed.keras": Subclassed(), "folder": custom}
for name, model in models.items():
    np.savez(name + ".npz", x=x, y=model(x))
    if name == "folder":
        model.export(name, verbose=False)
    else:
        model.save(name)

for name, line in zip(sys.argv[2::2], sys.argv[3::2], strict=True):
    exec(line, {"model": models[name]})  # noqa: S102, as running the line is the test
    os.rename("model.tflite", name + ".tflite")
