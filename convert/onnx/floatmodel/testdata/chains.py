"""Random chains of the operators that the importer merges, delays or cancels."""

from collections.abc import Callable
from typing import Any

import numpy as np

Step = tuple[str, list[Any], dict[str, Any]]
Shape = list[int]


class Chain:
    """Each method returns a step on a tensor of some shape, and the shape of its result, or None if it does not apply."""

    def __init__(self, rng: np.random.Generator, shape: Shape) -> None:
        self.rng, self.shapes = rng, {"x": shape}

    def pick(self, choices: Any) -> Any:
        return choices[self.rng.integers(len(choices))]

    def axis(self, shape: Shape) -> int:
        return int(self.rng.integers(1, len(shape))) - self.pick([0, len(shape)])

    def numbers(self, *shape: int) -> np.ndarray:
        return np.asarray(self.rng.uniform(0.3, 1, shape) * self.rng.choice([-1, 1], shape), "float32")

    def transpose(self, shape: Shape) -> tuple[Step, Shape]:
        first = int(self.rng.random() < 0.85)
        order = [0] * first + [int(axis) for axis in self.rng.permutation(range(first, len(shape)))]
        return ("Transpose", [...], {"perm": order}), [shape[axis] for axis in order]

    def reshape(self, shape: Shape) -> tuple[Step, Shape]:
        rest, sizes = int(np.prod(shape)), [1]
        for _ in range(self.rng.integers(4)):
            sizes.append(self.pick([n for n in range(1, 7) if rest % n == 0]))
            rest //= sizes[-1]
        return ("Reshape", [..., [*sizes, rest]], {}), [*sizes, rest]

    def slice(self, shape: Shape) -> tuple[Step, Shape]:
        axis, stride = self.axis(shape), self.pick([1, 1, 2, -1, -2])
        start, end = int(self.rng.integers(shape[axis])), 999 * np.sign(stride)
        shape[axis] = len(range(shape[axis])[start:end:stride])
        return ("Slice", [..., [start], [end], [axis], [stride]], {}), shape

    def pad(self, shape: Shape) -> tuple[Step, Shape]:
        axis, mode = self.axis(shape), self.pick(["constant", "constant", "edge"])
        shape[axis] += 1
        return ("Pad", [..., self.pick([[1, 0], [0, 1]]), np.float32(self.pick([0, -1])), [axis]], {"mode": mode}), shape

    def concat(self, shape: Shape) -> tuple[Step, Shape]:
        axis = self.axis(shape)
        other = self.pick([self.numbers(*shape), *(name for name, own in self.shapes.items() if own == shape)])
        shape[axis] *= 2
        return ("Concat", [..., other][:: self.pick([1, -1])], {"axis": axis}), shape

    def with_constant(self, shape: Shape) -> tuple[Step, Shape]:
        op, sizes = self.pick(["Add", "Sub", "Mul", "Mul", "Div", "Max", "PRelu"]), [self.pick([1, 1, n]) for n in shape]
        order = 1 if op in ("Div", "PRelu") else self.pick([1, -1])
        return (op, [..., self.numbers(*sizes[self.rng.integers(len(shape) + 1) :])][::order], {}), shape

    def with_tensor(self, shape: Shape) -> tuple[Step, Shape]:
        fitting = [name for name, own in self.shapes.items() if len(own) == len(shape) and np.all((own == np.array(shape)) | (np.array(own) == 1))]
        return (self.pick(["Add", "Sub", "Mul", "Min"]), [..., self.pick(fitting)][:: self.pick([1, -1])], {}), shape

    def activation(self, shape: Shape) -> tuple[Step, Shape]:
        op = self.pick(["Relu", "Sigmoid", "Abs", "Neg", "Softmax"])
        return (op, [...], {"axis": self.axis(shape)} if op == "Softmax" else {}), shape

    def reduce(self, shape: Shape) -> tuple[Step, Shape]:
        axis = self.axis(shape)
        shape[axis] = 1
        return (self.pick(["ReduceMean", "ReduceMax", "ReduceSum", "ReduceMin"]), [..., [axis]], {}), shape

    def product(self, shape: Shape) -> tuple[Step, Shape]:
        if self.rng.random() < 0.3:
            return ("MatMul", [self.numbers(3, shape[-2]) / shape[-2], ...], {}), [*shape[:-2], 3, shape[-1]]
        return ("MatMul", [..., self.numbers(shape[-1], 4) / shape[-1]], {}), [*shape[:-1], 4]

    def window(self, shape: Shape) -> tuple[Step, Shape] | None:
        rank = len(shape) - 2
        if shape[0] != 1 or rank not in (1, 2):
            return None
        pads = self.pick([[1] * rank + [0] * rank, [0] * rank + [1] * rank])
        if self.rng.random() < 0.5:
            return ("MaxPool", [...], {"kernel_shape": [2] * rank, "pads": pads}), shape
        return ("Conv", [..., self.numbers(3, shape[1], *[2] * rank) / shape[1]], {"pads": pads}), [1, 3, *shape[2:]]


def steps(rng: np.random.Generator, shape: Shape) -> list[Step]:
    """Returns a few steps from an input of some shape."""
    c, chosen = Chain(rng, shape), list[Step]()
    kinds: list[Callable[[Shape], tuple[Step, Shape] | None]] = [c.transpose, c.reshape, c.with_constant] * 3
    kinds += [c.slice, c.concat, c.with_tensor, c.activation, c.window] * 2 + [c.pad, c.reduce, c.product]
    for _ in range(rng.integers(3, 11)):
        result = c.pick(kinds)(list(shape))
        if result:
            step, shape = result
            c.shapes[str(len(chosen))] = shape
            chosen.append(step)
    return chosen or [("Identity", [...], {})]
