"""Turns one call's arguments into files and a command line."""

import json
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import _command, _data, _models
from ._command import Error
from ._results import Result


class Job:
    """One call of the command, with a temporary folder for its data and its model."""

    def __init__(self, verbose: bool, flags: Mapping[str, Any], **data: _data.Data | None) -> None:
        self.verbose, self.flags, self.data = verbose, dict(flags), data
        self.folder = Path(tempfile.mkdtemp(prefix="goqat-"))

    def __enter__(self) -> "Job":  # noqa: PYI034, since Python 3.10 has no Self
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def show(self, line: str) -> None:
        if self.verbose:
            print(self.without_folder(line), flush=True)

    def without_folder(self, text: str) -> str:
        """Leave only the last part of each temporary path, which is named for its argument."""
        return text.replace(f"{self.folder}{os.sep}", "")

    def output(self, name: str) -> Path:
        """Return the path of the command's one output, which is temporary unless the flags give it."""
        self.flags["output"] = self.flags.get("output") or self.folder / name
        return Path(self.flags["output"])

    def write(self, command: str, model: _models.Model, output: Any) -> Result:
        """Run a command that writes models. A new model without an output lasts as long as the result."""
        paths = list(output) if _command.is_list(output) else [output]
        result = Result()
        if not paths and command != "convert":
            folder = tempfile.mkdtemp(prefix="goqat-")
            weakref.finalize(result, shutil.rmtree, folder, ignore_errors=True)
            paths = [Path(folder, "model.keras")]
        self.flags["output"] = _command.Repeated(paths)
        result.update(self.run(command, model))
        return result

    def run(self, command: str, model: _models.Model, float_model: _models.Model | None = None) -> dict[str, Any]:
        """Run the command, and return its JSON object."""
        if float_model is not None and _models.exporters(model):
            raise Error("float_model has no effect on a live model, which is float itself", "usage")
        flags, example = self.arguments()

        def run_on(path: Any, *more: str) -> dict[str, Any]:
            try:
                return _command.run([command, *flags, *more, "--", os.fspath(path)], self.show)
            except Error as error:
                raise Error(self.without_folder(str(error)), error.kind) from None

        if float_model is None:
            return self.with_file(model, example, run_on)
        return self.with_file(float_model, example, lambda path: run_on(model, f"--float-model={os.fspath(path)}"))

    def with_file(self, model: _models.Model, example: Any, use: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
        """Call use with a model's file. A live model is written in each of its formats in turn, until one is read."""
        exporters = _models.exporters(model)
        if not exporters:
            return use(model)
        refusals: list[str] = []
        for name, export in exporters.items():
            if refusals:
                first_sentence = re.split(r"\. |\n", refusals[-1])[0]
                self.show(f"note: {first_sentence}; trying its export as {name}")
            try:
                export(self.folder / name, example)
            except Exception as error:  # noqa: BLE001, since the frameworks raise every kind
                refusals.append(f"{name} cannot be written: {type(error).__name__}: {error}")
                continue
            try:
                return use(self.folder / name)
            except Error as error:
                if error.kind != "model":
                    raise
                refusals.append(str(error))
        raise Error("\n".join(refusals), "model")

    def arguments(self) -> tuple[list[str], Any]:
        """Write the data and any settings to files. Return the flags, and an input for tracing a model, or None."""
        flags, examples = dict(self.flags), []
        for name, value in self.flags.items():
            if isinstance(value, Mapping):
                flags[name] = self.folder / f"{name}.json"
                flags[name].write_text(json.dumps(value, default=lambda array: array.tolist()), encoding="utf-8")
        for name, data in self.data.items():
            flags[name] = data
            if data is not None and not isinstance(data, (str, os.PathLike)):
                flags[name] = self.folder / name
                examples.append(_data.write(data, flags[name]))
        shapes: Any = flags.get("input_shape")
        if _command.is_list(shapes):
            shapes = shapes if _command.is_list(shapes[0]) else [shapes]
            examples.insert(0, [np.zeros((1, *shape), np.float32) for shape in shapes])
        args = [argument for name, value in flags.items() for argument in _command.arguments(name, value)]
        return args, examples[0] if examples else None
