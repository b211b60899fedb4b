"""stateful.py MODEL... calls each model on one sample after another, in stock Keras.

The samples and the outputs go to MODEL.npz. Keras's own file of the model, saved after those calls, is MODEL.again.keras.
"""

import gc
import os
import sys

import numpy as np

os.environ["KERAS_BACKEND"] = "numpy"  # JAX would compile each op
import keras

gc.disable()  # see predict.py
for path in sys.argv[1:]:
    model = keras.models.load_model(path)
    x = np.random.default_rng(1).normal(size=(6, *model.input_shape[1:])).astype("float32")
    np.savez(path + ".npz", x=x, y=np.concatenate([np.asarray(model(sample[None])) for sample in x]))
    model.save(path + ".again.keras")
