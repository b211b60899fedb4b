"""Score models in Keras 3, take training steps, and save each before and after.

Usage: keras_step.py RESNET8.h5 CIFAR10.npz DIR
Each case writes NAME.keras, NAME_after.keras and NAME.npz, whose training split is one batch.
The steps and the metrics of all are printed as JSON.
"""

import json
import sys
from pathlib import Path

import keras
import numpy as np
from keras import layers, losses, optimizers
from keras.optimizers import schedules
from keras.src.backend.tensorflow.ops import nn

# On TensorFlow alone, a cross entropy reaches behind the last activation for its logits, even if
# that activation is not its own. This makes it read the output, as it does on the other backends.
nn._get_logits = lambda output, from_logits, *_: (output, from_logits)

resnet, cifar, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])
keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
results = {}
BATCH, SAMPLES = 16, 48  # so that evaluate has a whole batch and a short one


def case(name, model, loss, x, y, optimizer=None, steps=2, weights=None, metrics=None, earlier=0, **settings):
    model.compile(optimizer or optimizers.SGD(0.05), loss, metrics=metrics, run_eagerly=True, **settings)
    if earlier:
        model.optimizer.build(model.trainable_variables)
        model.optimizer.iterations.assign(earlier)
    scores = model.evaluate(x, y, sample_weight=weights, verbose=0, return_dict=True)
    scores = {key: scores[key] for key in ["loss"] + [metric.name for metric in metrics or []]}
    scores["loss"] -= float(sum(model.losses))
    results[name] = {"steps": steps, "metrics": scores}
    model.save(folder / f"{name}.keras")

    test = {"x": x, "sample_weight": weights} | ({f"y_{k}": v for k, v in y.items()} if isinstance(y, dict) else {"y": y})
    test = {key: value for key, value in test.items() if value is not None}
    np.savez(folder / f"{name}.npz", **{f"{k}_test": v for k, v in test.items()}, **{f"{k}_train": v[:BATCH] for k, v in test.items()})
    for _ in range(steps):
        model.train_on_batch(*keras.tree.map_structure(lambda v: v if v is None else v[:BATCH], (x, y, weights)))
    model.optimizer.finalize_variable_values(model.trainable_variables)
    model.save(folder / f"{name}_after.keras")


def mlp(units, activation=None, shape=(5,)):
    penalty = keras.regularizers.L1L2(0.01, 0.02)
    return keras.Sequential(
        [
            keras.Input(shape),
            layers.Dense(6, trainable=False),
            layers.BatchNormalization(trainable=False),
            layers.Dense(6, "tanh", kernel_regularizer=penalty),
            layers.Dense(units, activation),
        ]
    )


def averaged(units, activation):
    x = keras.Input((5,))
    return keras.Model(x, layers.Average()([layers.Dense(units, activation)(x) for _ in range(2)]))


def then(model, *more):
    return keras.Sequential([keras.Input(model.input_shape[1:]), *model.layers, *more])


def normal(*shape):
    return rng.normal(size=(SAMPLES, *shape)).astype("float32")


images = np.load(cifar)
batch = images["x_train"][:16].astype("float32"), images["y_train"][:16]
model = keras.saving.load_model(resnet, compile=False)
case("resnet8", model, "sparse_categorical_crossentropy", *batch, optimizers.SGD(0.1, 0.9), 1)

x, classes = normal(5), rng.integers(3, size=SAMPLES)
reals, bits = 2 * normal(2), (classes > 0).astype("float32")[:, None]
one_hot = np.eye(3, dtype="float32")[classes]
weights = rng.uniform(0, 3, SAMPLES).astype("float32")

for loss in "mse", "mae", "huber", "log_cosh", "cosine_similarity":
    case(loss, mlp(2), loss, x, reals)
for loss in "msle", "poisson":
    case(loss, mlp(2, "softplus"), loss, x, abs(reals))
