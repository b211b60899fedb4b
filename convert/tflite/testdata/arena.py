"""Find the least arenas in which TFLite Micro takes files. Usage: arena.py FILE BYTES...

Each search starts from the given size, and stops within 16 bytes. The sizes are printed as a JSON list.
"""

import json
import os
import sys
from pathlib import Path

from tflite_micro.python.tflite_micro import _runtime, runtime


def fits(file: bytes, variables: int, arena: int) -> bool:
    """Allocate a file's tensors in a process of its own, since too small an arena can crash the interpreter."""
    child = os.fork()
    if child == 0:
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
            config = _runtime.PythonInterpreterConfig.kAllocationRecording
            _runtime.InterpreterWrapper(file, [], arena, variables, config, 0)
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def least(file: bytes, given: int) -> int:
    variables = runtime.count_resource_variables(file)
    low, high = (0, given) if fits(file, variables, given) else (given, 4 * given)
    while high - low > 16:
        middle = (low + high) // 2
        low, high = (low, middle) if fits(file, variables, middle) else (middle, high)
    return high


if __name__ == "__main__":
    jobs = zip(sys.argv[1::2], sys.argv[2::2], strict=True)
    print(json.dumps([least(Path(path).read_bytes(), int(given)) for path, given in jobs]))
