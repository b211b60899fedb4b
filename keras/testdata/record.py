"""Saves the models of a script of cases, with what Keras computes from them.

The script's arguments are VERSION FOLDER [CASE]... Each case becomes

- NAME.keras and NAME.h5, where Keras can write them;
- NAME.npz, with the inputs xJ, the outputs yI, a random gradient dyI for each output,
  and the gradient dI_xJ that this alone gives each input;
- NAME.gradient.weights.h5, in which each trainable weight is its gradient from all outputs.
"""

import os
import sys

import numpy as np

KERAS2 = sys.argv[1] == "2"
os.environ["TF_USE_LEGACY_KERAS"] = str(int(KERAS2))
os.environ["KERAS_BACKEND"] = "tensorflow"  # JAX would compile each op
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"  # it crashes on some transposed convolutions
import tensorflow as tf

if KERAS2:
    import tf_keras as keras
else:
    import keras

SAMPLES = 12
CASES = {}
rng = np.random.default_rng(0)


def case(build):
    CASES[build.__name__] = build
    return build


def sample(x):
    """Returns a batch for an input, whose name says what it holds."""
    shape = (SAMPLES, *x.shape[1:])
    kept = np.resize([[1, 1, 1, 1, 1, 1], [1, 1, 1, 0, 0, 0], [0, 0, 1, 0, 1, 1]], (SAMPLES, 6))
    values = rng.normal(0, 2, shape)
    if x.name.startswith("words"):
        values = rng.integers(1, 300, shape) * (kept if shape == kept.shape else 1)
    elif x.name.startswith("codes"):
        values = rng.integers(0, 10, shape)
    elif x.name.startswith("padded"):
        values *= np.roll(kept, 1, 0)[..., None] / 2
    elif x.name.startswith("pixels"):
        values = rng.uniform(0, 255, shape)
    elif x.name.startswith("eighths"):  # which survive float16
        values = np.round(values * 8) / 8 + 1 / 32
    return values.astype(getattr(x.dtype, "name", x.dtype))


def randomize(model):
    for w in model.weights:
        if "float" in str(getattr(w, "dtype", "")):
            low = 0.2 if "variance" in w.name else -1
            w.assign(rng.uniform(low, 1, w.shape).astype("float32"))
    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()


def run(model, x, training):
    inputs = getattr(model, "_nested_inputs" if KERAS2 else "_inputs_struct", None)
    x = tf.nest.pack_sequence_as(inputs, x) if isinstance(inputs, dict) else x if len(x) > 1 else x[0]
    call = tf.function(model, jit_compile=True) if hasattr(model, "needs_xla") else model
    return tf.nest.flatten(call(x, training=training))


def differentiate(model, x, arrays):
    """Adds the inputs' gradients to the arrays, and leaves the weights' in their place."""
    classes = " ".join(type(layer).__name__ for layer in model._flatten_layers())
    noisy = any(word in classes for word in ("Dropout", "Random", "Gaussian", "Quantize", "Stochastic"))
    arrays["training"] = training = np.int32("BatchNormalization" in classes and not noisy)
    fixed = [w for w in model.non_trainable_weights if hasattr(w, "assign")]  # not a lookup's table
    before = [w.numpy() for w in fixed]
    real = {j: a for j, a in enumerate(x) if a.dtype.is_floating and not hasattr(model, "has_steps")}
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(real)
        y = run(model, x, bool(training))
    y = [a if a.dtype.is_floating else tf.cast(a, "float32") for a in y]
    skipped = getattr(model, "undifferentiated", ())
    seeds = [tf.constant(rng.normal(size=a.shape) * (i not in skipped), a.dtype) for i, a in enumerate(y)]
    zero = {"unconnected_gradients": "zero"}
    for i, (a, seed) in enumerate(zip(y, seeds, strict=True)):
        arrays[f"dy{i}"] = seed
        if real:
            arrays |= {f"d{i}_x{j}": d for j, d in tape.gradient(a, real, seed, **zero).items()}
    weights = [w if KERAS2 else w.value for w in model.trainable_weights]
    gradients = [tf.convert_to_tensor(d) for d in tape.gradient(y, weights, seeds, **zero)]
    for w, value in zip(weights + fixed, gradients + before, strict=True):
        w.assign(value)


def main():
    for name in sys.argv[3:] or CASES:
        keras.utils.set_random_seed(0)
        model, path = CASES[name](), os.path.join(sys.argv[2], name)
        if model is None:
            continue
        if not hasattr(model, "as_it_is"):
            randomize(model)
        x = [tf.constant(sample(t)) for t in model.inputs]
        arrays = {f"x{j}": a for j, a in enumerate(x)} | {f"y{i}": a for i, a in enumerate(run(model, x, False))}
        for extension in getattr(model, "saves_as", ".keras .h5").split():
            model.save(path + extension)
        differentiate(model, x, arrays)
        np.savez(path, **arrays)
        if not hasattr(model, "rounds_weights"):
            model.save_weights(path + ".gradient.weights.h5")
