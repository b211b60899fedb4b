"""Writes an ONNX model of attention with a mask, and inputs for it. Usage: masked_attention.py FOLDER"""

import sys

import numpy as np
import onnx.parser

MODEL = """
<ir_version: 9, opset_import: ["": 19]>
attention (float[N, 2, 5, 6] x, float[N, 1, 1, 5] mask) => (float[N, 2, 5, 6] added, float[N, 2, 5, 5] chosen)
<float zero = {0}, float one = {1}, float low = {-1e9}> {
    keys = Transpose<perm = [0, 1, 3, 2]>(x)
    scores = MatMul(x, keys)
    hidden = Sub(one, mask)
    bias = Mul(hidden, low)
    biased = Add(scores, bias)
    weights = Softmax(biased)
    added = MatMul(weights, x)
    padding = Equal(mask, zero)
    filled = Where(padding, low, scores)
    chosen = Softmax(filled)
}
"""

onnx.save(onnx.parser.parse_model(MODEL), f"{sys.argv[1]}/attention.onnx")
x = np.random.default_rng(0).normal(size=(3, 2, 5, 6)).astype("float32")
mask = np.tril(np.ones((3, 5), "float32"), 1).reshape(3, 1, 1, 5)
np.savez(f"{sys.argv[1]}/inputs.npz", x0=x, x1=mask)
