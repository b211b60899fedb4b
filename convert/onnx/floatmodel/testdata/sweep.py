"""sweep.py DIR CHAINS writes a small model for each setting of each operator as NAME.onnx, and what ONNX Runtime computes as NAME.npz.

It adds so many random chains of operators. A name is OPERATOR-NUMBER-BATCH. Settings that ONNX Runtime refuses are left out.
With an open batch, the arrays whose names begin with alone_ are for a batch of 1.
"""

import contextlib
import functools
import itertools
import sys

import chains
import numpy as np
import onnx
import onnxruntime
import spelled
from onnx import helper, numpy_helper

rng = np.random.default_rng(1)
options = onnxruntime.SessionOptions()
options.log_severity_level, options.intra_op_num_threads = 4, 1
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
IMAGE = (4, 5, 6)
ANY_BATCH = (1, 3, "open")
counter = itertools.count()


def weights(*shape):
    return rng.normal(size=shape).astype("float32")


def grid(**choices):
    """Returns each combination. None leaves an attribute out."""
    return [{k: v for k, v in zip(choices, values, strict=True) if v is not None} for values in itertools.product(*choices.values())]


def some(all_, n):
    return [all_[i] for i in rng.permutation(len(all_))[:n]]


def case(*steps, shape=IMAGE, opset=19, batches=("open",), last=False, also=(), kind=None):
    """Each step is an operator, its operands and its attributes.

    Among the operands, ... is the step before, a number in a string is that step, and "x" is the input.
    With last, a pool comes first, which leaves the reader with channels last. Also names more outputs,
    and a kind takes the place of the operator in the name.
    """
    nodes, constants, previous = [], [], "x"
    if last:
        nodes, previous = [helper.make_node("MaxPool", ["x"], ["pooled"], kernel_shape=[1] * (len(shape) - 1))], "pooled"
    for i, (op, operands, attributes) in enumerate(steps):
        names = []
        for operand in operands:
            if operand is ... or isinstance(operand, str):
                names.append(previous if operand is ... else operand)
                continue
            names.append(f"c{len(constants)}")
            constants.append(numpy_helper.from_array(operand if hasattr(operand, "dtype") else np.array(operand, "int64"), names[-1]))
        attributes = dict(attributes)
        outputs = [str(i), *(f"{i}_{j}" for j in range(1, attributes.pop("outputs", 1)))]
        nodes.append(helper.make_node(op, names, outputs, **attributes))
        previous = str(i)
    outputs += also
    for batch in batches:
        port = helper.make_tensor_value_info("x", 1, [batch, *shape])
        graph = helper.make_graph(nodes, "sweep", [port], [helper.make_tensor_value_info(name, 1, None) for name in outputs], constants)
        model, x = (
            helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9),
            weights(1 if batch == 1 else 3, *shape),
        )
        try:
            session = onnxruntime.InferenceSession(model.SerializeToString(), options)
            results = session.run(None, {"x": x})
        except Exception:  # noqa: BLE001, S112 - its errors have no common class
            continue
        if all(y.size for y in results):
            name = f"{sys.argv[1]}/{kind or steps[0][0]}-{next(counter)}-{batch}"
            onnx.save(model, name + ".onnx")
            arrays = {"x0": x} | {f"y{i}": y for i, y in enumerate(results)}
            if batch == "open":
                with contextlib.suppress(Exception):
                    arrays |= {"alone_x0": x[:1]} | {f"alone_y{i}": y for i, y in enumerate(session.run(None, {"x": x[:1]}))}
            np.savez(name + ".npz", **arrays)


