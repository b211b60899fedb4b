"""Saves models of keras.applications with random weights, and Keras's outputs.

Usage: applications.py FOLDER [NAME]... Each becomes NAME.keras and NAME.npz.
"""

import os
import sys

import numpy as np

os.environ["KERAS_BACKEND"] = "tensorflow"  # JAX would compile each op
import keras

NAMES = "MobileNet MobileNetV2 MobileNetV3Small EfficientNetB0 ResNet50 DenseNet121 Xception"

for name in sys.argv[2:] or NAMES.split():
    keras.utils.set_random_seed(0)
    side = 71 if name == "Xception" else 32  # the least that each takes
    model = getattr(keras.applications, name)(weights=None, input_shape=(side, side, 3), classes=10, classifier_activation=None)
    x = np.random.default_rng(0).uniform(0, 255, (16, side, side, 3)).astype("float32")
    if name not in ("MobileNetV3Small", "EfficientNetB0"):  # which scale their pixels themselves
        x = x / 127.5 - 1
    path = os.path.join(sys.argv[1], name)
    np.savez(path, x=x, y=model(x, training=False))
    model.save(path + ".keras")
