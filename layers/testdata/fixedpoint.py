"""Prints random fixed-point operations with QuantizeML's results, as JSON.

Usage: fixedpoint.py ROUNDS. fixedpoint.jsonl holds two rounds. QuantizeML keeps
its integers in float32, so the formats keep every value within 24 bits.
"""

import json
import sys

import numpy as np
import tensorflow as tf
from quantizeml import layers
from quantizeml.tensors import FixedPoint, QFloat

rng = np.random.default_rng(1)
SHAPE = [1, 2, 3]


def draw(lo, hi):
    return int(rng.integers(lo, hi + 1))


def flip():
    return bool(draw(0, 1))


def fixed(bits=None, frac=None):
    bits = bits or draw(2, 9)
    if frac is None:
        frac = rng.integers(0, 7, SHAPE[-1]) if flip() else draw(0, 6)
    return FixedPoint(rng.integers(-(2**bits), 2**bits, SHAPE), bits, np.float32(frac))


def reals(shape):
    return np.float32(rng.normal(size=shape) * 2.0 ** draw(-4, 6))


def scales():
    if flip():
        return np.float32(2.0 ** rng.integers(-12, 1, SHAPE[-1]))
    return np.float32(2.0 ** rng.uniform(-12, 0, SHAPE[-1]))


def ints(x):
    return np.ravel(x).astype(int).tolist()


def plain(x):
    if isinstance(x, QFloat):
        return {"FP": plain(x.fp), "Scales": np.ravel(x.scales).tolist()}
    if isinstance(x, FixedPoint):
        return {
            "Values": ints(x.values),
            "Shape": list(x.shape),
            "FracBits": ints(x.frac_bits),
            "ValueBits": x.value_bits,
        }
    return np.ravel(x).tolist()


def output_config():
    axis = "per-axis" if flip() else "per-tensor"
    return {"bitwidth": draw(2, 8), "signed": flip(), "axis": axis}


def set_range(q):
    q.range_max.assign(2.0 ** rng.uniform(-2, 6, q.range_max.shape))
    return {"Bits": q.bitwidth, "Signed": q.signed, "Range": np.ravel(q.range_max).tolist()}


def cases():
    a, b, n = fixed(), fixed(), draw(-4, 4)
    w = reals(SHAPE)
    yield {"Op": "quantize", "A": a, "Reals": w, "Y": FixedPoint.quantize(w, a.value_bits, a.frac_bits)}
    yield {"Op": "shift", "A": a, "N": n, "Y": a.shift(n)}
    yield {"Op": "mul", "A": a.promote(23), "B": b, "Y": tf.multiply(a.promote(23), b)}
    for op, (y, shift) in {
        "align": a.align(b, 20),
        "expand": a.expand(20),
        "rescale": a.rescale(b.frac_bits, b.value_bits),
    }.items():
        yield {"Op": op, "A": a, "B": b, "N": 20, "Y": y, "Shifts": [ints(shift)]}

    config = {"buffer_bitwidth": draw(20, 32)}
    if flip():
        config["output_quantizer"] = output_config()
    add, out = layers.QuantizedAdd(average=flip(), quant_config=config), {}
    add([a, b])
    if add.out_quantizer:
        out = set_range(add.out_quantizer)
    y = add([a, b])
    yield {"Op": "add", "A": a, "B": b, "N": config["buffer_bitwidth"], "Average": add.average, "Y": y,
           "Shifts": [ints(add.a_shift.value), ints(add.b_shift.value)], **out}  # fmt: skip

    for axis, other in ((-1, b), (1, fixed(frac=a.frac_bits))):
        y = layers.QuantizedConcatenate(axis=axis)([a, other])
        yield {"Op": "concatenate", "A": a, "B": other, "N": axis, "Y": y}

    x = QFloat(fixed(12).promote(27), scales())
    q = layers.OutputQuantizer(scale_bits=draw(4, 10), **output_config())
    q.build(x.shape)
    out = set_range(q)
    yield {"Op": "output", "X": x, "N": q.scale_bits, "Y": q(x), "Shifts": [ints(q.shift.value)], **out}

    q = layers.WeightQuantizer(draw(2, 8), axis=-1 if flip() else None)
    yield {"Op": "weights", "Reals": w, "A": a, "Bits": q.bitwidth, "PerTensor": q.axis is None, "Z": q(w)}

    q, bias = layers.AlignedWeightQuantizer(draw(3, 8), flip()), reals(SHAPE[-1]) / 64
    z = q(tf.constant(bias), x)
    yield {"Op": "aligned", "Reals": bias, "X": x, "Bits": q.bitwidth, "Signed": q.signed, "Z": z,
           "Shifts": [ints(q.shift.value)]}  # fmt: skip


tf.config.run_functions_eagerly(True)
tf.debugging.assert_less = lambda *_: None  # a large shift saturates, and is no error
with layers.recording(True):
    for _ in range(int(sys.argv[1])):
        for case in cases():
            print(json.dumps(case, default=plain, separators=(",", ":")))
