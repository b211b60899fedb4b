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


def divide(u, v):
    return np.sign(u) * (abs(u) // v)


def newton_root(v: np.ndarray) -> np.ndarray:
    r = np.full_like(v, 512)
    for _ in range(11):
        r = (r + v // r) // 2
    return r


def standardize(x, f):
    def deviations(g: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        e = divide(g * x * f["up"], f["down"])
        if not f["uncentred"]:
            e -= divide(e.sum(-1, keepdims=True), e.shape[-1])
        return e, (e * e).sum(-1, keepdims=True) + g * g * f["epsilon"]

    e, v = deviations(1)
    if "length" in f:
        e, v = deviations(np.maximum(f["length"] // newton_root(v + x.shape[-1]), 1))
    r = newton_root(v)
    q = divide(e * f["multiplier"], r * f["divisor"])
    return q - divide(q, 2)


def int16(v):
    return np.clip(v, -32768, 32767)


def squash(v, f, name):
    if not f[name + ".function"]:
        return int16(at(f[name + ".curve"], v))
    s = 65536 / (1 + np.exp(-np.arange(-1, 257) / 24))
    table = np.floor(s[1:-1] - np.diff(s, 2) / 16 + 0.5).astype(np.int64)
    table[255] = 65535
    bits, limit = (9, 32767 << 10) if f[name + ".function"] == "sigmoid" else (8, 65535 << 8)
    m = abs(v) * (3 << 12 - f["sum_bits"])
    i = np.minimum(m >> bits, 254)
    y = np.where(m >> bits > 254, limit, (table[i] << bits) + (m - (i << bits)) * (table[i + 1] - table[i]))
    if bits == 9:
        return np.where(v < 0, 2**25 - 1 - y, y) + 512 >> 10
    return np.where(v < 0, 2**23 - 1 - y, y - 2**23) + 128 >> 8


def step(x, h, c, f):
    gates, sums, hidden, n = f["gate.bits"], f["sum_bits"], f["activation.bits"], h.shape[-1]

    def times(u, v, dropped):
        return int16(rescale(u * v, {"r.multiplier": 2**30, "r.shift": 30 + dropped, "r.rounding": 1}, "r"))

    def project(v, k):
        return int16(rescale(f["bias"] + v @ f["codes"].reshape(n, -1), f, "channels.rescale"))[:, k * n :][:, :n]

    def total(k, v, name):
        return squash(int16(x[:, k * n :][:, :n] + v), f, name)

    def gate(k):
        return total(k, project(h, k), "gate")

    if f["cell"] == "simple":
        return total(0, project(h, 0), "activation"), c
    if f["cell"] == "lstm":
        added = times(gate(0), total(2, project(h, 2), "activation"), gates + hidden - sums)
        c = int16(added + times(gate(1), c, gates))
        return times(gate(3), squash(c, f, "activation"), gates), c
    reset = times(gate(1), project(h, 2), gates) if f["cell"] == "gru" else project(times(gate(1), h, gates), 2)
    rest = int16(min(2**gates, 32767) - gate(0))
    return int16(times(gate(0), h, gates) + times(rest, total(2, reset, "activation"), gates)), c


def recurrent(codes, f, units):
    x, zeros = codes[0], np.zeros((len(codes[0]), units), np.int64)
    mask = codes[1] if f["masked"] else np.ones(x.shape[:2])
    h, c = [*codes[1 + f["masked"] :], zeros, zeros][:2]
    sequence = []
    for t in range(x.shape[1]):
        h, c = np.where(mask[:, t, None], step(x[:, t], h, c, f), (h, c))
        sequence.append(h)
    return {"sequence": np.stack(sequence, 1), "last": h, "memory": c, "all": np.stack([*sequence, c], 1)}[f["yield"]]


def fourier(z: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the real and the imaginary parts of the bins of windowed frames."""
    angles = 2 * np.pi * np.arange(size) / size
    cos, sin = (np.floor(32767 * f(angles) + 0.5 + 2**-20).astype(np.int64) for f in (np.cos, np.sin))

    def rotate(a: np.ndarray, b: np.ndarray, k: np.ndarray) -> np.ndarray:
        return np.stack([(a * cos[k] >> 16) + (b * sin[k] >> 16), (b * cos[k] >> 16) - (a * sin[k] >> 16)])

    z, done = np.stack([z[..., ::2], z[..., 1::2]]), 1
    for radix in radices(size):
        z = z.reshape(*z.shape[:-1], done, radix, -1)
        j, run = np.arange(radix)[:, None], size // done // radix
        if radix % 2:
            k = np.arange(done * radix)
            (a, b), turn = z[..., k % done, :, :], k[:, None, None] * j * run % size
            z = np.stack([(a * cos[turn] >> 16) - (-b * sin[turn] >> 16), rotate(a, b, turn)[1]]).sum(-2)
        else:
            a, b = z if done == 1 else rotate(*z, np.arange(done)[:, None, None] * j * run)
            whole = np.einsum("qj,...kji->...qki", (-1j) ** (j * j.T * 4 // radix), a + 1j * b)
            z = np.stack([whole.real, whole.imag]).round().astype(np.int64).reshape(*z.shape[:-3], done * radix, -1)
        z, done = z.reshape(*z.shape[:-2], -1), done * radix
    k = np.arange(size // 4 + 1)
    (a, b), (c, d) = z[..., k], z[..., -k]
    even, odd = rotate(a + c, b - d, 0 * k), rotate(b + d, c - a, k)
    re, im = bins = np.zeros((*z.shape[:-1], size // 2 + 1), np.int64)
    bins[..., k] = even + odd
    re[..., size // 2 - k], im[..., size // 2 - k] = even[0] - odd[0], odd[1] - even[1]
    return re, im


def radices(size: int) -> list[int]:
    n, found = size // 2, []
    for p in [4, 2, *range(3, size, 2)]:
        while n % p == 0:
            n, found = n // p, [p, *found] if p == 2 else [*found, p]
    return found


def between(table: np.ndarray, fraction: int) -> int:
    base, above = (round(65536 * v) for v in table[fraction >> 9 :][:2])
    return base * 512 + (above - base) * (fraction & 511)


KNOTS = np.arange(129) / 128
LOGARITHMS, POWERS = np.log2(1 + KNOTS), 2**KNOTS


def log(v: int) -> int:
    whole = v.bit_length() - 1
    return whole * 65536 + (between(LOGARITHMS, v << 16 >> whole & 65535) + 256 >> 9)


def exp(v: int) -> int:
    return between(POWERS, v & 65535) << (v >> 16) >> 25


def angle(re: int, im: int) -> int:
    short, long = sorted([abs(re), abs(im)])
    if long == 0:
        return 0
    excess, half_turn = max(long.bit_length() - 16, 0), round(65536 * np.pi)
    v = between(np.arctan(KNOTS), min((short >> excess << 16) // (long >> excess), 65535)) >> 9
    v = half_turn // 2 - v if abs(im) > abs(re) else v
    v = half_turn - v if re < 0 else v
    return -v if im < 0 else v


def spectrogram(x: np.ndarray, f: dict) -> np.ndarray:
    size, length, pivot = f["size"], f["length"], 46 << 16
    x = np.pad(x, [(0, 0), f["pad"], (0, 0)], "reflect" if f["reflect"] else "constant")
    frames = np.lib.stride_tricks.sliding_window_view(x, length, 1)[:, :: f["stride"]]
    if len(f["window"]):
        stages = radices(size)
        headroom = (size - 1).bit_length() - len(stages) + (size % 4 == 0)
        re, im = fourier(np.pad(frames * f["window"] >> headroom, [(0, 0)] * 3 + [(0, size - length)]), size)
    else:
        parts = frames @ f["kernels"].reshape(-1, length).T >> (length - 1).bit_length()
        re, im = parts[..., ::2], parts[..., 1::2]
    v = np.concatenate([re, im], -1)
    if f["form"] == "angle":
        v = np.frompyfunc(angle, 2, 1)(re, im).astype(np.int64)
    elif f["form"] != "parts":
        energy = (re**2 + im**2).astype(object)
        if f["exponent"] != 65536:
            energy = np.frompyfunc(lambda p: p and exp(pivot + ((log(p) - pivot) * f["exponent"] >> 16)), 1, 1)(energy)
        if len(f["counts"]):
            bands = zip(f["firsts"], np.split(f["weights"].astype(object), np.cumsum(f["counts"])), strict=False)
            energy = np.stack([(energy[..., k : k + len(w)] * w).sum(-1) >> 15 for k, w in bands], -1)
        level = np.frompyfunc(lambda e: max(log(e), f["floor"]) if e else f["floor"], 1, 1)(energy + f["epsilon"])
        v = level.astype(np.int64) + f["offset"]
    if f["form"] in ("energy", "root"):
        v = np.clip((v >> (f["form"] == "root")) + (2 << 16), 0, 20 << 16)
        return np.frompyfunc(exp, 1, 1)(v).astype(np.int64) + 2 >> 2
    if f["range"]:
        v = np.maximum(v, v.max((1, 2, 3), keepdims=True) - f["range"])
    if len(f["cosines"]):
        v = v @ f["cosines"].reshape(-1, v.shape[-1]).T >> 23
    return v * f["multiplier"] + (1 << f["shift"] >> 1) >> f["shift"]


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
        case "requantize":
            return saturate(rescale(centred[0], f, "rescale"))
        case "lookup":
            return f["codes"].reshape(-1, out["shape"][-1]).take(x, 0, mode="clip")
        case "mat_mul":
            return saturate(rescale(x @ codes[1].swapaxes(2, 3), f, "rescale"))
        case "standardize":
            return saturate(standardize(centred[0], f))
        case "spectrogram":
            return saturate(spectrogram(x, f)).reshape(len(x), *out["shape"])
        case "recurrent":
            return recurrent(codes, f, out["shape"][-1])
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
    if arrays["qat_version"] not in (1, 2, 3):
        raise ValueError("unknown version")
    graph = json.loads(arrays["graph"].tobytes())
    arrays = dict(arrays)
    arrays |= {name: arrays[original] for name, original in graph.get("copies", {}).items()}
    if "states" in graph:
        return run_in_order(arrays, graph, inputs)
    codes = run_layers(arrays, graph, dict(zip(graph["inputs"], inputs, strict=True)))
    return outputs(graph, codes)


def run_in_order(arrays: dict, graph: dict, inputs: list[np.ndarray]) -> list[np.ndarray]:
    kept, samples = {}, []
    for i, state in enumerate(graph["states"]):
        t = graph["tensors"][state["input"]]
        kept[state["input"]] = np.broadcast_to(arrays.get(f"states/{i}", t["zero"]), (1, *t["shape"]))
    for sample in zip(*inputs, strict=True):
        codes = run_layers(arrays, graph, kept | {i: x[None] for i, x in zip(graph["inputs"], sample, strict=True)})
        kept = {state["input"]: codes[state["output"]] for state in graph["states"]}
        samples.append(outputs(graph, codes))
    return [np.concatenate(column) for column in zip(*samples, strict=True)]


def run_layers(arrays: dict, graph: dict, codes: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    tensors, batch = graph["tensors"], len(codes[graph["inputs"][0]])
    for i, t in enumerate(tensors):
        if f"tensors/{i}" in arrays:
            codes[i] = np.broadcast_to(arrays[f"tensors/{i}"], (batch, *t["shape"]))
    for i, layer in enumerate(graph["layers"]):
        long = {name.split("/")[2]: arrays[name].astype(np.int64) for name in arrays if name.startswith(f"layers/{i}/")}
        x, formats = [codes[j].astype(np.int64) for j in layer["inputs"]], [tensors[j] for j in layer["inputs"]]
        codes[layer["output"]] = compute(layer["op"], layer["fields"] | long, x, formats, tensors[layer["output"]])
    return codes


def outputs(graph: dict, codes: dict[int, np.ndarray]) -> list[np.ndarray]:
    return [codes[i].astype(graph["tensors"][i]["type"]) for i in graph["outputs"]]


if __name__ == "__main__":
    for path in sys.argv[1:]:
        x = np.load(path + ".x.npz")
        y = run(np.load(path), [x[f"x{i}"] for i in range(len(x))])
        np.savez(path + ".y.npz", **{f"y{i}": v for i, v in enumerate(y)})
