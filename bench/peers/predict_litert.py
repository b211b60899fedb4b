"""Predict a data set's test split in LiteRT, in batches.

Usage: predict_litert.py THREADS MODEL.tflite DATA.npz OUT.npz
"""

import sys

import numpy as np
from ai_edge_litert.interpreter import Interpreter

BATCH = 50
images = np.load(sys.argv[3])["x_test"]
interpreter = Interpreter(sys.argv[2], num_threads=int(sys.argv[1]))
x, y = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
interpreter.resize_tensor_input(x["index"], (BATCH, *images.shape[1:]))
interpreter.allocate_tensors()
scale, zero = x["quantization"]
results = []
for batch in np.split(images, len(images) // BATCH):
    interpreter.set_tensor(x["index"], np.rint(batch * np.float32(1 / scale) + zero).clip(-128, 127).astype(np.int8))
    interpreter.invoke()
    results.append(interpreter.get_tensor(y["index"]))
np.savez(sys.argv[4], y=np.concatenate(results))
