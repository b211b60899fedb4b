"""Saves models that cover every layer class, with Keras's outputs and gradients.

Usage: cases.py VERSION FOLDER [CASE]..., where VERSION is that of Keras: 2 or 3.
A case has many outputs, so that a fault shows under the name of its layer.
"""

import importlib

import numpy as np
from record import KERAS2, case, keras, main, sample, tf

if KERAS2:
    import tensorflow_model_optimization as tfmot

L = keras.layers
FIRST = {"data_format": "channels_first"}


def fan(shape, *layers):
    """Applies each layer, or list of layers, to one input."""
    x = keras.Input(shape)
    outputs = []
    for chain in layers:
        y = x
        for layer in chain if isinstance(chain, list) else [chain]:
            y = layer(y)
        outputs.append(y)
    return keras.Model(x, outputs)


@case
def images():
    return fan(
        (7, 6, 4),
        L.Conv2D(3, (3, 2), strides=(2, 1), padding="same", activation="relu"),
        L.Conv2D(6, 2, dilation_rate=2, groups=2, use_bias=False),
        L.Conv2D(2, 1, activation=L.LeakyReLU(0.1), kernel_constraint="non_neg"),
        L.DepthwiseConv2D(3, strides=2, padding="same", depth_multiplier=2),
        L.SeparableConv2D(5, 3, padding="same", depth_multiplier=2),
        [L.ZeroPadding2D(((0, 1), (2, 0))), L.Conv2D(2, 3, name="a/b" if KERAS2 else None)],
        L.MaxPooling2D(3, 2, "same"),
        L.AveragePooling2D(2),
        L.AveragePooling2D(3, 2, "same"),
        L.GlobalMaxPooling2D(keepdims=True),
        L.GlobalAveragePooling2D(),
        L.Cropping2D(((1, 0), (2, 1))),
        L.UpSampling2D((2, 3)),
        L.UpSampling2D((4, 3), interpolation="bilinear"),
        L.Resizing(5, 9),
        L.Resizing(4, 4, interpolation="nearest"),
        L.Resizing(8, 4, crop_to_aspect_ratio=True),
        L.Resizing(14, 3, interpolation="bicubic"),
        L.UpSampling2D(interpolation="lanczos3"),
        L.GroupNormalization(2),
        L.GroupNormalization(-1, scale=False, center=False),
        *([] if KERAS2 else [L.Resizing(3, 4, antialias=True), L.Resizing(4, 8, pad_to_aspect_ratio=True), L.RMSNormalization((2, 3))]),
        L.CenterCrop(4, 3),
        L.Permute((3, 1, 2)),
        L.Reshape((-1, 8)),
        L.Flatten(**FIRST),
        L.PReLU(shared_axes=[1, 2]),
        L.PReLU(shared_axes=[2]),
        L.TimeDistributed(L.Conv1D(2, 3)),
        L.TimeDistributed(keras.Sequential([L.Flatten(), L.Dense(2)])),
    )


@case
def videos():
    """Has five axes, which some of TFLite Micro's kernels lack."""
    x, gate = keras.Input((3, 4, 4, 2)), keras.Input((3, 1, 4, 1))
    each = L.TimeDistributed
    single = [each(L.Conv2D(2, 3)), each(L.MaxPooling2D()), L.BatchNormalization(), L.Dense(3, "tanh"), L.Permute((2, 4, 3, 1))]
    single += [L.Softmax(), L.LayerNormalization(), L.ReLU(1.5), L.ELU()]
    merging = [L.Add(), L.Subtract(), L.Multiply(), L.Maximum()]
    outputs = [layer(x) for layer in single] + [layer([x, gate]) for layer in merging] + [L.Concatenate(2)([x, x]), x[:, :, ::-2]]
    return keras.Model([x, gate], [*outputs, (tf if KERAS2 else keras.ops).pad(x, [[0, 0], [1, 0], [0, 1], [0, 0], [1, 1]])])


