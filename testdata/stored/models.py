"""Save two small models and their data in the working folder."""

import keras
import numpy as np
from keras import layers

keras.utils.set_random_seed(1)
random = np.random.default_rng(1)


def save(name: str, model: keras.Model, x: np.ndarray, y: np.ndarray) -> None:
    model.save(f"{name}.keras")
    np.savez_compressed(
        f"{name}_data.npz", x_train=x[:48], y_train=y[:48], x_test=x[48:], y_test=y[48:]
    )


labels = np.arange(64) % 3

image = keras.Input((8, 8, 3))
x = layers.Conv2D(8, 3, padding="same", use_bias=False)(image)
x = layers.ReLU()(layers.BatchNormalization()(x))
branch = layers.DepthwiseConv2D(3, padding="same", activation="relu6")(x)
x = layers.ReLU()(layers.Add()([x, layers.Conv2D(8, 1)(branch)]))
x = layers.Concatenate()([layers.MaxPooling2D(2)(x), layers.AveragePooling2D(2)(x)])
x = layers.GlobalAveragePooling2D()(layers.Conv2D(8, 3, activation="relu")(x))
classes = layers.Dense(3, activation="softmax")(x)
pixels = random.integers(0, 4, (64, 8, 8, 3)) + np.eye(3, dtype=int)[labels, None, None]
save("image", keras.Model(image, classes), pixels.astype("uint8"), labels)

series = keras.Input((6, 3))
x = layers.LSTM(4, return_sequences=True)(layers.Conv1D(4, 2, activation="tanh")(series))
x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 2)(x, x))
classes = layers.Dense(3)(layers.GRU(4)(x))
steps = random.integers(-2, 3, (64, 6, 3)) + np.eye(3, dtype=int)[labels, None]
save("series", keras.Model(series, classes), steps.astype("int8"), labels)
