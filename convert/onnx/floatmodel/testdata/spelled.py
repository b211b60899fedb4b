"""Cases for sweep.py of operators in combination, as exporters spell layers and move axes."""

import itertools
from collections.abc import Callable

import numpy as np

Step = tuple[str, list, dict]
F = np.float32


def norms(case: Callable, weights: Callable) -> None:
    for axes, last in itertools.product(([-1], [1], [2, 3]), (False, True)):
        mean, gamma = {"axes": axes}, weights(4, 1, 1) if axes == [1] else weights(6)
        start: list[Step] = [("Identity", [...], {}), ("ReduceMean", ["0"], mean), ("Sub", ["0", ...], {})]
        start += [("Pow", [..., F(2)], {}), ("ReduceMean", [...], mean), ("Add", [..., F(0.1)], {}), ("Sqrt", [...], {})]
        factor: list[Step] = [("Reciprocal", [...], {}), ("Mul", [..., gamma], {})]
        halves: list[Step] = [("Mul", ["0", "8"], {}), ("Mul", ["1", "8"], {}), ("Sub", [gamma + 1, ...], {}), ("Add", ["9", ...], {})]
        for end in (
            [("Div", ["2", ...], {}), ("Mul", [..., gamma], {}), ("Add", [..., gamma + 1], {})],
            [*factor, ("Mul", ["2", ...], {})],
            [*factor, *halves],
            [("Div", ["0", ...], {})],  # which is no norm
        ):
            case(*start, *end, opset=13, last=last)
        squares: list[Step] = [("Identity", [...], {}), ("Mul", ["0", "0"], {}), ("ReduceMean", [...], mean)]
        case(*squares, ("Add", [..., F(0.1)], {}), ("Sqrt", [...], {}), ("Div", ["0", ...], {}), opset=13, last=last)
        for floor in (1e-12, 2.0):
            length: list[Step] = [("Identity", [...], {}), ("ReduceL2", [...], mean), ("Clip", [..., F(floor)], {})]
            case(*length, ("Expand", [..., [1, 4, 5, 6]], {}), ("Div", ["0", ...], {}), opset=13, last=last)
    for last in (False, True):
        for other in (("Relu", [...], {}), ("ReduceMax", [...], {"axes": [2]})):  # with zeros, and broadcast
            power: list[Step] = [("Identity", [...], {}), other, ("Mul", ["1", "1"], {}), ("Pow", ["0", F(2)], {})]
            power += [("Add", ["2", ...], {})]
            root, turn = ("Sqrt", [...], {}), ("Transpose", [...], {"perm": [0, 1, 3, 2]})
            for end in ([root], [turn, root], [root, ("Pow", [..., F(2)], {})], [root, turn, ("Pow", [..., F(2)], {})]):
                case(*power, *end, opset=13, last=last)
        for axis in (1, 2, 3):
            shape = (4, 5, 6)[axis - 1 :]
            case(("LayerNormalization", [..., weights(*shape), weights(*shape)], {"axis": axis}), last=last)
        case(("InstanceNormalization", [..., weights(4), weights(4)], {}), last=last)
        case(("LRN", [...], {"size": 3, "alpha": 0.5}), last=last)


def gates(case: Callable) -> None:
    for cube, slope in itertools.product((0.044715, 0.05), (0.7978845608, 0.8)):
        inner: list[Step] = [("Pow", [..., F(3)], {}), ("Mul", [..., F(cube)], {}), ("Add", ["x", ...], {}), ("Mul", [..., F(slope)], {})]
        case(*inner, ("Tanh", [...], {}), ("Add", [..., F(1)], {}), ("Mul", ["x", ...], {}), ("Mul", [..., F(0.5)], {}))
    for shift in (3, 2):
        case(("Add", [..., F(shift)], {}), ("Clip", [..., F(0), F(6)], {}), ("Mul", ["x", ...], {}), ("Div", [..., F(6)], {}))
    case(("Softplus", [...], {}), ("Tanh", [...], {}), ("Mul", ["x", ...], {}))
    case(("Relu", [...], {}), ("Equal", [..., F(0)], {}), ("Div", ["x", "0"], {}), ("Where", ["1", F(0), ...], {}), ("Tanh", [...], {}))


