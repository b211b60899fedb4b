"""Load a Keras model from ORIGINAL and from COPY, and check that both predict alike."""

import sys

import h5py
import keras
import numpy as np

with h5py.File(sys.argv[2], "r+") as f:  # the copy can also be edited
    f["model_weights"].create_group("extra").attrs["note"] = "text"
models = [keras.saving.load_model(path, compile=False) for path in sys.argv[1:]]
x = np.random.default_rng(0).random((2, *models[0].input_shape[1:]), "f4")
np.testing.assert_array_equal(*(model(x) for model in models))
