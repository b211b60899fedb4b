"""What the functions return: the command's JSON object, and what a notebook shows of it."""

import os
from pathlib import Path
from typing import Any

from ._command import Error


class Result(dict[str, Any]):
    """The JSON object of train, quantize or convert. As a model or a path, it is the model that was written."""

    def __init__(self) -> None:
        super().__init__()
        self._folder = Path.cwd()

    def __fspath__(self) -> str:
        """Return the Keras file among the outputs, which every command takes, or else the first that qat reads."""
        paths = [self._folder / output["path"] for output in self["outputs"]]
        for suffix in ".keras", ".h5", ".hdf5", ".npz", ".tflite", ".kmodel", ".onnx":
            for path in paths:
                if path.suffix.lower() == suffix:
                    return os.fspath(path)
        raise Error("qat reads none of this result's files: add a .keras file to its outputs", "usage")


class Report(dict[str, Any]):
    """The JSON object of report. A notebook shows its web page."""

    def __init__(self, values: dict[str, Any], html: str) -> None:
        super().__init__(values)
        self.html = html

    def _repr_html_(self) -> str:
        return self.html