case("mape", mlp(2), "mape", x, abs(reals) + 1, optimizers.SGD(1e-3))
case("huber_delta", mlp(2), losses.Huber(0.3), x, reals)
case("summed", mlp(2), losses.MeanSquaredError(reduction="sum"), x, reals, optimizers.SGD(1e-3))
case("weighted", mlp(2), "mse", x, reals, weights=weights)
case("weighted_mean", mlp(2), losses.MeanAbsoluteError(reduction="mean_with_sample_weight"), x, reals, weights=weights)

by_class = [keras.metrics.BinaryAccuracy("accuracy"), keras.metrics.Precision(name="precision"), keras.metrics.Recall(name="recall")]
case("binary", mlp(1, "sigmoid"), "binary_crossentropy", x, bits, metrics=by_class)
case("binary_logits", mlp(3), losses.BinaryCrossentropy(True, 0.2), x, one_hot)
case("binary_average", averaged(1, "sigmoid"), "binary_crossentropy", x, bits, metrics=[keras.metrics.BinaryAccuracy("accuracy")])
case("binary_softmax", mlp(3, "softmax"), "binary_crossentropy", x, one_hot)
case("binary_focal", mlp(1, "sigmoid"), losses.BinaryFocalCrossentropy(True, 0.85, 1.5), x, bits)
case("binary_focal_logits", mlp(3), losses.BinaryFocalCrossentropy(from_logits=True, label_smoothing=0.1), x, one_hot)
case("hinge", mlp(1), "hinge", x, bits)
case("squared_hinge", mlp(3, "tanh"), "squared_hinge", x, 2 * one_hot - 1)

case("categorical", mlp(3, "softmax"), "categorical_crossentropy", x, one_hot, metrics=[keras.metrics.F1Score("macro", name="f1")])
case("categorical_logits", mlp(3), losses.CategoricalCrossentropy(True, 0.1), x, one_hot)
case("categorical_average", averaged(3, "softmax"), "sparse_categorical_crossentropy", x, classes)
case("categorical_sigmoid", mlp(3, "sigmoid"), "categorical_crossentropy", x, one_hot)
case("categorical_focal", mlp(3, "softmax"), losses.CategoricalFocalCrossentropy([0.2, 1.0, 0.5], label_smoothing=0.1), x, one_hot)
case("sparse_focal", mlp(3), losses.SparseCategoricalFocalCrossentropy(gamma=3.0, from_logits=True), x, classes)
case("categorical_hinge", mlp(3), "categorical_hinge", x, one_hot)
case("kl_divergence", mlp(3, "softmax"), "kl_divergence", x, 0.7 * one_hot + 0.1)
case("generalized", mlp(3, "softmax"), losses.CategoricalGeneralizedCrossEntropy(0.7), x, classes)
case("circle", then(mlp(4), layers.UnitNormalization()), losses.Circle(8.0, 0.3), x, classes)

pixels, labels = normal(4, 2, 5), rng.integers(3, size=(SAMPLES, 4, 2))
masks, grid = np.eye(3, dtype="float32")[labels], (4, 2, 5)
overlap = keras.metrics.MeanIoU(3, name="iou", sparse_y_pred=False)
case("masks", mlp(3, "softmax", grid), "sparse_categorical_crossentropy", pixels, labels, metrics=[overlap])
holes = np.where(rng.random(labels.shape) < 0.3, 255, labels)
case("ignore_class", mlp(3, None, grid), losses.SparseCategoricalCrossentropy(True, 255), pixels, holes)
case("dice", mlp(1, "sigmoid", grid), "dice", pixels, masks[..., :1])
case("dice_by_sample", mlp(3, "softmax", grid), losses.Dice(axis=(1, 2)), pixels, masks)
case("tversky", mlp(3, "sigmoid", grid), losses.Tversky(0.3, 0.7), pixels, masks)
first = masks.transpose(0, 3, 1, 2)
case("classes_first", then(mlp(3, "softmax", grid), layers.Permute((3, 1, 2))), losses.CategoricalCrossentropy(axis=1), pixels, first)
case("logits_first", then(mlp(3, None, grid), layers.Permute((3, 1, 2))), losses.CategoricalCrossentropy(True, axis=1), pixels, first)
case("flags_first", then(mlp(3, "sigmoid", grid), layers.Permute((3, 1, 2))), "binary_crossentropy", pixels, first)
case("cosine_axis", mlp(3, None, grid), losses.CosineSimilarity(axis=2), pixels, normal(4, 2, 3))

