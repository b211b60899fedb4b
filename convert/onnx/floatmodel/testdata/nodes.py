"""nodes.py DIR OPERATOR... writes the onnx package's own tests of the operators as NAME.onnx, with NAME.npz for x0, ... and y0, ...

Each is written in up to four ways, as a model has a batch and constant weights:
  batch     the first input is the model's, and the others are constants
  live      the float inputs are all the model's
  sample    the first input is one sample, which a Reshape takes out of a batch of 1
  constant  all are constants, and the first result is added to zeros
"""

import importlib
import pkgutil
import sys
import warnings

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.test.case import node as cases

FOLDED = {"Add", "Sub", "Mul", "Div", "Cast", "Constant", "ConstantOfShape", "Identity", "Shape"}
FOLDED |= {"Concat", "Gather", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
FOLDED |= {"And", "Or", "Not", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Where", "Mod", "Range", "Trilu"}
FOLDED |= {"Floor", "Ceil", "Round", "Size", "Expand", "Tile", "Pow", "Sqrt", "ReduceProd", "ReduceSum", "Split", "If"}
FOLDED |= {"QuantizeLinear", "DequantizeLinear", "ScatterND"}
folder, operators = sys.argv[1], sys.argv[2:]


def save(name, source, nodes, inputs, constants, outputs):
    def ports(arrays):
        return [helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for k, v in arrays.items()]

    stored = [numpy_helper.from_array(v, k) for k, v in constants.items()]
    model = helper.make_model(helper.make_graph(nodes, name, ports(inputs), ports(outputs), stored), opset_imports=source.opset_import)
    onnx.save(model, f"{folder}/{name}.onnx")
    arrays = {f"x{i}": x for i, x in enumerate(inputs.values())} | {f"y{i}": y for i, y in enumerate(outputs.values())}
    np.savez(f"{folder}/{name}.npz", **{k: v.astype("float32") for k, v in arrays.items()})


def write(case):
    graph = case.model.graph
    node = graph.node[0]
    given, expected = ([numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in side] for side in case.data_sets[0])
    if not all(isinstance(v, np.ndarray | np.generic) and v.dtype.kind in "fiub" and v.size for v in [*given[:1], *expected]):
        return
    if node.op_type in ("Cast", "CastLike"):  # a constant may not hold NaN
        given, expected = ([np.where(np.isnan(v), v.dtype.type(0), v) for v in side] for side in (given, expected))
    inputs = {port.name: np.asarray(v) for port, v in zip(graph.input, given, strict=True)}
    outputs = {port.name: np.asarray(v) for port, v in zip(graph.output, expected, strict=True)}
    if node.op_type == "LayerNormalization":  # its statistics serve only training
        del node.output[1:]
        outputs = {node.output[0]: outputs[node.output[0]]}
    name, (result, y) = f"{node.op_type}-{case.name}", next(iter(outputs.items()))
    if node.op_type in FOLDED:
        tail = [helper.make_node("Cast", [result], ["cast"], to=1), helper.make_node("Add", ["zeros", "cast"], ["sum"])]
        shape = (1, *(y.shape or [1]))
        save(name + "-constant", case.model, [node, *tail], {"zeros": np.zeros(shape, "f")}, inputs, {"sum": y.astype("f").reshape(shape)})
    if not inputs or node.op_type in ("Shape", "Size", "Range", "ConstantOfShape"):
        return
    (first, x), *others = inputs.items()
    if x.dtype not in (np.float32, np.uint8):
        return
    save(name + "-batch", case.model, [node], {first: x}, dict(others), outputs)
    if node.op_type in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Sum", "MatMul", "Concat"):
        save(name + "-live", case.model, [node], inputs, {}, outputs)
    live = inputs if node.op_type == "Concat" else {first: x}
    heads = [helper.make_node("Reshape", [k + "_batch", k + "_shape"], [k]) for k in live]
    constants = {k: v for k, v in inputs.items() if k not in live} | {k + "_shape": np.array(v.shape, "int64") for k, v in live.items()}
    save(name + "-sample", case.model, [*heads, node], {k + "_batch": v[None] for k, v in live.items()}, constants, outputs)


# Importing a module makes its cases.
warnings.simplefilter("ignore")
for module in pkgutil.iter_modules(cases.__path__):
    if module.name.replace("_", "") in [op.lower() for op in operators] + ["instancenorm", "rangeop", "lessequal", "greaterequal"]:
        importlib.import_module(f"{cases.__name__}.{module.name}")
for case in cases._NodeTestCases:
    if len(case.model.graph.node) == 1 and case.model.graph.node[0].op_type in operators and "_expanded" not in case.name:
        write(case)
