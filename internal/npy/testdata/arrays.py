"""Write arrays for the Go reader, or print what NumPy reads from the Go writer."""

import json
import sys

import numpy as np

if sys.argv[1] == "write":
    arrays = {"scalar": np.float32(2.5), "empty": np.zeros((0, 3))}
    for code in [
        "b1",
        "i1",
        "i2",
        "i4",
        "i8",
        "u1",
        "u2",
        "u4",
        "u8",
        "f2",
        "f4",
        "f8",
    ]:
        values = np.arange(24).reshape(2, 3, 4)
        values = {
            "b": values % 2,
            "u": values * 10,
            "i": values - 12,
            "f": values / 4 - 3,
        }[code[0]]
        for order in "<>":
            for layout in "CF":
                arrays[f"{code}{order}{layout}"] = values.astype(
                    order + code, order=layout
                )
    np.savez(f"{sys.argv[2]}/stored.npz", **arrays)
    np.savez_compressed(f"{sys.argv[2]}/deflated.npz", **arrays)
    np.savez(f"{sys.argv[2]}/object.npz", x=np.array([[1], [2, 3]], dtype=object))
else:
    with np.load(sys.argv[2]) as file:
        print(json.dumps({k: f"{v.dtype} {v.tolist()}" for k, v in file.items()}))
