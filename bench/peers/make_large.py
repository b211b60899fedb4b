"""Write the larger networks, with seeded weights.

Usage: make_large.py DIR [NAME...]

They are Keras 2 files, which TFMOT reads, but for the one whose front end only Keras 3 has.
"""

import sys
from pathlib import Path
from typing import Any

import keras as keras3
import numpy as np
import tf_keras as keras
from tf_keras import layers

Tensor = Any


def unit(x: Tensor, filters: int, kernel: int = 1, stride: int = 1) -> Tensor:
    x = layers.Conv2D(filters, kernel, stride, padding="same", use_bias=False)(x)
    return layers.Activation("swish")(layers.BatchNormalization()(x))


def cross_stage(x: Tensor, filters: int, depth: int, shortcut: bool = True) -> Tensor:
    half = filters // 2
    y = unit(x, half)
    for _ in range(depth):
        z = unit(unit(y, half), half, 3)
        y = layers.Add()([y, z]) if shortcut else z
    return unit(layers.Concatenate()([y, unit(x, half)]), filters)


def detector() -> keras.Model:
    """YOLOv5n at 320×320, with 80 classes, up to the three maps that its loss reads."""
    image = layers.Input((320, 320, 3))
    x, stages = unit(image, 16, 6, 2), []
    for filters, depth in [(32, 1), (64, 2), (128, 3), (256, 1)]:
        x = cross_stage(unit(x, filters, 3, 2), filters, depth)
        stages.append(x)
    pyramid = [unit(x, 128)]
    for _ in range(3):
        pyramid.append(layers.MaxPooling2D(5, 1, "same")(pyramid[-1]))
    x = unit(layers.Concatenate()(pyramid), 256)

    laterals = []
    for filters, skip in [(128, stages[2]), (64, stages[1])]:
        laterals.append(unit(x, filters))
        x = layers.Concatenate()([layers.UpSampling2D()(laterals[-1]), skip])
        x = cross_stage(x, filters, 1, shortcut=False)
    maps = [x]
    for filters in (64, 128):
        x = layers.Concatenate()([unit(x, filters, 3, 2), laterals.pop()])
        x = cross_stage(x, 2 * filters, 1, shortcut=False)
        maps.append(x)
    return keras.Model(image, [layers.Conv2D(255, 1)(m) for m in maps])


def unet() -> keras.Model:
    """The classic U-Net, of 64 to 1024 channels, with padding, at 512×512."""

    def conv(x: Tensor, filters: int, kernel: int = 3) -> Tensor:
        return layers.Conv2D(filters, kernel, padding="same", activation="relu", kernel_initializer="he_normal")(x)

    x = image = layers.Input((512, 512, 1))
    widths, skips = (64, 128, 256, 512), []
    for filters in widths:
        skips.append(conv(conv(x, filters), filters))
        x = layers.MaxPooling2D()(skips[-1])
    x = conv(conv(x, 1024), 1024)
    for filters in reversed(widths):
        x = layers.Concatenate()([skips.pop(), conv(layers.UpSampling2D()(x), filters, 2)])
        x = conv(conv(x, filters), filters)
    return keras.Model(image, layers.Conv2D(2, 1)(x))


def transformer() -> keras.Model:
    """An encoder of BERT-Mini's size, which classifies 128 tokens."""
    width, heads = 256, 4
    tokens = layers.Input((128,), dtype="int32")
    x = layers.Embedding(8192, width)(tokens)
    for _ in range(4):
        attended = layers.MultiHeadAttention(heads, width // heads)(x, x)
        x = layers.LayerNormalization()(layers.Add()([x, attended]))
        mixed = layers.Dense(width)(layers.Dense(4 * width, activation="gelu")(x))
        x = layers.LayerNormalization()(layers.Add()([x, mixed]))
    return keras.Model(tokens, layers.Dense(4)(layers.GlobalAveragePooling1D()(x)))


def audio() -> keras3.Model:
    """A DS-CNN that spots keywords in a second of sound at 16 kHz, behind its mel spectrogram."""
    new = keras3.layers

    def normalized(x: Tensor) -> Tensor:
        return new.ReLU()(new.BatchNormalization()(x))

    sound = keras3.Input((16000,))
    x = new.MelSpectrogram(fft_length=512, sequence_stride=320, sampling_rate=16000, num_mel_bins=40)(sound)
    x = new.BatchNormalization()(new.Reshape((*x.shape[1:], 1))(x))
    x = normalized(new.Conv2D(64, (4, 10), 2, padding="same", use_bias=False)(x))
    for _ in range(4):
        x = normalized(new.DepthwiseConv2D(3, padding="same", use_bias=False)(x))
        x = normalized(new.Conv2D(64, 1, use_bias=False)(x))
    return keras3.Model(sound, new.Dense(12)(new.GlobalAveragePooling2D()(x)))


def resnet50() -> keras.Model:
    return keras.applications.ResNet50(weights=None, classifier_activation=None)


def settle_statistics(model: Any) -> None:
    """Give the batch norms the statistics of noise, so that the tensors have sane ranges."""
    norms = [layer for layer in model.layers if type(layer).__name__ == "BatchNormalization"]
    if not norms:
        return
    for norm in norms:
        norm.momentum = 0.0
    model(np.random.default_rng(0).normal(size=(4, *model.input_shape[1:])).astype("float32"), training=True)
    for norm in norms:
        norm.momentum = 0.99


NETWORKS = {f.__name__: f for f in (detector, unet, transformer, audio, resnet50)}

for name in sys.argv[2:] or NETWORKS:
    keras.utils.set_random_seed(0)
    keras3.utils.set_random_seed(0)
    network = NETWORKS[name]()
    settle_statistics(network)
    network.save(Path(sys.argv[1], name + (".keras" if isinstance(network, keras3.Model) else ".h5")))
