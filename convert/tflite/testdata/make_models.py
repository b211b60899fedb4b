"""Write the .tflite files in this folder with TensorFlow's converter. Needs tf-keras 2.

Each model has many outputs, so that no operator's fault is rounded away by the next.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras as keras
from tf_keras import layers as L


def activations(wide=False):
    x = keras.Input((8, 8, 4))
    outputs = [tf.sigmoid(x), tf.tanh(x), L.ReLU()(x), L.LeakyReLU(0.17)(x), L.Softmax()(x), x - tf.tanh(x), x * x]
    outputs += [tf.maximum(x, tf.tanh(x)), x * np.arange(4.0) + 0.3]
    if not wide:
        slopes = keras.initializers.RandomUniform(-0.5, 0.5)
        outputs += [x * tf.nn.relu6(x + 3) * (1 / 6), L.ReLU(6.0)(tf.reverse(3 * x, [1]) + 1), tf.nn.relu6(x)]
        outputs += [L.PReLU(slopes, shared_axes=[1, 2])(L.MaxPooling2D()(x)), tf.sin(-L.ELU()(L.Conv2D(2, 1)(x)))]
    return keras.Model(x, outputs)


def weighted(batch=1):
    x = keras.Input((9, 8, 4), batch)
    bias = {"bias_initializer": "random_normal"}
    outputs = [
        L.Conv2D(5, (3, 2), (2, 1), "same", activation=tf.nn.relu6, **bias)(x),
        L.Conv2D(6, 3, groups=2, use_bias=False)(x),
        L.DepthwiseConv2D(3, 2, "same", depth_multiplier=2, **bias)(x),
        L.Conv2DTranspose(3, (3, 4), 2, "same", **bias)(x),
        L.Conv2DTranspose(3, (2, 3), (3, 2), activation="relu", **bias)(x),
        L.Dense(3, **bias)(x),
        L.Dense(1, **bias)(L.Flatten()(x)),
        L.Conv1D(3, 3, padding="causal")(L.Reshape((18, 16))(x)),
        L.GlobalAveragePooling2D()(x),
        tf.reduce_mean(x, [1, 3], keepdims=True),
        tf.reduce_sum(x, 2),
        L.AveragePooling2D(3, 2, "same")(x),
        L.MaxPooling2D(2)(x),
    ]
    return keras.Model(x, outputs)


def layouts():
    x, other = keras.Input((6, 4, 4)), keras.Input((6, 4, 2))
    margins = [[0, 0], [1, 2], [2, 0], [0, 0]]
    outputs = [
        L.Concatenate()([x, L.Conv2D(2, 1)(other)]),
        *tf.split(x, 2, 3),
        *tf.split(x, [1, 5], 1),
        tf.stack(tf.unstack(x, axis=2)[::-1], 1),
        L.ZeroPadding2D(((1, 0), (2, 1)))(x),
        tf.pad(x, margins, constant_values=0.7),
        tf.pad(x, margins, "REFLECT"),
        tf.pad(x, margins, "SYMMETRIC"),
        x[:, -2:0:-2, 1, 1:],
        tf.slice(x, [0, 1, 1, 0], [-1, 2, -1, 3]),
        tf.reverse(x, [2]),
        tf.gather(x, [3, 0, 3], axis=2),
        L.Permute((3, 1, 2))(x),
        tf.transpose(tf.tanh(tf.transpose(x, [1, 0, 2, 3])), [1, 2, 0, 3]),
        tf.nn.space_to_depth(x, 2),
        tf.nn.depth_to_space(x, 2),
        L.UpSampling2D((2, 3))(x),
        tf.image.resize(x, (7, 3), "nearest"),
        L.UpSampling2D((2, 4), interpolation="bilinear")(x),
        L.GlobalMaxPooling2D()(x),
    ]
    outputs.append(L.Conv2DTranspose(2, 2, 2)(L.Reshape((4, 6, 4))(x)))  # with shapes computed from an open batch
    return keras.Model([x, other], outputs)


def recurrent():
    x = keras.Input((16, 5), batch_size=1)
    high = keras.initializers.RandomUniform(-1, 6)  # so that some cells reach their clip
    sequence = L.LSTM(6, return_sequences=True, bias_initializer=high, unit_forget_bias=False)(x)
    return keras.Model(x, [sequence, L.LSTM(4)(sequence)])


def classifier():
    x = keras.Input((8, 8, 16), name="image")
    y = L.Conv2D(8, 3, 2, "same", activation="relu", bias_initializer="random_normal")(x)
    y = L.Dense(4, activation="softmax", name="scores")(L.Flatten()(y + L.SeparableConv2D(8, 3, padding="same")(y)))
    return keras.Model(x, y)


def unsupported():
    x = keras.Input((4,))
    return keras.Model(x, [tf.floor(x), tf.floor(x + 1), tf.argmax(x, 1), tf.math.l2_normalize(x, 1)])


def write(name, build, edges=tf.int8, calibrate=True, per_tensor=False):
    keras.backend.clear_session()
    keras.utils.set_random_seed(1)
    model = build()
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter._experimental_disable_per_channel = per_tensor
    if edges is not None:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if edges == tf.float16:
        converter.target_spec.supported_types = [edges]
    elif edges is not None and calibrate:
        converter.representative_dataset = lambda: (
            {x.name: np.random.uniform(-3, 4, (1, *x.shape[1:])).astype("f4") for x in model.inputs} for _ in range(20)
        )
        converter.inference_input_type = converter.inference_output_type = edges
    if edges == tf.int16:
        converter.target_spec.supported_ops = [tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8]
    (Path(__file__).parent / f"{name}.tflite").write_bytes(converter.convert())


if __name__ == "__main__":
    for builder in activations, weighted, layouts, recurrent, classifier:
        write(f"{builder.__name__}_int8", builder)
    write("open_batch", lambda: weighted(None))
    write("per_tensor_int8", weighted, per_tensor=True)
    write("activations_int16", lambda: activations(wide=True), tf.int16)
    write("weighted_int16", weighted, tf.int16)
    write("uint8_edges", classifier, tf.uint8)
    write("float_edges", classifier, tf.float32)
    write("hybrid", classifier, calibrate=False)
    write("unsupported", unsupported, tf.float32)
    for builder in activations, weighted, layouts, recurrent, classifier:
        write(f"{builder.__name__}_float32", builder, None)
    write("classifier_float16", classifier, tf.float16)
