"""registered.py DIR saves models with custom layers as NAME.h5, with their outputs in NAME.npz."""

import os
import sys

import numpy as np

if os.environ.get("TF_USE_LEGACY_KERAS"):
    import tf_keras as keras
else:
    import keras


class testGated(keras.layers.Layer):
    """Makes everything in the opposite order to that in which it uses it."""

    def __init__(self, named=True, **settings):
        super().__init__(**settings)
        self.named = named
        self.last = keras.layers.Dense(2)
        self.norm = keras.layers.BatchNormalization()
        self.second = keras.layers.Dense(4, name="second" if named else None)
        self.first = keras.layers.Dense(4, name="first" if named else None)

    def build(self, shape):
        self.offset = self.add_weight(name="offset", shape=(4,))
        self.gain = self.add_weight(name="gain", shape=(4,))

    def call(self, x):
        return self.last(self.norm(self.second(self.first(x * self.gain + self.offset))))

    def get_config(self):
        return {**super().get_config(), "named": self.named}


rng = np.random.default_rng(1)
for name, make in {
    "unnamed": lambda: testGated(named=False, name="block"),
    "named": lambda: testGated(name="first"),
    "nested": lambda: keras.Sequential([keras.Input((4,)), keras.layers.Dense(4), testGated(), keras.layers.BatchNormalization()]),
}.items():
    model = keras.Sequential([keras.Input((4,)), make()])
    x = rng.normal(size=(5, 4)).astype("float32")
    model(x)
    model.set_weights([rng.uniform(0.5, 2, w.shape) * (1 if w.ndim == 1 else rng.choice([-1, 1], w.shape)) for w in model.get_weights()])
    model.save(f"{sys.argv[1]}/{name}.h5")
    np.savez(f"{sys.argv[1]}/{name}.npz", x=x, y=np.asarray(model(x)))