@case
def transposed():
    return fan(
        (4, 3, 2),
        L.Conv2DTranspose(3, 5, 2, "same", activation="relu"),
        L.Conv2DTranspose(3, (4, 3), (2, 3), activation="tanh"),
        L.Conv2DTranspose(3, 3, 2, "same", output_padding=1),
        L.Conv2DTranspose(3, 5, 2, "same", output_padding=(0, 1)),
        L.Conv2DTranspose(3, 3, 2, output_padding=(1, 0)),
        L.Conv2DTranspose(3, (1, 2), 3),
        [L.Conv2DTranspose(2, 3, 2, "same"), L.BatchNormalization()],
        [L.Conv2DTranspose(2, (4, 5), (2, 3), "same"), L.BatchNormalization()],
        [L.Conv2DTranspose(2, (3, 2), (2, 1), output_padding=(1, 0)), L.BatchNormalization()],
        [L.Reshape((6, 4)), L.Conv1DTranspose(3, 4, 3, "same")],
    )


@case
def dilated_transposed():
    model = fan((4, 3, 2), L.Conv2DTranspose(3, 3, dilation_rate=2, padding="same"))
    model.needs_xla = True
    return model


@case
def channels_first():
    if KERAS2:
        return None  # TensorFlow has no such kernels for a CPU
    model = fan(
        (3, 6, 5),
        [L.Conv2D(4, 3, activation="softmax", **FIRST), L.BatchNormalization(axis=1)],
        L.DepthwiseConv2D(2, **FIRST),
        L.Conv2DTranspose(2, 3, 2, **FIRST),
        L.MaxPooling2D(**FIRST),
        L.GlobalAveragePooling2D(keepdims=True, **FIRST),
        L.ZeroPadding2D((1, 2), **FIRST),
        L.UpSampling2D(**FIRST),
        [L.Reshape((3, 30)), L.Conv1D(2, 3, **FIRST)],
    )
    model.needs_xla = True
    return model


@case
def sequences():
    return fan(
        (6, 6),
        L.Conv1D(4, 3, dilation_rate=2, padding="causal"),
        L.Conv1D(4, 2, dilation_rate=3, padding="same"),
        L.DepthwiseConv1D(3, strides=2),
        L.SeparableConv1D(3, 2, padding="same"),
        L.MaxPooling1D(3, 2, "same"),
        L.AveragePooling1D(2),
        L.GlobalMaxPooling1D(),
        [L.GlobalAveragePooling1D(), L.RepeatVector(3)],
        L.ZeroPadding1D((2, 0)),
        L.Cropping1D((0, 2)),
        L.UpSampling1D(3),
        [L.Dense(6), L.BatchNormalization(axis=1)],
        L.BatchNormalization(center=False, scale=False, momentum=0.0),
        L.Normalization(),
        L.Normalization(axis=None, mean=1.0, variance=4.0),
        L.Normalization(axis=(1, 2), invert=True),
        L.Rescaling(0.5, -1),
        L.Rescaling([1.0, 2, 3, 4, 5, 6]),
        L.EinsumDense("abc,cde->abde", (None, 2, 3), bias_axes="de"),
        L.EinsumDense("abc,bcd->ad", 3, activation="relu"),
        L.EinsumDense("abc,bd->adc", (3, 6), bias_axes="d"),
        L.EinsumDense("abc,dc->abd", (6, 3), bias_axes="bd"),
        L.EinsumDense("abc,dcb->adb", (3, 6), bias_axes="bd"),
        L.EinsumDense("...x,xy->...y", 5, bias_axes="y"),
        L.ActivityRegularization(l1=0.1),
        L.TimeDistributed(L.Dense(2)),
        L.Softmax(axis=1),
        L.Identity(),
    )


