"""Tests of the installed wheel. .ci/run runs each class in its own environment, beside the guide and testdata."""

import contextlib
import gc
import io
import os
import re
import tempfile
import unittest
from pathlib import Path
from typing import Any

import goqat
import numpy as np

MODEL = "testdata/fashion.keras"


def run_guide(*headings: str) -> dict[str, Any]:
    """Run the Python blocks under some headings of the guide, and return their variables."""
    text = Path("python.md").read_text("utf-8")
    sections = dict(section.split("\n", 1) for section in text.split("\n## "))
    variables: dict[str, Any] = {}
    for heading in headings:
        for block in re.findall(r"```python\n(.*?)```", sections[heading], re.DOTALL):
            exec(block, variables)  # noqa: S102
    return variables


def assert_same(got: Any, want: Any) -> None:
    """Compare lists of outputs. Both sides sum a few float32 products of about 1, in their own orders."""
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)


class Plain(unittest.TestCase):
    """Needs only the wheel."""

    def setUp(self) -> None:
        with np.load("testdata/fashion.npz") as arrays:
            self.x, self.y = arrays["x_test"][:100], arrays["y_test"][:100]

    def test_guide(self) -> None:
        guide = run_guide("The main job", "Notebooks")
        accuracy = guide["metrics"]["accuracy"]
        # The float model scores 0.897, with a standard error of 0.01 on these 1,000 images.
        self.assertGreater(accuracy, 0.88)
        self.assertEqual(guide["result"]["accuracy"], accuracy)
        self.assertEqual(np.mean(guide["scores"].argmax(1) == guide["test"][1]), accuracy)
        self.assertTrue(Path("fashion.h").exists())

    def test_every_form_of_data_scores_alike(self) -> None:
        x, y = self.x, self.y
        want = goqat.evaluate(MODEL, (x, y))["loss"]
        forms: list[goqat.Data] = [
            ((x[i : i + 7], y[i : i + 7]) for i in range(0, 100, 7)),
            [[x[:1], y[:1]], [x[1:], y[1:]]],
            ({"image": np.asfortranarray(x)}, y.tolist(), np.ones(100)),
            {"x_train": x[:3], "y_train": y[:3], "x_test": x.astype(">f8"), "y_test": y},
        ]
        for data in forms:
            self.assertEqual(goqat.evaluate(MODEL, data)["loss"], want)

    def test_progress_and_report(self) -> None:
        for verbose in False, True:
            with contextlib.redirect_stdout(io.StringIO()) as shown:
                report = goqat.report(MODEL, self.x[:8], config={"weight_bits": 5}, verbose=verbose)
            self.assertEqual("5-bit weights" in shown.getvalue(), verbose)
        self.assertIn("<h1>", report._repr_html_())

    def test_names_stay_whole(self) -> None:
        names = ['a, "b"', *"123456789"]
        result = goqat.quantize(MODEL, self.x[:8], output="a,b.npz", config={"weight_bits": np.int64(4)})
        goqat.convert(result, library="net", classes=names)
        self.assertIn(r'"a, \042b\042", ', Path("net/src/net.h").read_text("utf-8"))

    def test_interruption_saves_the_checkpoint(self) -> None:
        class Impatient(io.StringIO):
            def write(self, text: str) -> int:
                if text.startswith("epoch 1/"):
                    raise KeyboardInterrupt
                return len(text)

        with contextlib.redirect_stdout(Impatient()), self.assertRaises(KeyboardInterrupt):
            goqat.train(MODEL, (self.x, self.y), epochs=100_000, checkpoint="run", output="never.keras")
        self.assertTrue(os.listdir("run"))
        self.assertFalse(Path("never.keras").exists())

    def test_failures(self) -> None:
        x, y = self.x, self.y
        cases: list[tuple[Any, Any, dict[str, Any], str, str]] = [
            (MODEL, x, {"wieght_bits": 4}, "usage", "unknown flag: --wieght-bits"),
            ("-absent.keras", x, {}, "model", "-absent.keras"),
            (object(), x, {}, "usage", "want a Keras model"),
            (MODEL, x[:, :5], {}, "failure", '^data: input "image" wants samples of shape'),
            (MODEL, iter([]), {}, "failure", "no batches"),
            (MODEL, [x, x[:, :5]], {}, "failure", "batch 1: want samples like"),
            (MODEL, [(x, y[1:]), (x[1:], y)], {}, "failure", "batch 0: want as many samples"),
            (MODEL, zip(x, y), {}, "failure", "want batches"),
        ]
        for model, data, flags, kind, message in cases:
            with self.subTest(message), self.assertRaisesRegex(goqat.Error, message) as raised:
                goqat.quantize(model, data, **flags)
            self.assertEqual(raised.exception.kind, kind)

    def test_temporary_files_go(self) -> None:
        with tempfile.TemporaryDirectory() as tempfile.tempdir:
            self.addCleanup(setattr, tempfile, "tempdir", None)
            result = goqat.quantize(MODEL, self.x[:8])
            self.assertEqual(list(Path(tempfile.tempdir).glob("*/*")), [Path(result)])
            del result
            gc.collect()
            self.assertEqual(os.listdir(tempfile.tempdir), [])


