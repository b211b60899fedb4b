"""Make fashion.npz, fashion.keras and fashion.golden.npz in this folder.

Usage: python make_fashion.py FOLDER, where FOLDER holds Fashion-MNIST's four
gzipped IDX files. Needs Keras 3 with any backend.
"""

import gzip
import sys
from pathlib import Path

import keras
import numpy as np
from keras import layers

HERE = Path(__file__).parent
TRAINED_ON, EPOCHS, BATCH = 32000, 2, 64


def read_split(folder: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the images and labels of one split."""
    images = gzip.decompress((folder / f"{split}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{split}-labels-idx1-ubyte.gz").read_bytes())
    return (
        np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28, 1),
        np.frombuffer(labels, np.uint8, offset=8),
    )


def build() -> keras.Model:
    """Return a small network with one residual block."""

    def normalized(x: keras.KerasTensor) -> keras.KerasTensor:
        return layers.BatchNormalization(momentum=0.9)(x)

    image = keras.Input((28, 28, 1), name="image")
    x = layers.Rescaling(1 / 255)(image)
    x = layers.Conv2D(16, 3, strides=2, padding="same", use_bias=False)(x)
    x = layers.ReLU()(normalized(x))
    x = layers.Conv2D(32, 3, padding="same", use_bias=False)(x)
    x = layers.ReLU()(normalized(x))
    skip = layers.MaxPooling2D()(x)
    x = layers.DepthwiseConv2D(3, padding="same", use_bias=False)(skip)
    x = layers.ReLU()(normalized(x))
    x = layers.Conv2D(32, 1, use_bias=False)(x)
    x = layers.ReLU()(layers.Add()([skip, normalized(x)]))
    x = layers.Flatten()(x)
    scores = layers.Dense(10, activation="softmax", name="scores")(x)
    return keras.Model(image, scores, name="fashion")


def main() -> None:
    """Train the model and write the three files."""
    folder = Path(sys.argv[1])
    x_train, y_train = read_split(folder, "train")
    x_test, y_test = (a[:1000] for a in read_split(folder, "t10k"))
    np.savez_compressed(
        HERE / "fashion.npz",
        x_train=x_train[:4000],
        y_train=y_train[:4000],
        x_test=x_test,
        y_test=y_test,
    )

    keras.utils.set_random_seed(0)
    model = build()
    trained = keras.Model(model.input, model.output)  # keeps the optimizer out of model
    rate = keras.optimizers.schedules.CosineDecay(4e-3, EPOCHS * TRAINED_ON // BATCH)
    trained.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
    trained.fit(x_train[:TRAINED_ON], y_train[:TRAINED_ON], BATCH, EPOCHS, verbose=2)
    model.save(HERE / "fashion.keras")

    saved = keras.saving.load_model(HERE / "fashion.keras")
    y = saved.predict(x_test.astype(np.float32), verbose=0)
    np.savez_compressed(
        HERE / "fashion.golden.npz", x=x_test[:16].astype(np.float32), y=y[:16]
    )
    print(saved.count_params(), "parameters; accuracy", (y.argmax(1) == y_test).mean())


if __name__ == "__main__":
    main()
