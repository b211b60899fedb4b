"""Run frozen models as docs/npz.md says: interpret.py MODEL...

The input codes x0, x1, ... come from MODEL.x.npz; y0, y1, ... go to MODEL.y.npz.
"""

import json
import sys

import numpy as np


def away(v, n):
    return np.sign(v) * ((abs(v) + (1 << n >> 1)) >> n)


def high(u, v):
    return (u * v + 2**30) >> 31


def rescale(v, f, name):
    p, shift = v * f[name + ".multiplier"], f[name + ".shift"]
    twice = (f[name + ".rounding"] == 1) & (shift > 31)
    return np.where(twice, away(high(p, 1), np.maximum(shift - 31, 0)), (p + (1 << shift >> 1)) >> shift)


def taps(x, f, fill):
    """Return x as (batch, row, column, tap, channel)."""
    x = np.pad(x, [(0, 0), *f["pad"], (0, 0)], constant_values=fill)
    (sy, sx), (dy, dx) = f["stride"], f["dilation"]
    span = [(n - 1) * d + 1 for n, d in zip(f["size"], f["dilation"], strict=True)]
    x = np.lib.stride_tricks.sliding_window_view(x, span, (1, 2))[:, ::sy, ::sx, :, ::dy, ::dx]
    return x.reshape(*x.shape[:4], -1).swapaxes(3, 4)


def softmax(x, exp):
    e = exp[x.max(-1, keepdims=True) - x]
    s = away(e, 12).sum(-1, keepdims=True)
    w = np.frexp(s)[1].astype(np.int64) - 20
    h = s << 12 >> w >> 1
    r = 1515870810 + high(h, -1010580540)
    for _ in range(3):
        r += 4 * high(r, 2**29 - high(h, r))
    return away(high(np.minimum(2 * r, 2**31 - 1), e), w + 23)


def at(t, v):
    v = np.clip(v, -32768, 32767)
    i = 256 + (v >> 7)
    return t[i] + ((t[i + 1] - t[i]) * (v & 127) + 64 >> 7)


def softmax16(x, f):
    e = at(f["exp"], rescale(x - x.max(-1, keepdims=True), f, "rescale") + 32767)
    s = e.sum(-1, keepdims=True)
    w = np.maximum(np.frexp(s)[1].astype(np.int64) - 1, 1)
    r = at(f["reciprocal"], ((s << 30 >> w) + 2**13 >> 14) - 98304)
    return e * r + (1 << w - 1) >> w


def compute(op, f, codes, inputs, out):
    x, centred = codes[0], [c - t["zero"] for c, t in zip(codes, inputs, strict=True)]

    def limit(v):
        return np.clip(v, out["min"], out["max"])

    def saturate(v):
        return limit(v + out["zero"])

    def finish(sums):
        return saturate(rescale(f["channels.factor"] * (f["bias"] + sums), f, "channels.rescale"))

    match op:
        case "conv":
            t, g = taps(centred[0], f, 0), f["groups"]
            t = t.reshape(*t.shape[:4], g, -1)
            w = f["codes"].reshape(t.shape[3], t.shape[5], g, -1)
            return finish(np.einsum("nyxtgi,tigo->nyxgo", t, w).reshape(*t.shape[:3], -1))
        case "dense":
            return finish(centred[0] @ f["codes"].reshape(x.shape[-1], -1))
        case "add":
            a, b = (rescale(v << f["left_shift"], f, name) for v, name in zip(centred, "ab", strict=True))
            return saturate(rescale(a - b if f["subtract"] else a + b, f, "out"))
        case "mul":
            return saturate(rescale(centred[0] * centred[1], f, "rescale"))
        case "extremum":
            return limit((np.minimum if f["minimum"] else np.maximum)(*codes))
        case "table":
            return f["codes"][x - np.iinfo(inputs[0]["type"]).min]
        case "max_pool":
            return limit(taps(x, f, -(2**31)).max(3))
        case "average_pool":
            total, count = taps(x, f, 0).sum(3), np.maximum(taps(np.ones_like(x), f, 0).sum(3), 1)
            return limit(np.sign(total) * ((abs(total) + count // 2) // count))
        case "softmax":
            return saturate(softmax(x, f["exp"]))
        case "softmax16":
            return saturate(softmax16(x, f))
        case "reshape":
            return x.reshape(len(x), *out["shape"])
        case "transpose":
            return x.transpose(0, *(axis + 1 for axis in f["order"]))
        case "pad":
            return np.pad(x, [(0, 0), *f["amounts"]], constant_values=out["zero"])
        case "take":
            return x.take(f["indices"], f["axis"] + 1)
        case "concat":
            return np.concatenate(codes, f["axis"] + 1)
    raise ValueError(f"unknown op {op}")


def run(arrays, inputs):
    if arrays["qat_version"] != 1:
        raise ValueError("unknown version")
    graph = json.loads(arrays["graph"].tobytes())
    tensors, codes = graph["tensors"], dict(zip(graph["inputs"], inputs, strict=True))
    for i, t in enumerate(tensors):
        if f"tensors/{i}" in arrays:
            codes[i] = np.broadcast_to(arrays[f"tensors/{i}"], (len(inputs[0]), *t["shape"]))
    for i, layer in enumerate(graph["layers"]):
        long = {name.split("/")[2]: arrays[name].astype(np.int64) for name in arrays if name.startswith(f"layers/{i}/")}
        x, formats = [codes[j].astype(np.int64) for j in layer["inputs"]], [tensors[j] for j in layer["inputs"]]
        codes[layer["output"]] = compute(layer["op"], layer["fields"] | long, x, formats, tensors[layer["output"]])
    return [codes[i].astype(tensors[i]["type"]) for i in graph["outputs"]]


if __name__ == "__main__":
    for path in sys.argv[1:]:
        x = np.load(path + ".x.npz")
        y = run(np.load(path), [x[f"x{i}"] for i in range(len(x))])
        np.savez(path + ".y.npz", **{f"y{i}": v for i, v in enumerate(y)})