@case
def activations():
    names = """elu exponential gelu hard_sigmoid linear log_softmax mish relu selu
        sigmoid softmax softplus softsign swish tanh"""
    if not KERAS2:
        names += """ celu glu hard_shrink hard_silu hard_tanh leaky_relu log_sigmoid relu6
            soft_shrink sparse_plus sparse_sigmoid squareplus tanh_shrink"""
    return fan(
        (40,),
        *[L.Activation(name, name=name + "_case") for name in names.split()],
        L.ReLU(),
        [L.Rescaling(4), L.ReLU(6)],
        L.ReLU(2, 0.1, 0.5),
        L.LeakyReLU(0.0),
        L.ELU(0.5),
        L.PReLU(),
        L.Dense(3, activation="hard_sigmoid"),
        L.Dense(3, activation=L.PReLU()),
        L.Dense(3, activation=tf.nn.softmax),
        *([L.ThresholdedReLU(0.5)] if KERAS2 else []),
    )


def colours():
    plain = "RandomColorJitter RandomElasticTransform RandomErasing RandomGaussianBlur RandomGrayscale RandomPerspective RandAugment AugMix"
    with_factor = "RandomColorDegeneration RandomHue RandomInvert RandomPosterization RandomSaturation RandomSharpness"
    return [getattr(L, name)() for name in plain.split()] + [getattr(L, name)(1) for name in with_factor.split()]


@case
def noise():
    model = fan(
        (5, 5, 3),
        L.Dropout(0.5, noise_shape=(None, 1, 1, 3)),
        L.SpatialDropout2D(0.5),
        [L.Reshape((25, 3)), L.SpatialDropout1D(0.5)],
        L.GaussianNoise(1.0),
        L.GaussianDropout(0.5),
        L.AlphaDropout(0.5),
        L.RandomFlip(),
        L.RandomRotation(0.1),
        L.RandomTranslation(0.1, (-0.1, 0.2)),
        L.RandomZoom(0.2),
        L.RandomContrast(0.2),
        L.RandomBrightness(0.2),
        L.RandomCrop(3, 4) if KERAS2 else [L.RandomCrop(3, 4), L.GlobalAveragePooling2D()],
        *([[L.RandomHeight(0.2), L.RandomWidth(0.2)]] if KERAS2 else [L.RandomShear(0.1), L.Pipeline([L.RandomFlip(), L.Rescaling(2)]), colours()]),
    )
    if not KERAS2:
        model.saves_as = ".keras"  # it fails to copy their configs for an .h5 file
    return model


@case
def merges():
    a, b, c = keras.Input((3, 4)), keras.Input((1, 4)), keras.Input((4,))
    merging = (L.Add, L.Multiply, L.Average, L.Maximum, L.Minimum)
    outputs = [merge()([a, b, c]) for merge in merging]
    outputs += [L.Average()([a, b]), L.Subtract()([b, a]), L.Concatenate(1)([a, b, a])]
    return keras.Model([a, b, c], outputs)


@case
def nested():
    shared = L.Dense(4)
    x = keras.Input((4,))
    y = L.Dense(4)(L.BatchNormalization()(L.Dense(4, trainable=False)(x)))
    inner = keras.Model(x, [y, L.Dense(2)(y)])
    stack = keras.Sequential([L.Dense(4), L.BatchNormalization(), L.Dense(4)])
    stack.trainable = False
    a, b = keras.Input((4,), batch_size=3), keras.Input((4,), batch_size=3)
    first, second = inner(shared(a))
    third, _ = inner(stack(stack(shared(b)), **({"training": False} if KERAS2 else {})))
    model = keras.Model([a, b], [L.Add()([first, third]), second])
    model.compile("sgd", ["mse", keras.losses.BinaryCrossentropy(from_logits=True)])
    return model


