"""Writes random cases of tf.raw_ops.QuantizedConcat as JSON."""

import json

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)
KINDS = {np.uint8: tf.quint8, np.int32: tf.qint32}


def codes(dtype, shape):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def concat(axis, arrays, ranges):
    values = [tf.bitcast(a, KINDS[a.dtype.type]) for a in arrays]
    mins, maxes = ([tf.constant(r[end]) for r in ranges] for end in (0, 1))
    return tf.raw_ops.QuantizedConcat(concat_dim=axis, values=values, input_mins=mins, input_maxes=maxes)


def record(array, lo, hi):
    return {"Shape": array.shape, "Values": array.ravel().tolist(), "Min": float(lo), "Max": float(hi)}


def random_range(top):
    lo, hi = np.sort(rng.uniform(-top, top, 2).astype(np.float32))
    zero = np.float32(0)
    choices = [(lo, hi)] * 4 + [(-top, top), (zero, top), (zero, top / 2), (lo, lo), (zero, zero)]
    return np.float32(choices[rng.integers(len(choices))])


def case(dtype, large):
    shape = rng.integers(1, 5, rng.integers(1, 5))
    axis = int(rng.integers(len(shape)))
    if large:
        shape[rng.integers(len(shape))] = 40000 // shape.prod()
    elif rng.random() < 0.03:
        shape[rng.integers(len(shape))] = 0
    top, length = np.float32(10 ** rng.uniform(-4, 4)), shape[axis]
    arrays, ranges = [], []
    for _ in range(rng.integers(2, 6)):
        shape[axis] = rng.choice([16, 48]) if shape.prod() < 100 and rng.random() < 0.1 else rng.integers(length + 8)
        arrays.append(codes(dtype, shape))
        ranges.append(random_range(top))
    y, lo, hi = concat(axis, arrays, ranges)
    return {
        "Axis": axis,
        "Signed": dtype == np.int32,
        "Inputs": [record(a, *r) for a, r in zip(arrays, ranges)],
        "Output": record(tf.bitcast(y, dtype).numpy(), lo, hi),
    }


print(json.dumps([case(dtype, i < 8) for dtype in KINDS for i in range(2000)]))
