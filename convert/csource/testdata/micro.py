"""Prints the arena bytes that TFLite Micro uses for a model, then the least CPU
nanoseconds that one of so many runs takes.

Usage: micro.py MODEL.tflite RUNS
"""

import os
import re
import sys
import tempfile
import time

import numpy as np
from tflite_micro.python.tflite_micro import runtime


def arena_bytes(interpreter: runtime.Interpreter) -> int:
    """The runtime tells only its standard error."""
    with tempfile.TemporaryFile() as log:
        saved = os.dup(2)
        os.dup2(log.fileno(), 2)
        interpreter.print_allocations()
        os.dup2(saved, 2)
        log.seek(0)
        return int(re.findall(rb"Arena allocation total (\d+)", log.read())[0])


def nanoseconds(interpreter: runtime.Interpreter) -> int:
    shape = interpreter.get_input_details(0)["shape"]
    interpreter.set_input(np.random.default_rng().integers(-128, 128, shape, np.int8), 0)
    start = time.thread_time_ns()
    interpreter.invoke()
    return time.thread_time_ns() - start


micro = runtime.Interpreter.from_file(sys.argv[1])
print(arena_bytes(micro), min(nanoseconds(micro) for _ in range(int(sys.argv[2]))))