class Keras(unittest.TestCase):
    """Needs Keras 3 on TensorFlow."""

    def test_guide(self) -> None:
        guide = run_guide("Keras")
        self.assertGreater(guide["result"]["accuracy"], 0.88)  # as above
        with self.assertRaisesRegex(goqat.Error, "for ever"):
            goqat.evaluate(guide["trained"], guide["batches"].repeat())

    def test_export_keeps_order_and_names(self) -> None:
        import keras

        inputs = [keras.Input((4,), name=name) for name in "zam"]
        outputs = [keras.layers.Lambda(lambda x: 2 * x, name=name)(x) for name, x in zip("qbk", inputs)]
        x = list(np.random.default_rng(0).normal(size=(3, 5, 4)).astype(np.float32))
        model, y = keras.Model(inputs, outputs), [2 * part for part in x]
        assert_same(goqat.predict(model, (x,)), y)
        by_name = dict(zip("zam", x)), dict(zip("qbk", y))
        self.assertEqual(goqat.evaluate(model, by_name, loss="mse")["loss"], 0)


class Torch(unittest.TestCase):
    """Needs PyTorch and onnx."""

    def test_guide(self) -> None:
        import torch

        torch.manual_seed(0)
        guide = run_guide("PyTorch")
        model, x, y = guide["model"], guide["x"], guide["arrays"]["y_train"]
        accuracy = np.mean(model(x).argmax(1).numpy() == y)
        self.assertGreater(accuracy, 0.7)  # chance is 0.1
        self.assertGreater(guide["result"]["accuracy"], accuracy - 0.01)  # two standard errors
        self.assertEqual(goqat.evaluate(model, {"x_test": x, "y_test": y})["accuracy"], accuracy)
        self.assertIn("const uint8_t *input", Path("libraries/clothes/src/clothes.h").read_text("utf-8"))

    def test_branch_on_the_data_is_refused(self) -> None:
        import torch

        class Gate(torch.nn.Module):
            def __init__(self, condition: Any) -> None:
                super().__init__()
                self.condition = condition

            def forward(self, x: Any) -> Any:
                return 2 * x if self.condition(x) else 3 * x

        x = torch.tensor([[1.0, 2], [-1, -2]])
        with self.assertRaisesRegex(goqat.Error, "branches on its data"):
            goqat.predict(Gate(lambda x: x.sum() > 0), x)
        assert_same([goqat.predict(Gate(lambda x: x.shape[1] == 2 and torch.ones(1) > 0), x)], [2 * x])

    def test_module_is_traced_for_evaluation_and_left_as_it_was(self) -> None:
        import torch

        class Pair(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.dense, self.dropout = torch.nn.Linear(4, 2).eval(), torch.nn.Dropout()

            def forward(self, z: Any, factor: int = 2, a: Any = None) -> Any:
                return self.dense(z), self.dropout(a) * factor

        model, z, a = Pair(), torch.randn(5, 4), torch.randn(5, 3)
        assert_same(goqat.predict(model, ({"a": a, "z": z},)), [model.dense(z).detach(), 2 * a])
        self.assertEqual([module.training for module in model.modules()], [True, False, True])
        dense = torch.nn.DataParallel(model.dense.double())
        assert_same([goqat.predict(dense, z)], [dense(z.double()).detach()])
