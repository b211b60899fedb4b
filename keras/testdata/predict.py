"""Runs models in stock Keras. Usage: predict.py (MODEL INPUTS.npz OUTPUTS.npz)..."""

import os
import sys

import numpy as np

if "TF_USE_LEGACY_KERAS" in os.environ:
    import tf_keras as keras
else:
    os.environ["KERAS_BACKEND"] = "numpy"  # JAX would compile each op
    import keras

for path, inputs, outputs in zip(*[iter(sys.argv[1:])] * 3, strict=True):
    print(path, file=sys.stderr)
    model = keras.models.load_model(path)
    arrays = {k: a for k, a in sorted(np.load(inputs).items()) if k.startswith("x")}
    x = list(arrays.values())
    y = model(x if len(x) > 1 else x[0], training=False)
    for i, a in enumerate(y if isinstance(y, list | tuple) else [y]):
        arrays[f"y{i}"] = np.asarray(a)
    np.savez(outputs, **arrays)
