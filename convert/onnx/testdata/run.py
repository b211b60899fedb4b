"""Check ONNX files and run them in ONNX Runtime: run.py MODEL...

Inputs come from MODEL.x.npz and outputs go to MODEL.y.npz. Prints what each model holds, as JSON.
"""

import json
import sys
from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort

ort.set_default_logger_severity(3)


def run(path, optimize):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    if optimize:
        options.optimized_model_filepath = path + ".optimized.onnx"
    else:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session, x = ort.InferenceSession(path, options), np.load(path + ".x.npz")
    return session.run(None, {edge.name: x[f"x{i}"] for i, edge in enumerate(session.get_inputs())})


def describe(path):
    model = onnx.load(path, format="protobuf")
    onnx.checker.check_model(model, full_check=True)
    fused = [node for node in model.graph.node if node.domain]
    defined = sorted((f.domain, f.name) for f in model.functions)
    if defined != sorted({(node.domain, node.op_type) for node in fused}) or any(
        node.domain for f in model.functions for node in f.node
    ):
        sys.exit(f"{path}: an operator is neither standard nor defined once by standard ones")
    y = run(path, optimize=True)
    if not all(map(np.array_equal, y, run(path, optimize=False))):
        sys.exit(f"{path}: optimization changes the outputs")
    np.savez(path + ".y.npz", **{f"y{i}": v for i, v in enumerate(y)})
    return {
        "Edges": [edge.name for edge in (*model.graph.input, *model.graph.output)],
        "Properties": {p.key: p.value for p in model.metadata_props},
        "Fused": [node.op_type for node in fused],
        "Kernels": Counter(node.op_type for node in onnx.load(path + ".optimized.onnx").graph.node),
    }


json.dump([describe(path) for path in sys.argv[1:]], sys.stdout)
