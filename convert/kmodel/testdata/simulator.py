"""The KPU, as nncase 1.9 simulates it. It takes only kmodel 5, so each pass is wrapped in one.

As a program it reads the passes of oracle_test.go as JSON, and prints what each gives.
"""

import base64
import json
import struct
import sys
from struct import pack

import nncase
import numpy as np

LINE, LINES = 64, 1 << 15
INPUT, OUTPUT, CONSTANTS, KPU = 0, 1, 2, 64  # nncase's memories
DOWNLOAD, CONVOLVE = 1, 2  # and its instructions; 0 is to upload
TABLE_BYTES = 144


def field(word, at, bits):
    return word >> at & ((1 << bits) - 1)


def lines(registers):
    """The lines of the KPU's memory that a pass reads, and those that it writes."""

    def image(address, channels, layout, sharing):
        groups = field(channels, 0, 10) // field(sharing, 0, 3) + 1
        return (field(address, 0, 15) + np.arange(groups * field(layout, 0, 15))) % LINES

    r = registers
    return image(r[1], r[2], r[7], r[7] >> 28), image(r[1] >> 32, r[2] >> 32, r[8], r[8] >> 20)


def memory(location, start, size):
    uint8 = 4
    return pack("<BBHII", location, uint8, 0, start, size)


def wrap(registers, weights, norms, table, read, written, sent):
    """A kmodel 5 that uploads so many lines, runs the pass, and gives the lines written and the bytes sent."""

    def section(name, body):
        return pack("<16s4I", name, 0, 0, len(body), 0) + body

    source, result = (pack("<4I", 1, 1, n, LINE) for n in (read, written))
    read, written = read * LINE, written * LINE
    constants = table + norms + weights
    constants += bytes(-len(constants) % 8)
    text = pack("<I", 0) + memory(INPUT, 0, read) + memory(KPU, 0, read) + source
    text += pack("<I", CONVOLVE) + memory(CONSTANTS, len(table + norms), len(weights)) + memory(CONSTANTS, len(table), len(norms))
    text += memory(CONSTANTS, 0, len(table)) + memory(OUTPUT, written, sent) + pack("<I", 1)
    text += pack("<12Q", registers[0], read // LINE << 32, *registers[2:])
    text += pack("<I", DOWNLOAD) + memory(KPU, read, written) + memory(OUTPUT, 0, written) + result
    ports = memory(INPUT, 0, read) + pack("<I", 4) + source
    ports += memory(OUTPUT, 0, written) + memory(OUTPUT, written, sent) + pack("<I", 4) + result + pack("<2I", 1, sent)
    function = pack("<8I", 32, 32 + len(ports), read, written + sent, 1, 2, 0, len(text)) + ports
    module = function + section(b".rdata", constants) + section(b".text", text)
    return b"LDMK" + pack("<7I", 5, 32, 0, 8, 1, 0, 0) + pack("<16s8I", b"k210", 1, 48, 48 + len(module), 0, 0, 2, 1, 0) + module


def convolve(registers, file, weights, norms, table, ram):
    """Runs a pass, whose tables are at those offsets in the file, on rows of ram. Returns what it sends out."""
    read, written = lines(registers)
    assert not np.intersect1d(read, written).size, "a pass overwrites its input"
    sent = (registers[11] >> 32) + 1
    model = wrap(registers, file[weights:norms], file[norms:table], file[table:][:TABLE_BYTES], len(read), len(written), sent)
    simulator = nncase.Simulator()
    simulator.load_model(model)
    image = ram[read][None, None]
    simulator.set_input_tensor(0, nncase.RuntimeTensor.from_numpy(image))
    simulator.run()
    ram[written] = simulator.get_output_tensor(0).to_numpy()[0, 0]
    return simulator.get_output_tensor(1).to_numpy().tobytes()


def passes(file):
    """Yields the offsets of the registers, weights, norms and table of each pass in a kmodel 3."""
    layers, outputs = struct.unpack_from("<I8xI", file, 12)
    headers = 28 + 8 * outputs
    at = headers + 8 * layers
    for kind, size in struct.iter_unpack("<2I", file[headers:at]):
        if kind == 10240:
            yield struct.unpack_from("<4I", file, at + 8)
        at += size


def answer(run):
    """Prints run(file, inputs) for each job in the JSON file that the first argument names."""
    with open(sys.argv[1]) as source:
        jobs = json.load(source)
    results = (run(base64.b64decode(job["File"]), [base64.b64decode(x) for x in job["Inputs"]]) for job in jobs)
    print(json.dumps([[base64.b64encode(y).decode() for y in result] for result in results]))


def each_pass(file, inputs):
    """Given the lines that each pass reads, yields those that it writes and then what it sends."""
    ram = np.zeros((LINES, LINE), np.uint8)
    for (at, *tables), x in zip(passes(file), inputs, strict=True):
        registers = struct.unpack_from("<12Q", file, at)
        read, written = lines(registers)
        ram[read] = np.frombuffer(x, np.uint8).reshape(-1, LINE)
        sent = convolve(registers, file, *tables, ram)
        yield from (ram[written].tobytes(), sent)


if __name__ == "__main__":
    answer(each_pass)
