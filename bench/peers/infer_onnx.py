"""Time one inference in ONNX Runtime, as infer_litert.py does in LiteRT.

Usage: infer_onnx.py THREADS MODEL.onnx
"""

import sys

import numpy as np
import onnxruntime as ort
from timing import median_seconds

options = ort.SessionOptions()
options.intra_op_num_threads = int(sys.argv[1])
session = ort.InferenceSession(sys.argv[2], options)
binding = session.io_binding()
for x in session.get_inputs():
    binding.bind_cpu_input(x.name, np.zeros([1, *x.shape[1:]], np.int8))
for y in session.get_outputs():
    binding.bind_output(y.name)
seconds = median_seconds(lambda: session.run_with_iobinding(binding), seconds=1.0)
print(sys.argv[2].rpartition("/")[2], "onnxruntime", round(seconds * 1e6, 1), sep="\t")
