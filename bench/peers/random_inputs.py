"""Write random inputs that fit a network, to calibrate it with.

Usage: random_inputs.py MODEL.tflite OUT.npz
"""

import sys

import numpy as np
from ai_edge_litert.interpreter import Interpreter

shape = Interpreter(sys.argv[1]).get_input_details()[0]["shape"][1:]
np.savez(sys.argv[2], x=np.random.default_rng(0).normal(size=(16, *shape)).astype("float32"))