def attention(case: Callable, weights: Callable) -> None:
    keys: list[Step] = [("MatMul", ["x", weights(6, 6) / 3], {}), ("Transpose", [...], {"perm": [0, 1, 3, 2]})]
    scores: list[Step] = [*keys, ("MatMul", ["x", ...], {}), ("Div", [..., F(3)], {})]
    causal = np.tril(np.ones((5, 5), bool))
    for between, axis in itertools.product(
        (
            [],
            [("Transpose", [...], {"perm": [0, 1, 3, 2]})],
            [("Transpose", [...], {"perm": [0, 1, 3, 2]}), ("Add", [..., F(~causal) * F(-1e9)], {})],
            [("Add", [..., F(~causal) * F(-1e9)], {})],
            [("Add", [..., F(~causal.T) * F(-1e9)], {})],
            [("Add", [..., weights(4, 5, 5)], {})],
            [("Where", [causal, ..., F(-np.inf)], {})],
            [("Relu", [...], {})],
        ),
        (-1, -2),
    ):
        case(*scores, *between, ("Softmax", [...], {"axis": axis}), ("MatMul", [..., "x"], {}), batches=(1, "open"))
    # A mask of 0 and 1 that depends on the input, for each key or for each score.
    for shape, hide in itertools.product(([1, 1, 1, 5], [1, 4, 5, 5]), ("added", "chosen", "complement")):
        signs: list[Step] = [("Slice", ["x", [0] * 4, shape], {}), ("Mul", [..., F(1e9)], {})]
        steps = [*scores, *signs, ("Clip", [..., F(0), F(1)], {}), ("Sub", [F(1), ...], {})]
        if hide == "added":
            steps += [("Mul", [..., F(-3e38)], {}), ("Add", ["3", ...], {})]
        elif hide == "chosen":
            steps += [("Equal", ["6", F(0)], {}), ("Where", [..., F(-1e9), "3"], {})]
        else:
            steps += [("Cast", [...], {"to": 9}), ("Where", [..., F(-3e38), "7"], {}), ("Add", ["3", ...], {})]
        case(*steps, ("Softmax", [...], {}), ("MatMul", [..., "x"], {}), batches=(1,))
    # What is compared with 0 need not be 0 and 1, with or without the product that ends attention.
    padding: list[Step] = [("Slice", ["x", [0] * 4, [1, 1, 1, 5]], {}), ("Relu", [...], {}), ("Equal", [..., F(0)], {})]
    weighed: list[Step] = [*scores, *padding, ("Where", [..., F(-1e9), "3"], {}), ("Softmax", [...], {})]
    case(*weighed, batches=(1,))
    case(*weighed, ("MatMul", [..., "x"], {}), batches=(1,))
    for equation, shape in (("bchw,cd->bdhw", (4, 3)), ("bchw,wch->bc", (6, 4, 5)), ("bchw,hwe->ebc", (5, 6, 2))):
        case(("Einsum", [..., weights(*shape)], {"equation": equation}), last=True, batches=(1, "open"))
    case(("Tanh", [...], {}), ("Einsum", [..., "x"], {"equation": "bhqd,bhkd->bhqk"}))


def recurrences(case: Callable, weights: Callable) -> None:
    for (op, gates, settings), direction, start in itertools.product(
        (("RNN", 1, {}), ("GRU", 3, {}), ("GRU", 3, {"linear_before_reset": 1}), ("LSTM", 4, {})),
        ("forward", "reverse", "bidirectional"),
        (False, True),
    ):
        n, states = 1 + (direction == "bidirectional"), 1 + (op == "LSTM")
        operands = [..., weights(n, 3 * gates, 5), weights(n, 3 * gates, 3) / 2, weights(n, 6 * gates)]
        operands += ["", *(weights(n, 1, 3) for _ in range(states))] if start else []
        attributes = settings | {"direction": direction, "hidden_size": 3, "outputs": 1 + states}
        case(("Transpose", [...], {"perm": [1, 0, 2]}), (op, operands, attributes), shape=(4, 5), batches=(1,))


