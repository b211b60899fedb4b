"""Convert QONNX files with hls4ml and run its C++, as nettest.Agree asks. Usage: run_hls4ml.py FILE..."""

import sys

import hls4ml
from qonnx.util.cleanup import cleanup_model
from run_qonnx import load, save


def run(path: str) -> None:
    model, batches = load(path)
    model = cleanup_model(model)
    config = hls4ml.utils.config_from_onnx_model(model, granularity="name", default_precision="fixed<32,18>")
    project = hls4ml.converters.convert_from_onnx_model(model, hls_config=config, output_dir=path + ".hls")
    project.compile()
    results = project.predict(batches if len(batches) > 1 else batches[0])
    results = results if len(model.graph.output) > 1 else [results]
    names = [port.name for port in model.graph.output]
    in_node_order = [node.output[0] for node in model.graph.node if node.output[0] in names]
    by_name = dict(zip(in_node_order, results, strict=True))
    save(path, [by_name[name].reshape(-1, *model.get_tensor_shape(name)[1:]) for name in names])


if __name__ == "__main__":
    for file in sys.argv[1:]:
        run(file)
