"""Saves the models in the folder qkeras, as cases.py saves its own. They are kept, as the tests lack QKeras 0.9.

Usage: qkeras_cases.py 2 qkeras
"""

from record import case, keras, main

# isort: split
import qkeras as Q


def finish(x, outputs):
    model = keras.Model(x, outputs)
    model.saves_as, model.rounds_weights = ".h5", True
    model.undifferentiated = range(len(outputs))  # each quantizer has a surrogate of its own
    return model


@case
def weights():
    x = keras.Input((4, 4, 3))
    kernels = [Q.binary(), Q.binary(alpha=1), Q.binary(use_01=True, alpha="auto"), "stochastic_binary"]
    kernels += [Q.ternary(), Q.ternary(alpha="auto"), Q.ternary(alpha=0.5, threshold=0.2), Q.quantized_po2(4, 1)]
    kernels += [Q.quantized_bits(4), Q.quantized_bits(3, 1, alpha="auto"), Q.quantized_bits(5, alpha=1)]
    flat = keras.layers.Flatten()(x[:, :2, :2])
    outputs = [Q.QDense(3, kernel_quantizer=q, bias_quantizer="quantized_po2(4)")(flat) for q in kernels]
    bits = {"bias_quantizer": Q.quantized_bits(6, 2, alpha=1), "activation": "quantized_relu(6,4)"}
    outputs += [Q.QConv2DBatchnorm(2, 3, kernel_quantizer=Q.quantized_bits(6, 1, alpha=1), **bits)(x)]
    outputs += [Q.QDepthwiseConv2DBatchnorm(2, depthwise_quantizer=Q.quantized_bits(6, 1, alpha=1), **bits)(x)]
    return finish(x, [*outputs, Q.QBatchNormalization()(x)])


@case
def activations():
    x = keras.Input((8,), name="eighths")
    names = ["binary", "binary(alpha=2)", "binary(1)", "binary_tanh", "ternary(alpha=1)", "ternary(alpha=0.5, threshold=1)"]
    names += ["quantized_tanh(4)", "quantized_tanh(6, use_real_tanh=True)", "quantized_sigmoid(5)", "quantized_relu(3, 1)"]
    return finish(x, [Q.QActivation(name)(x) for name in names])


if __name__ == "__main__":
    main()
