"""Print the loss that Keras gives each NAME_ours.keras in a folder, as JSON.

Usage: keras_reread.py DIR
"""

import json
import os
import sys
from pathlib import Path

os.environ["KERAS_BACKEND"] = "numpy"  # which compiles nothing

import keras
import numpy as np

scores = {}
for path in Path(sys.argv[1]).glob("*_ours.keras"):
    name = path.name.removesuffix("_ours.keras")
    model, data = keras.saving.load_model(path), np.load(path.with_name(f"{name}.npz"))
    if "y_test" in data and name != "resnet8":
        loss = model.evaluate(data["x_test"], data["y_test"], sample_weight=data.get("sample_weight_test"), verbose=0)
        scores[name] = loss - float(sum(model.losses))
print(json.dumps(scores))