def moves(case: Callable, weights: Callable, rng: np.random.Generator) -> None:
    """Random chains of reshapes, transposes, slices and pointwise operators."""
    for i in range(150):
        shape, steps = [1, 4, 6, 6], []
        for _ in range(6):
            kind, axis = rng.integers(6), int(rng.integers(len(shape)))
            if kind < 2:
                order = rng.permutation(len(shape)).tolist()
                shape, step = [shape[a] for a in order], ("Transpose", [...], {"perm": order})
            elif kind < 4:
                rest, shape = int(np.prod(shape)), []
                for _ in range(rng.integers(1, 5)):
                    shape.append(int(rng.choice([d for d in range(1, 7) if rest % d == 0])))
                    rest //= shape[-1]
                shape.append(rest)
                step = ("Reshape", [..., list(shape)], {})
            elif kind == 4 and shape[axis] > 1:
                shape[axis], step = shape[axis] - 1, ("Slice", [..., [1], [999], [axis]], {})
            else:
                step = [("Tanh", [...], {}), ("Mul", [..., F(0.5)], {}), ("Add", [..., weights(shape[-1])], {})][rng.integers(3)]
            steps.append(step)
        case(*steps, shape=(4, 6, 6), last=i % 2 == 0, batches=(1,))
    for last in (False, True):
        for mode in ("DCR", "CRD"):
            case(("DepthToSpace", [...], {"blocksize": 2, "mode": mode}), shape=(8, 3, 2), last=last)
        case(("SpaceToDepth", [...], {"blocksize": 2}), shape=(3, 4, 6), last=last)
        case(("Concat", [weights(1, 2, 5, 6), ..., weights(1, 1, 5, 6), ...], {"axis": 1}), last=last, batches=(1,))
        case(("Max", [..., weights(4, 1, 1)], {}), ("Min", [..., weights(6)], {}), last=last)


def volumes(case: Callable, weights: Callable) -> None:
    for pads, strides in itertools.product(([0] * 6, [1] * 6, [0, 1, 0, 1, 1, 0]), ([1, 1, 1], [2, 1, 2])):
        window = {"pads": pads, "strides": strides}
        case(("Conv", [..., weights(4, 1, 3, 3, 2) / 3, weights(4)], window | {"group": 2}), shape=(2, 4, 5, 6))
        case(("MaxPool", [...], window | {"kernel_shape": [3, 3, 2]}), shape=(2, 4, 5, 6))
        case(("AveragePool", [...], window | {"kernel_shape": [3, 3, 2], "count_include_pad": 1}), shape=(2, 4, 5, 6))


def quantized(case: Callable, rng: np.random.Generator) -> None:
    def rounding(scale: float, zero: np.generic) -> list[Step]:
        return [(op, [..., F(scale), zero], {}) for op in ("QuantizeLinear", "DequantizeLinear")]

    codes = rng.integers(-7, 8, (3, 4, 1, 1)).astype("int8")
    for zero in (np.uint8(100), np.int8(-3)):
        kernel: Step = ("DequantizeLinear", [codes, F([0.5, 0.25, 1])], {"axis": 0})
        case(*rounding(1 / 32, zero), kernel, ("Conv", ["1", ...], {}), *rounding(0.11, zero))
        for again in (1 / 32, 1 / 8):
            case(*rounding(1 / 32, zero), ("MaxPool", [...], {"kernel_shape": [2, 2]}), *rounding(again, zero))


def write(case: Callable, weights: Callable, rng: np.random.Generator) -> None:
    norms(case, weights)
    gates(case)
    attention(case, weights)
    recurrences(case, weights)
    moves(case, weights, rng)
    volumes(case, weights)
    quantized(case, rng)
