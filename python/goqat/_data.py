"""Writes arrays and batches as a folder of .npy files, which the command reads."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from ._command import Error

Data = str | os.PathLike[str] | ArrayLike | Mapping[str, Any] | Iterable[Any]
"""A path, arrays as x or (x, y) or (x, y, sample_weight), or an iterable of such batches."""

INFINITE_CARDINALITY = -1  # as tf.data has it


def write(data: Any, folder: Path) -> Any:
    """Write the data a batch at a time, so that it need not fit in memory. Return its first sample's inputs."""
    folder.mkdir()
    files: dict[str, ArrayFile] = {}
    example = None
    with contextlib.ExitStack() as stack:
        for number, batch in enumerate(batches(data)):
            arrays = dict(named_arrays(batch))
            if number == 0:
                example = first_sample(inputs_of(batch))
                for name, array in arrays.items():
                    path = folder / (re.sub(r"[^\w.-]", "_", name) + ".npy")
                    files[name] = ArrayFile(stack.enter_context(path.open("xb")), array)
            want = {name: (file.shape, file.dtype.name) for name, file in files.items()}
            got = {name: (array.shape[1:], array.dtype.name) for name, array in arrays.items()}
            if got != want:
                raise Error(f"batch {number}: want samples like those of the first batch, {want}, got {got}")
            lengths = {name: len(array) for name, array in arrays.items()}
            if not isinstance(data, Mapping) and len(set(lengths.values())) > 1:
                raise Error(f"batch {number}: want as many samples in each array, got {lengths}")
            for name, array in arrays.items():
                files[name].append(array)
    if not files:
        raise Error("the data has no batches; a generator gives its batches only once")
    return example


def batches(data: Any) -> Iterable[Any]:
    if isinstance(data, (tuple, Mapping)) or hasattr(data, "__array__"):
        return [data]
    if hasattr(data, "cardinality") and data.cardinality() == INFINITE_CARDINALITY:
        raise Error("the data set repeats for ever; leave out repeat(), or end it with take()")
    if hasattr(data, "__getitem__") and hasattr(data, "__len__"):  # Keras's image iterators start again at their end
        return itertools.islice(data, len(data))
    if not isinstance(data, Iterable):
        raise Error(f"want a path, arrays or an iterable of batches as data, got {type(data).__name__}", "usage")
    return data


def named_arrays(batch: Any) -> Iterator[tuple[str, np.ndarray]]:
    """Give each array of a batch the name by which the command knows it."""
    if isinstance(batch, Mapping):
        yield from ((name, as_array(value)) for name, value in batch.items())
        return
    parts = batch if isinstance(batch, (tuple, list)) else [batch]
    if not 1 <= len(parts) <= 3:
        raise Error(f"want a batch as x, (x, y) or (x, y, sample_weight), got {len(parts)} items")
    for prefix, part in zip(["x", "y", "sample_weight"], parts):
        if isinstance(part, Mapping):
            yield from ((f"{prefix}_{name}", as_array(value)) for name, value in part.items())
        elif is_several(part):
            yield from ((f"{prefix}{i}", as_array(value)) for i, value in enumerate(part))
        elif part is not None:
            yield prefix, as_array(part)


def is_several(part: Any) -> bool:
    """Tell a list of arrays from one array that is written as a list."""
    return isinstance(part, (tuple, list)) and all(getattr(item, "shape", ()) != () for item in part)


def inputs_of(batch: Any) -> Any:
    """Return what a live model would be called with."""
    if isinstance(batch, Mapping):
        return next((batch[name] for name in ("x", "x_train", "x_test") if name in batch), batch)
    return batch[0] if isinstance(batch, (tuple, list)) else batch


def first_sample(x: Any) -> Any:
    """Return a batch of one sample, as a dict of arrays if x is one, and else as a list."""
    if isinstance(x, Mapping):
        return {name: as_array(value)[:1].copy() for name, value in x.items()}
    return [as_array(value)[:1].copy() for value in (x if is_several(x) else [x])]


def as_array(value: Any) -> np.ndarray:
    if hasattr(value, "detach"):  # PyTorch's tensor, which may be on a GPU, or of a type that NumPy lacks
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() else value
    array = np.asarray(value)
    if array.dtype.name == "bfloat16":
        array = array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        raise Error(f"want arrays of numbers, got {type(value).__name__} of {array.dtype}")
    if array.ndim == 0:
        raise Error("want batches, got a single number; batch the samples first, as DataLoader or batch() does")
    return array


class ArrayFile:
    """An .npy file that grows along its first axis. NumPy leaves room in the header for that."""

    def __init__(self, file: BinaryIO, like: np.ndarray) -> None:
        self.file, self.shape, self.dtype, self.rows = file, like.shape[1:], like.dtype, 0

    def append(self, array: np.ndarray) -> None:
        self.rows += len(array)
        header = {"descr": self.dtype.str, "fortran_order": False, "shape": (self.rows, *self.shape)}
        self.file.seek(0)
        np.lib.format.write_array_header_1_0(self.file, header)
        self.file.seek(0, os.SEEK_END)
        np.ascontiguousarray(array, self.dtype).tofile(self.file)
