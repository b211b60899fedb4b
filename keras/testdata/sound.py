"""Saves models of sound layers, with what Keras computes. Usage: sound.py MANUAL FOLDER [MODEL INPUTS.npz]...

Given models, it runs those instead, and adds their outputs to the inputs' file.
The class MFCC is the one in the manual.
"""

import os
import pathlib
import sys
from collections.abc import Callable

os.environ["KERAS_BACKEND"] = "numpy"  # JAX would compile each op
import keras
import numpy as np

manual = pathlib.Path(sys.argv[1]).read_text()
defined: dict[str, type] = {}
exec(manual.split("```python\n# MFCC for Keras\n")[1].split("```")[0], defined)  # noqa: S102
Mel, STFT, MFCC = keras.layers.MelSpectrogram, keras.layers.STFTSpectrogram, defined["MFCC"]
rng = np.random.default_rng(0)


def record(model: keras.Model, x: np.ndarray, path: str) -> None:
    """Runs each sample alone, since top_db goes by the loudest of a batch."""
    outputs = zip(*(model(sample[None]) for sample in x), strict=True)
    np.savez(path, x=x, **{f"y{i}": np.concatenate(y) for i, y in enumerate(outputs)})


def save(name: str, shape: tuple[int, ...], *layers: Callable) -> None:
    x = keras.Input(shape)
    model = keras.Model(x, [layer(x) for layer in layers])
    for layer in model.layers:
        for w in layer.weights if layer.name.startswith("trained") else []:
            w.assign(w + rng.normal(0, 0.01, w.shape))
    tone = np.sin(0.4 * np.arange(np.prod(shape))).reshape(shape)
    loudness = np.reshape([0.8, 0.1, 0.01], (-1,) + (1,) * len(shape))
    samples = np.round(2**15 * loudness * (tone + rng.uniform(-0.2, 0.2, (3, *shape)))) / 2**15
    path = os.path.join(sys.argv[2], name)
    model.save(path + ".keras")
    record(model, samples.astype("float32"), path)


def main() -> None:
    small = {"sequence_stride": 70, "num_mel_bins": 12, "sampling_rate": 8000}
    save(
        "mel",
        (1100,),
        Mel(),
        Mel(256, **small, top_db=20, ref_power=0.1, min_freq=0, max_freq=3000),
        Mel(200, **small, sequence_length=151, window="hamming", mag_exp=1, min_power=1e-2),
        Mel(125, **small, window=None, mag_exp=1.5),
        Mel(64, **small, window=np.linspace(1, 2, 64, dtype="float32"), power_to_db=False),
        lambda x: keras.ops.log(keras.ops.maximum(3 * Mel(128, **small, power_to_db=False)(x) + 1e-6, 1e-4)),
        lambda x: keras.ops.log10(Mel(128, **small, power_to_db=False)(x) / 4 + 1e-6),
        MFCC(),
        lambda x: MFCC(64, 64, num_mel_bins=13)(x * 100),
        MFCC(200, 80, sampling_rate=8000, num_mel_bins=20, mag_exp=2, epsilon=1e-3, dct=False),
    )
    save(
        "stft",
        (300, 2),
        *(STFT(mode, 64) for mode in ("log", "magnitude", "psd", "real", "imag", "stft")),
        STFT("angle", 32, name="angle"),
        STFT("log", 50, 17, 60, "blackman", True, "spectrum", "same", True),
        STFT("stft", 33, 33, 33, None, scaling=None, expand_dims=True),
        STFT("magnitude", 20, window="bartlett", scaling=None),
        STFT("psd", 20, window="nuttall"),
        STFT("psd", 32, window="flattop", name="named_by_scipy"),
        STFT("log", 32, name="trained"),
        lambda x: STFT("log", 16)(keras.layers.Rescaling(0.25)(x)),
        lambda x: keras.ops.log1p(STFT("magnitude", 32, expand_dims=True)(x) * 100),
    )
    first = {"frame_length": 32, "data_format": "channels_first"}
    save("first", (2, 100), STFT(**first), STFT("imag", **first, expand_dims=True, padding="same"))


if len(sys.argv) == 3:
    main()
for path, inputs in zip(sys.argv[3::2], sys.argv[4::2], strict=True):
    record(keras.models.load_model(path, {"MFCC": MFCC}), np.load(inputs)["x"], inputs)
