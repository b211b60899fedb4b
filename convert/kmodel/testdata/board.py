"""Runs whole files in the SDK's runtime, with nncase's simulator for its KPU.

Usage: board.py JOBS.json BOARD.so, the latter compiled from board.c
"""

import ctypes
import sys

import numpy as np
from simulator import LINE, LINES, answer, convolve

board = ctypes.CDLL(sys.argv[2])
ram = np.frombuffer((ctypes.c_uint8 * LINE * LINES).in_dll(board, "kpu_ram"), np.uint8).reshape(LINES, LINE)
registers = (ctypes.c_uint64 * 12).in_dll(board, "registers")


def each_input(file, inputs):
    """Yields all the outputs for each input, one after another."""
    model = ctypes.create_string_buffer(file)
    for x in inputs:
        board.begin(model, x)
        while board.waiting():
            tables = ((address - ctypes.addressof(model)) % 2**32 for address in (registers[i] >> 32 for i in (5, 4, 7)))
            board.resume(convolve(list(registers), file, *tables, ram) + bytes(8))
        outputs, data, size = [], ctypes.c_void_p(), ctypes.c_size_t()
        while board.output(len(outputs), ctypes.byref(data), ctypes.byref(size)) == 0:
            outputs.append(ctypes.string_at(data, size.value))
        yield b"".join(outputs)


answer(each_input)
