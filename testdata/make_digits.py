"""Saves digits.keras, an untrained model that tells ten sounds apart in a second at 8 kHz."""

import keras
from keras import layers

keras.utils.set_random_seed(0)
model = keras.Sequential([keras.Input((8000,), name="samples")], name="digits")
model.add(layers.MelSpectrogram(fft_length=256, sequence_stride=128, sampling_rate=8000, num_mel_bins=32))
model.add(layers.Reshape((32, 63, 1)))
model.add(layers.BatchNormalization())
for filters in (16, 32, 64):
    model.add(layers.Conv2D(filters, 3, strides=2, padding="same", use_bias=False))
    model.add(layers.BatchNormalization())
    model.add(layers.ReLU())
model.add(layers.GlobalAveragePooling2D())
model.add(layers.Dense(10, activation="softmax", name="scores"))
model.save("digits.keras")
