"""Runs models in stock Keras. Usage: predict.py ENVIRONMENT FOLDER (MODEL INPUTS.npz)...

The inputs and outputs of the i-th model go to FOLDER/i.npz. The environment "tf" has Keras 2,
and "lookups" is that one with Keras 3, whose lookup layers need TensorFlow.
"""

import gc
import os
import sys

import numpy as np

if sys.argv[1] == "tf":
    import tf_keras as keras
elif sys.argv[1] == "lookups":
    import keras
else:
    os.environ["KERAS_BACKEND"] = "numpy"  # JAX would compile each op
    import keras

for i, (path, inputs) in enumerate(zip(sys.argv[3::2], sys.argv[4::2], strict=True)):
    print(path, file=sys.stderr)
    # Keras 3 knows a Bidirectional's parts by id() as it loads, and takes a new object at a freed one's address for that one.
    gc.disable()
    model = keras.models.load_model(path)
    gc.enable()
    arrays = {k: a for k, a in np.load(inputs).items() if k.startswith("x")}
    x = [arrays[k] for k in sorted(arrays, key=lambda k: (len(k), k))]
    y = model(x if len(x) > 1 else x[0], training=False)
    for j, a in enumerate(y if isinstance(y, list | tuple) else [y]):
        arrays[f"y{j}"] = np.asarray(a)
    np.savez(os.path.join(sys.argv[2], str(i)), **arrays)