@case
def operations():
    x = keras.Input((4, 6))
    y = L.Dense(6)(x)
    row, column = np.arange(1, 7, dtype="float32"), np.arange(4, dtype="float32")[:, None]
    outputs = [x + y, x - y, x * y, x + 3.0, 2.0 - x, x - row, x * column, x / 6.0, x**2, -x]
    outputs += [x[:, -1], x[:, 1:3, ::-2], x[:, :, None, 2:] if KERAS2 else x[..., None, 2:]]
    if KERAS2:
        ops, nn = tf, tf.nn
        outputs += [tf.reduce_mean(x, axis=1), tf.reduce_sum(x, 2, keepdims=True)]
        outputs += [tf.reduce_max(x, axis=-1), tf.concat([x, y], 1), tf.clip_by_value(x, -1, 2)]
        outputs += tf.split(x, [1, 2, 3], axis=2)
    else:
        ops, nn = keras.ops, keras.ops
        outputs += [ops.mean(x, 1), ops.sum(x, 2, keepdims=True), ops.max(x, -1), ops.min(x, 1)]
        outputs += [ops.concatenate([x, y], 1), ops.clip(x, -1, 2), *ops.split(x, 2, axis=2)]
        outputs += [ops.hard_sigmoid(x), ops.hard_silu(x), ops.divide(1.0, ops.sigmoid(x) + 0.5), ops.exp(x / 4.0), abs(x)]
        outputs += [ops.cast(ops.cast(x, "float64"), "float32")]
    outputs += [ops.maximum(x, y), ops.minimum(x, 0.5), ops.sqrt(ops.abs(x) + 0.1), ops.square(x)]
    outputs += [y / (ops.sigmoid(x) + 0.5), ops.tanh(x), ops.sigmoid(x), nn.relu(x), nn.relu6(x * 4.0)]
    outputs += [nn.silu(x), nn.gelu(x), nn.softplus(x), nn.leaky_relu(x, 0.1), nn.softmax(x, 1)]
    outputs += [ops.reshape(x, (-1, 2, 12)), ops.transpose(x, (0, 2, 1)), ops.stack([x, y], -1)]
    outputs += [ops.squeeze(ops.expand_dims(x, 2), 2), ops.pad(x, [[0, 0], [1, 2], [0, 1]])]
    outputs += [ops.pad(x, [[0, 0], [2, 1], [0, 3]], mode="reflect")]
    return keras.Model(x, outputs)


@case
def more_operations():
    x, image = keras.Input((4, 6), batch_size=12), keras.Input((3, 2, 8), batch_size=12)
    y, matrix = L.Dense(6)(x), np.linspace(-1, 1, 12, dtype="float32").reshape(6, 2)
    ops, math, nn = (tf, tf.math, tf.nn) if KERAS2 else [keras.ops] * 3
    outputs = [math.log(x * x + 1.0), math.log1p(x * x), math.rsqrt(ops.sigmoid(x) + 1.0), ops.sin(x), ops.cos(x), nn.elu(x), nn.selu(x)]
    outputs += [nn.log_softmax(x, 1), ops.tile(x, [1, 2, 1]), ops.repeat(x, 2, axis=1), *ops.unstack(y, axis=1)[:2]]
    outputs += [ops.reshape(x, (12, -1)), ops.matmul(x, matrix), nn.depth_to_space(image, 2), ops.image.resize(image, (4, 5))]
    if KERAS2:
        outputs += [tf.matmul(x, y, transpose_b=True), tf.reverse(x, [1]), tf.identity(x), tf.reshape(x, [tf.shape(x)[0], -1, 12])]
        outputs += [math.reduce_std(x, 1), math.reduce_variance(x, 2), math.l2_normalize(x, 1)]
    else:
        outputs += [x @ ops.swapaxes(y, 1, 2), ops.flip(x, 1), ops.std(x, 1), ops.var(x, 2), ops.normalize(x, 1)]
        outputs += [ops.log2(x * x + 1.0), ops.log10(x * x + 1.0)]
    return keras.Model([x, image], outputs)