def windows():
    for rank in (1, 2):
        shape = IMAGE[: 1 + rank]
        paddings = [{}, {"pads": [1] * 2 * rank}, {"pads": [0, 1, 1, 0][: 2 * rank]}, {"pads": [2, 0, 0, 2][: 2 * rank]}]
        paddings += grid(auto_pad=("VALID", "SAME_UPPER", "SAME_LOWER"))
        for padding, size, stride in itertools.product(paddings, ((1, 1), (2, 3), (3, 3), (4, 2)), ((1, 1), (2, 2), (3, 3), (2, 4))):
            size, window = size[:rank], {**padding, "strides": stride[:rank]}
            dilation = some(grid(dilations=(None, None, (2, 1)[:rank], (1, 2)[:rank])), 1)[0]
            groups = int(rng.choice([1, 2, 4]))
            case(("Conv", [..., weights(8, 4 // groups, *size), weights(8)], {**window, **dilation, "group": groups}), shape=shape)
            wanted = [(n - 1) * s + k - int(rng.integers(-1, 3)) for n, s, k in zip(shape[1:], stride, size, strict=False)]
            for more in [{}, *some(grid(output_padding=(None, [s - 1 for s in stride[:rank]]), output_shape=(None, wanted)), 1)]:
                case(("ConvTranspose", [..., weights(4, 3, *size), weights(3)], {**window, **dilation, **more}), shape=shape)
            for ceil in (0, 1):
                pool = {**window, "kernel_shape": size, "ceil_mode": ceil}
                case(*[("Relu", [...], {})] * int(rng.integers(2)), ("MaxPool", [...], pool), shape=shape)
                for counted in (0, 1):
                    case(("AveragePool", [...], {**pool, "count_include_pad": counted}), shape=shape)


def resizes():
    transforms = (None, "pytorch_half_pixel", "half_pixel_symmetric", "asymmetric", "align_corners")
    modes = [{"mode": "linear"}, {"mode": "linear", "exclude_outside": 1, "antialias": 1}]
    modes += grid(nearest_mode=(None, "round_prefer_ceil", "floor", "ceil"))
    for transform, mode in itertools.product(grid(coordinate_transformation_mode=transforms), modes):
        for scales, axes in (
            ([1, 1, 2, 3], None),
            ([2, 3], [3, 2]),
            ([1.7, 0.6], [-2, -1]),
            ([1, 2, 1, 1], None),
            ([2, 1, 1, 3], [3, 0, 1, 2]),
        ):
            case(("Resize", [..., "", np.float32(scales)], {**transform, **mode, **grid(axes=[axes])[0]}))
        for policy, sizes in (("stretch", [1, 9]), ("stretch", [12, 10]), ("not_larger", [15, 12]), ("not_smaller", [7, 7])):
            case(("Resize", [..., "", "", sizes], {**transform, **mode, "axes": [3, 2], "keep_aspect_ratio_policy": policy}))
    case(("Resize", [..., "", np.float32([1, 1, 3])], {}), shape=(4, 5))
    case(("Resize", [..., np.float32([1, 1, 2, 1.5])], {}), opset=10)
    case(("Resize", [..., np.float32([]), np.float32([1, 1, 2, 2])], {"coordinate_transformation_mode": "tf_half_pixel_for_nn"}), opset=11)
    sizes = [("Shape", [...], {"end": 2}), ("Concat", [..., [10, 12]], {"axis": 0}), ("Resize", ["x", "", "", ...], {})]
    case(*sizes, batches=ANY_BATCH)


def axes():
    softmax = ("Softmax", [...], {})  # which shows where the samples end
    for last in (False, True):
        both = {"batches": ANY_BATCH, "last": last}
        for axis in range(-4, 4):
            for op, opset in itertools.product(("Softmax", "LogSoftmax"), (11, 13)):
                case((op, [...], {"axis": axis}), opset=opset, **both)
            case(("Flatten", [...], {"axis": axis}), softmax, **both)
            case(("Concat", [..., "x"], {"axis": axis}), **both)
            case(("Unsqueeze", [..., [axis]], {}), softmax, **both)
            case(("Split", [...], {"axis": axis, "num_outputs": 2, "outputs": 2}), **both)
            case(("Split", [..., [1, 3]], {"axis": axis, "outputs": 2}), **both)
            case(("Gather", [..., [[0, -1], [0, 0]] if axis % 2 else -1], {"axis": axis}), **both)
            case(("Slice", [..., [-1], [-9], [axis], [-2]], {}), **both)
            case(("Slice", [..., [0, 1], [2**63 - 1, 4], [axis, 2]], {}), **both)
            for mode in ("constant", "edge", "reflect", "wrap"):
                case(("Pad", [..., [2, -1 if mode == "constant" else 1], "", [axis]], {"mode": mode}), last=last)
        for op, listed, keep in itertools.product(("ReduceMean", "ReduceMax"), ([], [0], [1], [-1, 2], [1, 3], [1, 2, 3]), (0, 1)):
            case((op, [..., listed], {"keepdims": keep, "noop_with_empty_axes": int(last)}), **both)
        for order in some([None, *itertools.permutations(range(4))], 12):
            case(("Transpose", [...], grid(perm=[order])[0]), **both)
        for shape in ([0, -1], [-1, 120], [1, -1], [3, -1], [2, -1], [-1, 6], [-1], [6, 2, -1], [0, 0, 30], [4, 0, -1], [3, 20, 6]):
            case(("Reshape", [..., shape], {}), softmax, **both)
        for listed in ([], [[2]], [[0]], [[-1, 2]]):
            case(("Squeeze", [..., *listed], {}), ("Softmax", [...], {"axis": 1}), shape=(4, 1, 3, 1)[: 4 - last], **both)
    case(("Reshape", [..., [3, -1]], {}), ("MatMul", [..., weights(120, 3)], {}), last=True)
    pooled = [("GlobalAveragePool", [...], {}), ("Squeeze", [...], {})]
    case(*pooled, ("MatMul", [..., weights(4, 3)], {}), softmax, batches=ANY_BATCH)
    case(*pooled, ("Unsqueeze", [..., [1]], {}), softmax, batches=ANY_BATCH)
    case(("ReduceMean", [..., [1, 2, 3]], {"keepdims": 0}), ("Unsqueeze", [..., [1, 2]], {}), ("Concat", [..., ...], {"axis": 1}))
    shuffle = [("Reshape", [..., [-1, 2, 30]], {}), ("Transpose", [...], {"perm": [1, 0, 2]}), ("Reshape", [..., [-1, *IMAGE]], {})]
    case(*shuffle, batches=ANY_BATCH)
    for op, by in itertools.product(("Mul", "Div", "Add"), (1, 2)):
        sizes = [("Shape", [...], {"end": 1}), (op, [..., [by]], {}), ("Concat", [..., [-1]], {"axis": 0})]
        case(*sizes, ("Reshape", ["x", ...], {}), softmax, batches=ANY_BATCH)
    case(("Shape", [...], {"end": 1}), ("Cast", [...], {"to": 1}), ("Div", ["x", ...], {}), batches=ANY_BATCH)
    case(("Shape", [...], {"start": 2}), ("Unsqueeze", [..., [0]], {}), ("Div", [..., 4], {}), ("Squeeze", [...], {}),
         ("Cast", [...], {"to": 1}), ("Gather", [..., 1], {}), ("Mul", ["x", ...], {}))  # fmt: skip


def arithmetic():
    shapes = ((), (4,), (4, 1), (4, 1, 1), (1, 4, 1, 4), (4, 4, 4), (3, 1, 1, 1), (1, 1, 1, 1, 1))
    for shape, last in itertools.product(shapes, (False, True)):
        for op in ("Add", "Sub", "Mul", "Div", "PRelu"):
            case((op, [..., np.float32(weights(*shape) + 5)], {}), shape=(4, 4, 4), last=last, batches=(1, 3))
        case(("Sub", [np.float32(weights(*shape)), ...], {}), shape=(4, 4, 4), last=last)
    for op, keep in itertools.product(("Add", "Sub", "Mul"), (0, 1)):
        case(("ReduceMax", [..., [1]], {"keepdims": keep}), (op, ["x", ...], {}), shape=(3, 3, 3), batches=ANY_BATCH)
    for settings in grid(transA=(0, 1), transB=(0, 1), alpha=(None, 0.5), beta=(None, -2.0)):
        for bias in some([[], [weights(1)], [weights(3)], [weights(1, 3)], [weights(3, 1)], [weights(3, 3)]], 3):
            case(("Gemm", [..., weights(3, 3), *bias], settings), shape=(3,), batches=(1, 3))
    for shape in ((6,), (6, 2), (1, 6, 2), (1, 1, 1, 6, 2), (4, 6, 2)):
        case(("MatMul", [..., weights(*shape)], {}), last=True, batches=(1, "open"))
    for shape in ((4,), (4, 3), IMAGE, (4, 2, 3, 2)):
        case(("BatchNormalization", [..., weights(4), weights(4), weights(4), weights(4) ** 2], {"epsilon": 0.1}), shape=shape)
        case(("GlobalMaxPool", [...], {}), shape=shape)
    for lo, hi in itertools.product((None, -1.0, 0.0, 0.5), (None, 0.0, 1.0, np.inf)):
        case(("Clip", [..., *("" if v is None else np.float32(v) for v in (lo, hi))], {}))
        case(("Clip", [...], grid(min=[lo], max=[hi])[0]), opset=10)
    for op, alpha in itertools.product(("LeakyRelu", "Elu", "HardSigmoid"), grid(alpha=(None, 0.0, 1 / 6, -0.7, 2.0))):
        case((op, [...], alpha))
    case(("HardSigmoid", [...], {"beta": 0.1}), ("Mul", [..., "x"], {}))
    for settings in grid(approximate=(None, "tanh")):
        case(("Gelu", [...], settings), opset=20)
    for training in (False, True):
        case(("Dropout", [..., np.float32(0.5), np.bool_(training)], {"seed": 1}))


def constants():
    """Operators that must be worked out on constants, and constants in the place of tensors."""
    known = functools.partial(case, kind="constants")
    table, same = weights(1, *IMAGE), {"pads": [1] * 4}
    for op, operands, attributes in (
        *((op, [], {}) for op in ("Sigmoid", "Tanh", "Erf", "Softmax", "LeakyRelu", "HardSwish", "GlobalAveragePool")),
        ("Conv", [weights(4, 4, 3, 3), weights(4)], same),
        ("MaxPool", [], {"kernel_shape": [3, 3], **same}),
        ("LayerNormalization", [weights(6), weights(6)], {}),
        ("MatMul", [weights(6, 6)], {}),
        ("MatMul", [weights(4, 6, 6)], {}),
        ("Pad", [[0, 0, 1, -1, 0, 0, -1, 1]], {}),
    ):
        known((op, [table, *operands], attributes), ("Sub", [..., "x"], {}), batches=ANY_BATCH)
    for mode in ("nearest", "linear", "cubic"):
        known(("Resize", [weights(1, 4, 3, 3), "", "", [1, *IMAGE]], {"mode": mode}), ("Add", ["x", ...], {}), batches=ANY_BATCH)
    known(("Gemm", [weights(5, 2), weights(6, 2), weights(6)], {"transB": 1, "alpha": 2.0}), ("Mul", ["x", ...], {}), batches=ANY_BATCH)
    for shape in ((5,), (2, 5), (4, 2, 5), (1, 1, 2, 5)):
        known(("MatMul", [weights(*shape), ...], {}), batches=ANY_BATCH, last=True)
    for settings in grid(transA=(0, 1), transB=(0, 1), alpha=[0.5], beta=[-2.0]):
        for operands in ([weights(3, 3), ..., weights(3)], [..., ..., weights(3, 1)], [weights(3, 3), weights(3, 3), ...]):
            known(("Reshape", [..., [3, 3]], {}), ("Gemm", operands, settings), shape=(9,), batches=[1])
    for settings in grid(exclusive=(0, 1), reverse=(0, 1)):
        known(("CumSum", [table, np.int64(2)], settings), ("Add", ["x", ...], {}), batches=ANY_BATCH)
        for axis, shape in itertools.product((0, 1, -1), (IMAGE, (1, 9))):
            known(("CumSum", [..., np.int64(axis)], settings), shape=shape, batches=["open", 1])
    known(("ReverseSequence", [..., [5]], {"batch_axis": 0, "time_axis": 1}), shape=(5, 3), batches=[1])
    for anchors in (weights(1, 7, 4), weights(7, 4), weights(3), np.float32(2)):
        known(("Identity", [anchors], {}), ("Relu", ["x"], {}), also=["0"], batches=[1])
    for margins in ([0, 0, 1, 1, 0, 0, 1, 1], [0, 0, 0, 0, 0, 0, 1, 2]):  # as timm pads a pool
        known(("Pad", [..., margins, np.float32(-np.inf)], {}), ("MaxPool", [...], {"kernel_shape": [3, 3], "strides": [2, 2]}))


def random_chains(count):
    for _ in range(count):
        shape = [int(n) for n in rng.choice([1, 2, 3, 4, 6], rng.integers(2, 5))]
        case(*chains.steps(rng, [1, *shape]), shape=shape, batches=[1], last=len(shape) < 4 and rng.random() < 0.5)


windows()
resizes()
axes()
arithmetic()
spelled.write(case, weights, rng)
constants()
random_chains(int(sys.argv[2]))
