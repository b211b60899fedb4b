"""Train rows.keras on fashion.npz, both beside this file, and print its accuracy. It reads an image row by row."""

from pathlib import Path

import keras
import numpy as np
from keras import layers

folder = Path(__file__).parent
data = np.load(folder / "fashion.npz")
keras.utils.set_random_seed(0)
model = keras.Sequential(
    [
        keras.Input((28, 28, 1), name="rows"),
        layers.Rescaling(1 / 255),
        layers.Reshape((28, 28)),
        layers.Conv1D(24, 4, strides=2, activation="relu", name="first"),
        layers.Conv1D(24, 3, activation="relu", name="second"),
        layers.Conv1D(24, 3, dilation_rate=2, activation="relu", name="third"),
        layers.Flatten(),
        layers.Dense(10, activation="softmax", name="scores"),
    ],
    name="rows",
)
model.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(data["x_train"], data["y_train"], epochs=12, verbose=0)
print(model.evaluate(data["x_test"], data["y_test"], verbose=0)[1])
model.compile(optimizer=None, loss="sparse_categorical_crossentropy")
model.save(folder / "rows.keras")