@case
def old_operations():
    """Has operators as TensorFlow recorded them before version 2.4."""
    if not KERAS2:
        return None
    from tf_keras.src.engine.base_layer import TensorFlowOpLayer

    def record(function, *inputs):
        graph = tf.function(function, autograph=False).get_concrete_function(*[tf.TensorSpec(t.shape) for t in inputs]).graph
        op = graph.outputs[0].op.inputs[0].op
        constants = {i: tf.get_static_value(t) for i, t in enumerate(op.inputs) if t.op.type == "Const"}
        return TensorFlowOpLayer(op.node_def.SerializeToString(), f"{op.type}{len(outputs)}", constants)(list(inputs))

    x, outputs = keras.Input((4, 6)), []
    y = L.Dense(6)(x)
    unary = [lambda a: a + 3.0, lambda a: 1.0 - a, lambda a: a / 127.5, tf.nn.relu6, lambda a: tf.nn.bias_add(a, [1.0, 2, 3, 4, 5, 6])]
    unary += [lambda a: tf.reduce_mean(a, 1, keepdims=True), lambda a: tf.reshape(a, (-1, 24)), lambda a: tf.transpose(a, (0, 2, 1))]
    for function in [*unary, lambda a: a[..., ::-1], lambda a: a[:, 1, None, 2:5], tf.nn.leaky_relu]:
        outputs.append(record(function, x))
    for function in (tf.multiply, lambda a, b: tf.concat([a, b], 1), lambda a, b: tf.stack([a, b], 2)):
        outputs.append(record(function, x, y))
    model = keras.Model(x, outputs)
    model.saves_as = ".h5"
    return model


@case
def scalars():
    ops, total = (tf, tf.reduce_sum) if KERAS2 else (keras.ops, keras.ops.sum)
    user, age = keras.Input((), dtype="int32", name="words"), keras.Input(())
    y = L.Embedding(300, 4)(user)
    length = total(y * y, axis=1)
    return keras.Model([user, age], [y, length, L.Dense(2)(ops.stack([age * 2.0, length, y[:, 0]], 1)), L.Flatten()(age), age[:, None]])


@case
def transfer():
    base = keras.Sequential([L.Conv2D(4, 3, strides=2, use_bias=False), L.BatchNormalization(), L.ReLU()])
    base.trainable = False
    x = keras.Input((8, 8, 3), name="pixels")
    y = keras.applications.resnet50.preprocess_input(keras.Sequential([L.RandomFlip("horizontal")])(x))
    model = keras.Model(x, L.Dense(3)(L.Dropout(0.2)(L.GlobalAveragePooling2D()(base(y / 64.0, training=False)))))
    model.saves_as = ".h5" if KERAS2 else ".keras"  # Keras 2 cannot put an ellipsis in a .keras file
    return model


@case
def recurrent():
    every = {"return_sequences": True}
    return fan(
        (5, 3),
        L.SimpleRNN(4, dropout=0.2, recurrent_dropout=0.2, **every),
        L.SimpleRNN(2, activation="relu", use_bias=False, go_backwards=True),
        L.LSTM(4, go_backwards=True, **every),
        L.LSTM(3, activation="relu", recurrent_activation="hard_sigmoid"),
        L.GRU(4, **every),
        L.GRU(3, reset_after=False, activation="softsign"),
        L.RNN(L.LSTMCell(2), **every),
        L.Bidirectional(L.RNN(L.GRUCell(2))),
        L.Bidirectional(L.LSTM(2, **every)),
        L.Bidirectional(L.GRU(2), merge_mode="ave"),
        L.Bidirectional(L.SimpleRNN(2), "mul", backward_layer=L.GRU(2, go_backwards=True)),
    )


@case
def states():
    x, y = keras.Input((5, 3)), keras.Input((4, 2))
    outputs = [*L.LSTM(3, return_state=True)(x)]
    outputs += L.LSTM(3, return_sequences=True, return_state=True)(y, initial_state=outputs[1:])
    outputs += [L.GRU(3)(y, initial_state=L.Dense(3)(outputs[0]))]
    both = L.Bidirectional(L.GRU(3, return_state=True), merge_mode=None)
    return keras.Model([x, y], [*outputs, *both(x, initial_state=outputs[1:3])])


