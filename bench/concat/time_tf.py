"""Time tf.raw_ops.QuantizedConcat. Reads the jobs of main.go as JSON, and prints the seconds of each."""

import json
import sys

import numpy as np
import tensorflow as tf
from timing import median_seconds


def seconds(kind: str, shape: list[int], ranges: list[list[float]]) -> float:
    plain = np.iinfo(kind[1:])
    noise = np.random.default_rng(0).integers(plain.min, plain.max, [len(ranges), *shape], plain.dtype)
    values = [tf.bitcast(codes, tf.as_dtype(kind)) for codes in noise]
    mins, maxes = ([tf.constant(float(end)) for end in ends] for ends in zip(*ranges))
    concat = tf.raw_ops.QuantizedConcat
    return median_seconds(lambda: concat(concat_dim=len(shape) - 1, values=values, input_mins=mins, input_maxes=maxes), seconds=1.0)


print(json.dumps([seconds(job["Type"], job["Shape"], job["Ranges"]) for job in json.load(sys.stdin)]))
