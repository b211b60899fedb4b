"""sweep.py DIR writes a file of one operator for each setting of its options, with what the runtimes compute.

NAME.tflite is in float32, run by LiteRT's reference kernels, or in int8, run by TFLite Micro. NAME.npz has x0, x1, ... and y0, y1, ...
"""

import itertools
import sys

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tflite_micro.python.tflite_micro import runtime

rng = np.random.default_rng(1)
TYPES = {"float32": 0, "int32": 2, "int64": 4, "bool": 6, "int8": 9}
SCALE, WEIGHT_SCALE = 1 / 32, 1 / 128
IMAGE = (1, 5, 6, 4)
ACTIVATIONS = range(4)


class Shaped:
    """An operand of random numbers, whose role is input, constant, weights, bias or indices."""

    def __init__(self, role, *shape, dtype=None):
        self.role, self.shape, self.dtype = role, shape, dtype


def given(*shape):
    return Shaped("input", *shape)


def grid(**choices):
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


def pack(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class Case:
    def __init__(self, quantized):
        self.quantized, self.inputs = quantized, []
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model = schema.ModelT(version=3, subgraphs=[self.graph], buffers=[schema.BufferT()], operatorCodes=[])

    def tensor(self, values, constant, scale=None, zero=0):
        t = schema.TensorT(shape=list(values.shape), type=TYPES[values.dtype.name], name=f"t{len(self.graph.tensors)}")
        if scale:
            t.quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[zero])
        if constant:
            t.buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), "uint8")))
        self.graph.tensors.append(t)
        return len(self.graph.tensors) - 1

    def operand(self, spec):
        if spec is None:
            return -1
        if not isinstance(spec, Shaped):
            return self.tensor(np.array(spec, "int32"), True)
        scale, zero = {"weights": (WEIGHT_SCALE, 0), "bias": (SCALE * WEIGHT_SCALE, 0)}.get(spec.role, (SCALE, 3))
        codes = rng.integers(-127, 128, spec.shape)
        if spec.role == "indices":
            values, scale = (codes % 7 + (0.6 if spec.dtype == "float32" else 0)).astype(spec.dtype), None
        elif self.quantized:
            values = codes.astype("int32" if spec.role == "bias" else "int8")
        else:
            values, scale = np.asarray(codes * scale, "float32"), None
        index = self.tensor(values, spec.role not in ("input", "indices"), scale, zero)
        if spec.role in ("input", "indices"):
            self.graph.inputs.append(index)
            self.inputs.append(values)
        return index

    def add(self, name, inputs, table=None, outputs=1, dtype=None, **options):
        """Adds an operator, whose outputs get their shapes once LiteRT has run it."""
        rescales = name in ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "ADD", "SUB", "MUL", "SUM")
        scale, zero = (1 / 256, -128) if name == "SOFTMAX" else (0.09, -7) if rescales else (SCALE, 3)
        empty = np.zeros((), dtype or ("int8" if self.quantized else "float32"))
        self.graph.outputs = [self.tensor(empty, False, scale if self.quantized else None, zero) for _ in range(outputs)]
        code, version = getattr(schema.BuiltinOperator, name), 2 if name == "BROADCAST_TO" else 1
        op = schema.OperatorT(opcodeIndex=len(self.model.operatorCodes), inputs=inputs, outputs=self.graph.outputs)
        if table:
            op.builtinOptionsType, op.builtinOptions = getattr(schema.BuiltinOptions, table), getattr(schema, table + "T")(**options)
        self.model.operatorCodes.append(schema.OperatorCodeT(deprecatedBuiltinCode=min(code, 127), builtinCode=code, version=version))
        self.graph.operators.append(op)
        return self.graph.outputs[0]

    def save(self, name):
        lite = Interpreter(
            model_content=pack(self.model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF, experimental_preserve_all_tensors=True
        )
        lite.allocate_tensors()
        for index, x in zip(self.graph.inputs, self.inputs, strict=True):
            lite.set_tensor(index, x)
        lite.invoke()
        for op in self.graph.operators:
            for index in op.outputs:
                self.graph.tensors[index].shape = list(lite.get_tensor(index).shape)
        file, outputs = pack(self.model), [lite.get_tensor(index) for index in self.graph.outputs]
        if self.quantized:
            micro = runtime.Interpreter.from_bytes(file, arena_size=1 << 18)
            for i, x in enumerate(self.inputs):
                micro.set_input(x, i)
            micro.invoke()
            outputs = [micro.get_output(i) for i in range(len(outputs))]
        with open(f"{sys.argv[1]}/{name}.tflite", "wb") as f:
            f.write(file)
        np.savez(
            f"{sys.argv[1]}/{name}.npz", **{f"x{i}": x for i, x in enumerate(self.inputs)}, **{f"y{i}": y for i, y in enumerate(outputs)}
        )


counts = {}


def case(name, operands, table=None, kinds=("float32", "int8"), **options):
    counts[name] = counts.get(name, 0) + 1
    for kind in kinds:
        c = Case(kind == "int8")
        c.add(name, [c.operand(spec) for spec in operands], table, **options)
        print(name, kind, options, file=sys.stderr, flush=True)  # shown if a runtime fails
        c.save(f"{name}-{kind}-{counts[name]}")


def weighted():
    windows = grid(padding=(0, 1), strideH=(1, 2), strideW=(1, 3))
    for i, window in enumerate(windows):
        for dilation in ((1, 1), (2, 1), (1, 2)):
            options = {**window, "dilationHFactor": dilation[0], "dilationWFactor": dilation[1], "fusedActivationFunction": i % 4}
            depth, multiplier = rng.choice([2, 4]), int(rng.choice([1, 2]))
            case("CONV_2D", [given(*IMAGE), Shaped("weights", 6, 2, 3, depth), Shaped("bias", 6)], "Conv2DOptions", **options)
            operands = [given(*IMAGE), Shaped("weights", 1, 3, 2, 4 * multiplier), Shaped("bias", 4 * multiplier)]
            case("DEPTHWISE_CONV_2D", operands, "DepthwiseConv2DOptions", depthMultiplier=multiplier, **options)
        for name, size in itertools.product(("MAX_POOL_2D", "AVERAGE_POOL_2D"), ((1, 2), (3, 3), (4, 5))):
            case(name, [given(*IMAGE)], "Pool2DOptions", filterHeight=size[0], filterWidth=size[1], fusedActivationFunction=i % 4, **window)
        for size, short in itertools.product((1, 2, 5), (0, 1)):
            strides = (window["strideH"], window["strideW"])
            sizes = [n * s + window["padding"] * (size - 1) - short * (s - 1) for n, s in zip(IMAGE[1:3], strides, strict=True)]
            operands = [[1, *sizes, 3], Shaped("weights", 3, size, size, 4), given(*IMAGE), Shaped("bias", 3)][: 3 + short]
            case("TRANSPOSE_CONV", operands, "TransposeConvOptions", fusedActivationFunction=i % 4, **window)
    for options in grid(keepNumDims=(False, True), asymmetricQuantizeInputs=(False, True), fusedActivationFunction=ACTIVATIONS):
        for shape in ((1, 4), (1, 3, 4)) + ((1, 2, 2),) * (not options["keepNumDims"]):
            bias = Shaped("bias", 5) if len(shape) > 2 else None
            case("FULLY_CONNECTED", [given(*shape), Shaped("weights", 5, 4), bias], "FullyConnectedOptions", **options)


def elementwise():
    shapes = (IMAGE, (4,), (), (1, 1, 6, 1), (1, 5, 1, 4), (6, 4))
    for i, (shape, role, order) in enumerate(itertools.product(shapes, ("input", "constant"), (1, -1))):
        operands = [given(*IMAGE), Shaped(role, *shape)][::order]
        for name in ("Add", "Sub", "Mul"):
            case(name.upper(), operands, name + "Options", fusedActivationFunction=i % 4)
        if role == "input":
            case("MAXIMUM", operands)
            case("MINIMUM", operands)
        elif order == 1:
            case("PRELU", operands)
    for beta in (0.3, 1, 2):
        case("SOFTMAX", [given(*IMAGE)], "SoftmaxOptions", beta=beta)
    for alpha in (-0.5, 0, 0.2, 1.5):
        case("LEAKY_RELU", [given(*IMAGE)], "LeakyReluOptions", alpha=alpha)
    for name, keep, axes in itertools.product(
        ("MEAN", "SUM", "REDUCE_MAX"), (False, True), ([1, 2], [-1], [0], [3, 1], [2, 2], [0, 1, 2, 3], 1)
    ):
        case(name, [given(*IMAGE), axes], "ReducerOptions", keepDims=keep)


def moving():
    for options in grid(alignCorners=(False, True), halfPixelCenters=(False, True))[:3]:
        for size in ((10, 12), (9, 11), (3, 4), (1, 7)):
            case("RESIZE_NEAREST_NEIGHBOR", [given(*IMAGE), size], "ResizeNearestNeighborOptions", **options)
            case("RESIZE_BILINEAR", [given(*IMAGE), size], "ResizeBilinearOptions", kinds=["int8"], **options)
    for _ in range(40):
        strides = [1, *rng.choice([1, 2, -1, -2], 3)]
        begin, end = ([0, *[rng.choice([0, 1, -n]) if s > 0 else rng.choice([-1, n - 2]) for n, s in zip(IMAGE[1:], strides[1:], strict=True)]],
                      [1, *[rng.choice([-1, 99]) if s > 0 else rng.choice([0, -99]) for s in strides[1:]]])  # fmt: skip
        shrink = sum(1 << axis for axis, s in enumerate(strides) if s > 0 and rng.random() < 0.3)
        masks = {"beginMask": rng.integers(16), "endMask": rng.integers(16), "shrinkAxisMask": shrink}
        case("STRIDED_SLICE", [given(*IMAGE), begin, end, strides], "StridedSliceOptions", **masks)
    case("SLICE", [given(*IMAGE), [0, 1, 2, 0], [-1, 2, -1, 3]])
    for amounts in ([[0, 0], [1, 2], [0, 3], [0, 0]], [[0, 0], [0, 0], [1, 0], [2, 1]]):
        case("PAD", [given(*IMAGE), amounts])
        case("PADV2", [given(*IMAGE), amounts, Shaped("constant")], kinds=["int8"])
        for mode in (0, 1):
            case("MIRROR_PAD", [given(*IMAGE), amounts], "MirrorPadOptions", mode=mode)
    for order in itertools.permutations(range(4)):
        case("TRANSPOSE", [given(*IMAGE), order])
    for axis in range(-4, 4):
        length = IMAGE[axis]
        case("CONCATENATION", [given(*IMAGE), given(*IMAGE)], "ConcatenationOptions", axis=axis)
        case("PACK", [given(1, 3, 2), given(1, 3, 2)], "PackOptions", valuesCount=2, axis=axis)
        case("UNPACK", [given(*IMAGE)], "UnpackOptions", outputs=length, num=length, axis=axis)
        case("SPLIT", [axis, given(*IMAGE)], "SplitOptions", outputs=length, numSplits=length)
        case("EXPAND_DIMS", [given(1, 3, 2), axis])
        case("GATHER", [given(*IMAGE), [[length - 1, 0], [0, length // 2]]], "GatherOptions", axis=axis)
        case("REVERSE_V2", [given(*IMAGE), [axis % 4]])
        if length > 1:
            case("SPLIT_V", [given(*IMAGE), [1, length - 1], axis], "SplitVOptions", outputs=2, numSplits=2)
    case("TILE", [given(*IMAGE), [1, 2, 1, 3]], kinds=["float32"])
    for shape in ([1, -1], [5, 24], [-1, 2, 2]):
        case("RESHAPE", [given(*IMAGE), shape])
        case("RESHAPE", [given(*IMAGE)], "ReshapeOptions", kinds=["float32"], newShape=shape)
    for axes in ([], [2], [0, -2]):
        case("SQUEEZE", [given(1, 3, 1, 2)], "SqueezeOptions", squeezeDims=axes)
    for name, table in (("SPACE_TO_DEPTH", "SpaceToDepthOptions"), ("DEPTH_TO_SPACE", "DepthToSpaceOptions")):
        case(name, [given(1, 4, 6, 8)], table, kinds=["int8"], blockSize=2)


def embeddings():
    case("EMBEDDING_LOOKUP", [Shaped("indices", 3, dtype="int32"), Shaped("constant", 7, 4)], kinds=["float32"])
    for dtype, wraps in itertools.product(("int32", "int64", "float32"), (False, True)):
        c = Case(False)
        x = c.operand(Shaped("indices", 1, 5, dtype=dtype))
        if dtype != "int32":
            x = c.add("CAST", [x], dtype="int32")
        if wraps:  # as Keras 3 does
            less, total = c.add("LESS", [x, c.operand(0)], dtype="bool"), c.add("ADD", [x, c.operand(7)], "AddOptions", dtype="int32")
            x = c.add("SELECT_V2", [less, total, x], dtype="int32")
        c.add("GATHER", [c.operand(Shaped("constant", 7, 4)), x], "GatherOptions")
        c.save(f"embedding-float32-{dtype}{wraps}")


def newer():
    c = Case(False)
    c.add("FULLY_CONNECTED", [c.operand(given(1, 4)), c.operand(Shaped("weights", 5, 4))], "FullyConnectedOptions", quantSpec=[])
    c.save("newer-float32-1")


def chain(name, build):
    """Writes a float file whose operators build adds to a case."""
    counts[name] = counts.get(name, 0) + 1
    c = Case(False)
    build(c)
    c.save(f"{name}-float32-{counts[name]}")


def float_only():
    def alone(name, operands, table=None, **options):
        case(name, operands, table, kinds=("float32",), **options)

    image = given(*IMAGE)
    for name in ("ABS", "SQUARE", "SIN", "COS", "LOG_SOFTMAX", "RELU_N1_TO_1", "RELU_0_TO_1"):
        alone(name, [image])
    for name in ("SQRT", "RSQRT", "LOG"):
        chain(name, lambda c, name=name: c.add(name, [c.add("EXP", [c.operand(image)])]))
    chain("DIV", lambda c: c.add("DIV", [c.operand(image), c.add("LOGISTIC", [c.operand(given(1, 1, 6, 1))])], "DivOptions"))
    chain("POW", lambda c: c.add("POW", [c.operand(image), c.tensor(np.array(3, "float32"), True)]))
    for approximate in (False, True):
        alone("GELU", [image], "GeluOptions", approximate=approximate)
        alone("REDUCE_MIN", [image, [1, 3]], "ReducerOptions", keepDims=approximate)
    for axis, exclusive, reverse in ((1, False, False), (2, True, False), (-1, False, True), (3, True, True)):
        alone("CUMSUM", [image, axis], "CumsumOptions", exclusive=exclusive, reverse=reverse)
    alone("L2_NORMALIZATION", [image], "L2NormOptions")
    alone("SQUARED_DIFFERENCE", [image, Shaped("constant", 4)])
    alone("MAXIMUM", [image, Shaped("constant", 6, 1)])
    alone("ADD_N", [image, image, image])
    alone("BROADCAST_TO", [given(1, 5, 1, 4), [1, 5, 3, 4]])
    alone("PADV2", [image, [[0, 0], [1, 2], [0, 1], [0, 0]], Shaped("constant")])
    alone("DEPTH_TO_SPACE", [given(1, 2, 3, 8)], "DepthToSpaceOptions", blockSize=2)
    alone("SPACE_TO_DEPTH", [given(1, 4, 6, 3)], "SpaceToDepthOptions", blockSize=2)
    alone("CONCATENATION", [Shaped("constant", 1, 2, 6, 4), image], "ConcatenationOptions", axis=1)
    for size, (corners, half) in itertools.product(([10, 12], [7, 4], [1, 6]), ((0, 0), (0, 1), (1, 0))):
        alone("RESIZE_BILINEAR", [image, size], "ResizeBilinearOptions", alignCorners=corners, halfPixelCenters=half)
    for options in grid(adjX=(False, True), adjY=(False, True)):
        for second in (given(1, 2, 3, 3), given(3, 3), Shaped("weights", 3, 3), Shaped("weights", 2, 3, 3)):
            alone("BATCH_MATMUL", [given(1, 2, 3, 3), second], "BatchMatMulOptions", **options)
    for options in grid(padding=(0, 1), strideD=(1, 2), strideH=[1], strideW=(1, 2), dilationHFactor=(1, 2)):
        alone("CONV_3D", [given(1, 4, 5, 6, 2), Shaped("weights", 2, 2, 3, 2, 3), Shaped("bias", 3)], "Conv3DOptions", **options)

    def dilated(c):
        dealt = c.add("SPACE_TO_BATCH_ND", [c.operand(spec) for spec in (image, [2, 3], [[2, 3], [3, 3]])])
        weights = [c.operand(Shaped("weights", 2, 3, 3, 4)), c.operand(Shaped("bias", 2))]
        y = c.add("CONV_2D", [dealt, *weights], "Conv2DOptions", padding=1, strideH=1, strideW=1)
        c.add("BATCH_TO_SPACE_ND", [y, c.operand([2, 3]), c.operand([[0, 1], [0, 0]])])

    def sparse(c):
        """Adds a 4×6 constant that has three blocks of 2×3."""
        stored = c.tensor(rng.normal(size=18).astype("float32"), True)
        levels = [schema.DimensionMetadataT(format=0, denseSize=n) for n in (2, 2, 2, 3)]
        levels[1] = schema.DimensionMetadataT(1, 0, 1, schema.Int32VectorT([0, 1, 3]), 2, schema.Uint16VectorT([1, 0, 1]))
        c.graph.tensors[stored].shape = [4, 6]
        c.graph.tensors[stored].sparsity = schema.SparsityParametersT([0, 1, 2, 3], [0, 1], levels)
        c.add("ADD", [c.operand(given(1, 4, 6)), c.add("DENSIFY", [stored])], "AddOptions")

    chain("SPACE_TO_BATCH_ND", dilated)
    chain("DENSIFY", sparse)


def constants():
    """Operators that must be worked out on constants, and constants in the place of tensors."""
    table = Shaped("constant", *IMAGE)
    window = {"strideH": 1, "strideW": 1}
    for name, operands, options_table, options in (
        ("LOGISTIC", [table], None, {}),
        ("SOFTMAX", [table], "SoftmaxOptions", {"beta": 2}),
        ("ADD", [table, table], "AddOptions", {"fusedActivationFunction": 1}),
        ("PAD", [Shaped("constant", 1, 4, 4, 4), [[0, 0], [1, 0], [1, 1], [0, 0]]], None, {}),
        ("RESIZE_BILINEAR", [Shaped("constant", 1, 3, 3, 4), IMAGE[1:3]], "ResizeBilinearOptions", {"alignCorners": True}),
        ("RESIZE_NEAREST_NEIGHBOR", [Shaped("constant", 1, 3, 3, 4), IMAGE[1:3]], "ResizeNearestNeighborOptions", {}),
        ("CONV_2D", [table, Shaped("weights", 4, 3, 3, 4), Shaped("bias", 4)], "Conv2DOptions", window),
        ("FULLY_CONNECTED", [Shaped("constant", 6, 3), Shaped("weights", 4, 3), None], "FullyConnectedOptions", {}),
    ):
        c = Case(False)
        worked = c.add(name, [c.operand(spec) for spec in operands], options_table, **options)
        c.add("SUB", [worked, c.operand(given(*IMAGE))], "SubOptions")
        c.save(f"constant_{name}-float32-1")
    for first, keep, bias in itertools.product((given, lambda *shape: Shaped("constant", *shape)), (False, True), (None, Shaped("bias", 5))):
        case("FULLY_CONNECTED", [first(1, 3, 4), given(5, 4), bias], "FullyConnectedOptions", kinds=["float32"], keepNumDims=keep)
    case("BATCH_MATMUL", [Shaped("weights", 2, 6), given(*IMAGE)], "BatchMatMulOptions", kinds=["float32"])

    def anchored(c):
        c.add("RELU", [c.operand(given(*IMAGE))])
        c.graph.outputs = [c.operand(Shaped("constant", 7, 4)), *c.graph.outputs]

    def pooled(c):
        padded = c.add("PADV2", [c.operand(given(*IMAGE)), c.operand([[0, 0], [1, 1], [0, 1], [0, 0]]), c.tensor(np.array(-np.inf, "float32"), True)])
        c.add("MAX_POOL_2D", [padded], "Pool2DOptions", padding=1, filterHeight=3, filterWidth=2, **window)

    chain("anchors", anchored)
    chain("PADV2", pooled)


newer()
weighted()
elementwise()
moving()
embeddings()
float_only()
constants()