@case
def attention():
    x, y, image = keras.Input((5, 4)), keras.Input((3, 6)), keras.Input((3, 2, 4))
    attend = L.MultiHeadAttention
    outputs = [attend(2, 3, dropout=0.1)(x, x), attend(2, 2)(x, x, use_causal_mask=True)]
    outputs += [attend(3, 2, 4, use_bias=False, output_shape=(2, 3))(x, y, key=x[:, :3])]
    outputs += attend(2, 3)(x, y, return_attention_scores=True)
    outputs += [attend(2, 2)(image, image), attend(2, 2, attention_axes=2)(image, image)]
    z = L.Dense(4)(y)
    outputs += [L.Attention(use_scale=True)([x, y, z]), L.Attention(True, "concat")([x, x], use_causal_mask=True)]
    outputs += [*L.AdditiveAttention()([x, z], return_attention_scores=True), L.AdditiveAttention(use_scale=False)([x, z])]
    outputs += [L.LayerNormalization()(x), L.LayerNormalization((1, 3), center=False)(image)]
    outputs += [L.UnitNormalization()(x), L.Dot(2)([x, x]), L.Dot((2, 3))([x, image])]
    outputs += [L.Dot(1, normalize=True)([x[:, 0], x[:, 1]])]
    return keras.Model([x, y, image], outputs)


@case
def masks():
    words, x = keras.Input((6,), dtype="int32", name="words"), keras.Input((6, 3), name="padded")
    a, b = L.Embedding(300, 3, mask_zero=True)(words), L.Masking()(x)
    every = {"return_sequences": True}
    outputs = [L.Embedding(300, 2)(words), L.Masking(-1.0)(x - 1.0)]
    outputs += [L.GRU(2)(L.LSTM(3, **every)(L.Dropout(0.1)(a))), L.SimpleRNN(2, go_backwards=True)(b)]
    outputs += [L.Bidirectional(L.GRU(2, **every))(b), L.Bidirectional(L.LSTM(2))(a)]
    start = L.Dense(2)(x[:, 0])
    outputs += [L.GRU(2)(a, initial_state=start), L.Bidirectional(L.GRU(2))(b, initial_state=[start, start])]
    c, d, e = (L.Dense(3)(y) for y in (a, a, b))  # attention takes the masks off its inputs
    attended = L.LayerNormalization()(L.Add()([c, L.MultiHeadAttention(2, 2)(c, c)]))
    outputs += [L.GlobalAveragePooling1D()(y) for y in (attended, b)]
    outputs.insert(0, L.MultiHeadAttention(2, 2, dropout=0.1)(d, e))
    merged = [L.Add()([a, b]), L.Add()([a, x]), L.Multiply()([a, a]), L.Conv1D(2, 1)(a)]
    merged += [L.Concatenate()([a, b]), L.Concatenate()([a, x]), L.Concatenate(1)([a, b])]
    merged += [L.TimeDistributed(L.Dense(2))(a), keras.Sequential([L.Dense(2), L.ReLU()])(b)]
    merged += [L.Attention()([a, b]), L.AdditiveAttention()([x, a])]
    model = keras.Model([words, x], outputs + [L.GRU(2)(y) for y in merged])
    # Where a query sees no key, Keras 2 gives the scores a gradient although they change nothing.
    model.undifferentiated = [0] if KERAS2 else []
    return model


@case
def masked_stack():
    every = {"return_sequences": True}
    embed = keras.Sequential([L.Embedding(300, 3, mask_zero=True), L.GRU(3, **every)])
    read = keras.Sequential([L.TimeDistributed(L.Dense(3)), L.LSTM(2)])
    return keras.Sequential([keras.Input((6,), name="words"), embed, L.Bidirectional(L.LSTM(2, **every)), L.LSTM(2, **every), read])


