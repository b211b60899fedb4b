"""Prints the arena bytes that TFLite Micro uses for a model.

Usage: micro.py MODEL.tflite
"""

import os
import re
import sys
import tempfile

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


print(arena_bytes(runtime.Interpreter.from_file(sys.argv[1])))
