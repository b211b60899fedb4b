"""Save what Keras reads from the folders that make_images.py wrote."""

import sys
from pathlib import Path

import keras
import numpy as np

root = Path(sys.argv[1])
arrays = {}
folders = {"lossless": 3, "deep": 2, "jpeg": 2, "colour": 1, "webp-as-png": 3}
for folder, modes in folders.items():
    for mode in ["rgb", "grayscale", "rgba"][:modes]:
        images = keras.utils.image_dataset_from_directory(
            root / folder,
            image_size=(16, 24),
            color_mode=mode,
            shuffle=False,
            follow_links=True,
            batch_size=100,
        )
        x, y = next(images.as_numpy_iterator())
        key = f"{folder.split('-')[0]} {x.shape[-1]}"
        arrays[f"x {key}"], arrays[f"y {key}"] = x, y
np.savez(root / "keras.npz", **arrays)