@case
def recorded_masks():
    if KERAS2:
        return None
    x, ops = keras.Input((6, 3), name="padded"), keras.ops
    mask = ops.any(ops.not_equal(x, 0), axis=-1)
    mask = ops.logical_and(ops.logical_or(mask, ops.zeros_like(mask)), ops.ones_like(mask))
    seen = ops.expand_dims(mask, 1)
    return keras.Model(x, [L.LSTM(2)(x, mask=mask), L.MultiHeadAttention(1, 2)(x, x, attention_mask=seen)])


@case
def mixed_precision():
    policy = {"dtype": "mixed_float16"}
    model = keras.Sequential([keras.Input((4,), name="eighths"), L.ReLU(**policy), L.Dense(2, dtype="float32")])
    model.undifferentiated = [0]  # Keras rounds its gradient to float16
    return model


@case
def tfmot_trained():
    if not KERAS2:
        return None
    x = keras.Input((6, 6, 2))
    y = L.ReLU()(L.BatchNormalization()(L.Conv2D(2, 3, padding="same")(x)))
    y = L.Add()([y, L.DepthwiseConv2D(3, padding="same", activation="relu")(y)])
    y = L.Activation("relu")(L.BatchNormalization()(L.Conv2D(2, 1, use_bias=False)(L.MaxPooling2D()(y))))
    y = L.Dense(3, activation="softmax")(L.Activation("tanh")(L.Dense(4)(L.Flatten()(y))))
    model = tfmot.quantization.keras.quantize_model(keras.Model(x, y))
    model(sample(x), training=True)
    model.as_it_is = model.rounds_weights = True
    return model


@case
def tfmot_in_part():
    if not KERAS2:
        return None
    q = tfmot.quantization.keras
    mark = q.quantize_annotate_layer
    chain = [keras.Input((3, 3, 2)), L.Conv2D(2, 1), mark(L.Conv2DTranspose(2, 2, activation="relu")), L.Flatten(), L.Dense(4), mark(L.Dense(2))]
    scheme = q.experimental.default_n_bit.DefaultNBitQuantizeScheme(num_bits_weight=5, num_bits_activation=8)
    model = q.quantize_apply(keras.Sequential(chain), scheme)
    model(sample(model.input), training=True)
    model.as_it_is = model.rounds_weights = True
    return model


@case
def tfmot_annotated():
    if not KERAS2:
        return None
    return tfmot.quantization.keras.quantize_annotate_model(keras.Sequential([keras.Input((3,)), L.Dense(4), L.ReLU(), L.Dense(2)]))


@case
def volumes():
    return fan(
        (4, 5, 6, 2),
        [L.Conv3D(3, 3, padding="same"), L.BatchNormalization(), L.ReLU()],
        L.Conv3D(2, (2, 3, 2), strides=(2, 2, 3), padding="same"),
        L.Conv3D(2, (3, 1, 2), strides=(2, 1, 1)),
        L.Conv3DTranspose(2, (2, 3, 4), (2, 1, 2), "same"),
        L.Conv3DTranspose(3, (1, 3, 2), 2),
        L.MaxPooling3D((2, 3, 3), 2, "same"),
        L.AveragePooling3D(2),
        L.AveragePooling3D(3, (1, 2, 2), "same"),
        L.GlobalMaxPooling3D(keepdims=True),
        L.GlobalAveragePooling3D(),
        L.ZeroPadding3D(((1, 0), (0, 2), (1, 1))),
        L.Cropping3D((1, 0, 2)),
        L.UpSampling3D((2, 1, 3)),
    )


@case
def dilated_volumes():
    if KERAS2:
        return None  # TensorFlow has no such kernels for a CPU
    dilated, first = L.Conv3D(4, 2, dilation_rate=(1, 2, 3), groups=2), L.Conv3D(2, 2, strides=2, groups=2, **FIRST)
    model = fan((4, 5, 6, 4), dilated, first, L.SpatialDropout3D(0.5))
    model.needs_xla = True
    return model


