"""Run .tflite files. Usage: run.py ARRAYS.npz RUNTIMES...

ARRAYS holds file i as "i" and its input j as "i/j"; each RUNTIMES is the JSON list for one file.
If it holds "i/sequence", the variables of that file pass from sample to sample.
The outputs replace them as "i/runtime/j". Refusals are printed as a JSON object.
"""

import json
import sys

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tflite_micro.python.tflite_micro import runtime

RESOLVERS = {
    "default": OpResolverType.AUTO,
    "reference": OpResolverType.BUILTIN_REF,
    "optimized": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
}


def micro(file, samples, sequence):
    interpreter = runtime.Interpreter.from_bytes(file, arena_size=1 << 24)
    outputs = schema.Model.GetRootAs(file).Subgraphs(0).OutputsLength()
    for sample in samples:
        if not sequence:
            interpreter.reset()
        for i, x in enumerate(sample):
            interpreter.set_input(x.reshape(interpreter.get_input_details(i)["shape"]), i)
        interpreter.invoke()
        yield [interpreter.get_output(i).copy() for i in range(outputs)]


def litert(file, samples, name):
    interpreter = Interpreter(model_content=file, experimental_op_resolver_type=RESOLVERS[name], num_threads=1)
    interpreter.allocate_tensors()
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()
    for sample in samples:
        interpreter.reset_all_variables()
        for detail, x in zip(inputs, sample, strict=True):
            interpreter.set_tensor(detail["index"], x.reshape(detail["shape"]))
        interpreter.invoke()
        yield [interpreter.get_tensor(detail["index"]) for detail in outputs]


def main(path, *jobs):
    with np.load(path) as archive:
        arrays = dict(archive)
    results, refusals = {}, {}
    for i, names in enumerate(jobs):
        file, batches = arrays[str(i)].tobytes(), []
        while f"{i}/{len(batches)}" in arrays:
            batches.append(arrays[f"{i}/{len(batches)}"])
        samples = list(zip(*batches, strict=True))
        sequence = f"{i}/sequence" in arrays  # LiteRT's reset leaves resource variables as they are
        for name in json.loads(names):
            print(f"file {i} on {name}", file=sys.stderr, flush=True)  # shown if a runtime crashes
            try:
                rows = list(micro(file, samples, sequence) if name == "micro" else litert(file, samples, name))
            except (RuntimeError, ValueError) as error:
                refusals[f"{i}/{name}"] = str(error)
                continue
            for j, column in enumerate(zip(*rows, strict=True)):
                batch = np.stack(column)
                results[f"{i}/{name}/{j}"] = batch[:, 0] if batch.ndim > 2 and batch.shape[1] == 1 else batch
    np.savez(path, **results)
    print(json.dumps(refusals))


if __name__ == "__main__":
    main(*sys.argv[1:])