words = rng.integers(1, 4, size=(SAMPLES, 3)) * (np.arange(3) < rng.integers(1, 4, size=(SAMPLES, 1)))
case("ctc", mlp(4, None, (7, 5)), "ctc", normal(7, 5), words)
tagger = keras.Sequential([keras.Input((3,)), layers.Embedding(4, 4, mask_zero=True), layers.Dense(3, "softmax")])
case("padding", tagger, "sparse_categorical_crossentropy", words, words % 3)

inputs = keras.Input((5,))
hidden = layers.Dense(4, "tanh")(inputs)
heads = {"size": layers.Dense(2)(hidden), "kind": layers.Dense(3, "softmax")(hidden), "idle": layers.Dense(1)(hidden)}
by_key = {"size": losses.Huber(0.5), "kind": "categorical_crossentropy", "idle": "mse"}
targets = {"size": reals, "kind": one_hot, "idle": bits}
case("outputs_in_a_dict", keras.Model(inputs, heads), by_key, x, targets, loss_weights={"size": 0.3, "kind": 2.0, "idle": 0.0})

for name, optimizer in {
    "nesterov": optimizers.SGD(0.1, 0.8, nesterov=True),
    "adam": optimizers.Adam(0.01),
    "adamw": optimizers.AdamW(0.01, 0.5),
    "amsgrad": optimizers.Adam(0.1, beta_2=0.5, amsgrad=True),
    "rmsprop": optimizers.RMSprop(1e-5),
    "rmsprop_centred": optimizers.RMSprop(0.01, 0.8, 0.5, centered=True, weight_decay=0.1),
    "nadam": optimizers.Nadam(0.01),
    "adamax": optimizers.Adamax(0.01),
    "adagrad": optimizers.Adagrad(0.05),
    "adadelta": optimizers.Adadelta(1.0),
    "lion": optimizers.Lion(0.01),
    "ftrl": optimizers.Ftrl(0.1, l1_regularization_strength=0.01, l2_regularization_strength=0.1, beta=0.1),
    "lamb": optimizers.Lamb(0.01),
    "adafactor": optimizers.Adafactor(0.01),
    "clipnorm": optimizers.SGD(0.1, clipnorm=0.2),
    "global_clipnorm": optimizers.SGD(0.1, global_clipnorm=0.2),
    "clipvalue": optimizers.SGD(0.1, clipvalue=0.05),
    "ema": optimizers.SGD(0.1, use_ema=True, ema_momentum=0.6, ema_overwrite_frequency=3),
    "accumulation": optimizers.Adam(0.01, gradient_accumulation_steps=2),
}.items():
    case(name, mlp(2), "mse", x, reals, optimizer, 4)

for schedule in (
    schedules.ExponentialDecay(0.1, 2, 0.5, staircase=True),
    schedules.InverseTimeDecay(0.1, 2, 0.5),
    schedules.PolynomialDecay(0.1, 4, 0.01, 2.0, cycle=True),
    schedules.PiecewiseConstantDecay([3, 5], [0.1, 0.02, 0.05]),
    schedules.CosineDecay(0.0, 3, 0.1, warmup_target=0.1, warmup_steps=4),
    schedules.CosineDecayRestarts(0.1, 4, m_mul=0.5),
):
    case(type(schedule).__name__, mlp(2), "mse", x, reals, optimizers.SGD(schedule), 4, earlier=3)

print(json.dumps(results))