@case
def application_layers():
    applications = importlib.import_module(keras.__name__ + ".src.applications")
    x = keras.Input((3, 3, 4))
    y = applications.convnext.LayerScale(0.5, 4)(L.Dense(4)(x))
    y = applications.convnext.StochasticDepth(0.5)(y)
    return keras.Model(x, applications.inception_resnet_v2.CustomScaleLayer(0.2)([x, y]))


@case
def constants():
    x, heads = keras.Input((4, 6)), keras.Input((2, 3, 4))
    ops, math = (tf, tf.math) if KERAS2 else [keras.ops] * 2
    row, table = np.linspace(-2, 2, 6, dtype="float32"), np.linspace(-3, 3, 24, dtype="float32").reshape(4, 6)
    outputs = [ops.minimum(x, row), ops.maximum(x, table[:, :1]), x[:, :1] + table, x[:, :, :1] * row, 1.2**x]
    outputs += [ops.matmul(heads, ops.transpose(heads, (0, 1, 3, 2))), ops.matmul(heads, table.reshape(2, 4, 3))]
    outputs += [math.erf(x), math.reciprocal(ops.sigmoid(x) + 1.0)]
    outputs += [ops.pad(x, [[0, 0], [1, 0], [2, 1]], constant_values=1.5)]
    image = ops.reshape(x, (-1, 2, 4, 3))
    if KERAS2:
        outputs += [tf.nn.space_to_depth(image, 2), tf.gather(x, [3, 0, 0], axis=2), tf.reduce_logsumexp(x, 1)]
        outputs += [tf.reduce_prod(tf.sigmoid(x) + 0.5, 2)]
    else:
        outputs += [ops.space_to_depth(image, 2), ops.take(x, np.int32([3, 0, -1]), 2), ops.take(x, 1, 1)]
        outputs += [ops.logsumexp(x, 1), ops.prod(ops.sigmoid(x) + 0.5, 2), ops.matmul(table.T, x)]
        outputs += [ops.hypot(x[:, :2], x[:, 2:])]
    return keras.Model([x, heads], outputs)


@case
def attention_operation():
    if KERAS2:
        return None
    x = keras.Input((5, 2, 4))
    y = L.Dense(4)(x)
    outputs = [keras.ops.dot_product_attention(x, y, x), keras.ops.dot_product_attention(y, x, y, scale=0.3, is_causal=True)]
    return keras.Model(x, [*outputs, keras.ops.divide_no_nan(x, keras.ops.sigmoid(y) + 0.5)])


@case
def categories():
    one, several = keras.Input((1,), dtype="int64", name="codes"), keras.Input((4,), dtype="int64", name="codes_list")
    x, tokens = keras.Input((3,), name="eighths"), [7, 2, 5, 140]
    adapted = L.IntegerLookup(output_mode="one_hot")
    adapted.adapt(np.array([4, 1, 1, 3]))
    indices = L.IntegerLookup(vocabulary=tokens, mask_token=0, num_oov_indices=2)(several)
    bins = L.Discretization([-1.0, 0.25, 2.0])(x)
    outputs = [adapted(one), indices, L.Embedding(8, 3)(indices), L.CategoryEncoding(7, "count")(indices)]
    padded = L.IntegerLookup(8, vocabulary=tokens, mask_token=3, output_mode="multi_hot", pad_to_max_tokens=True)
    outputs += [padded(several)]
    outputs += [L.CategoryEncoding(10, "one_hot")(one if KERAS2 else several), bins, L.CategoryEncoding(4)(bins)]
    outputs += [L.GRU(2)(L.Embedding(7, 3, mask_zero=True)(indices))]
    outputs += [L.Discretization([0.0, 1.0], output_mode="count")(x)]
    model = keras.Model([one, several, x], outputs)
    model.has_steps = True  # and so no gradient by its inputs
    model.saves_as = ".keras"  # an .h5 file has no place for what a lookup adapted to
    return model


if __name__ == "__main__":
    main()
