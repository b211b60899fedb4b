"""Trades weights with a model built in Go. Usage: branches.py FOLDER

Saves theirs.*, and their outputs as theirs.npz. Loads each FOLDER/ours.*, and saves its outputs beside it.
"""

import os
import sys

import numpy as np

os.environ["KERAS_BACKEND"] = "numpy"
import keras

L = keras.layers


def fork(x):
    short, first, second = (L.Conv2D(2, 1, activation="tanh") for _ in range(3))
    return L.Subtract()([short(x), second(first(x))])


os.chdir(sys.argv[1])
inner, outer = keras.Input((3, 3, 2)), keras.Input((3, 3, 2))
y = keras.Model(inner, fork(inner))(fork(outer))
model = keras.Model(outer, L.Conv2DTranspose(2, 4, 2, "same", output_padding=(0, 1))(y))
x = np.random.default_rng(0).normal(size=(4, 3, 3, 2)).astype("float32")
np.savez("theirs", x=x, y=model(x))
model.save_weights("theirs.weights.h5")
for extension in (".keras", ".h5"):
    model.save("theirs" + extension)
    np.savez("ours" + extension, x=x, y=keras.models.load_model("ours" + extension)(x))
model.load_weights("ours.weights.h5")
np.savez("ours.weights.h5", x=x, y=model(x))
