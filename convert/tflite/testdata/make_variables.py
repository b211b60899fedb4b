"""Write the two .tflite files with variables in this folder, with TensorFlow's converter."""

import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)


class Stream(tf.Module):
    """A buffer that does not start at zero, and a hidden state that is read again once it is assigned."""

    def __init__(self) -> None:
        self.buffer = tf.Variable(np.full((1, 3, 1, 4), 0.5, np.float32), name="buffer")
        self.hidden = tf.Variable(np.zeros((1, 6), np.float32), name="hidden")
        self.kernel = tf.constant(rng.normal(size=(4, 1, 4, 6)) / 4, tf.float32)
        self.recurrent = tf.constant(rng.normal(size=(6, 6)) / 3, tf.float32)

    @tf.function(input_signature=[tf.TensorSpec([1, 1, 1, 4])])
    def step(self, x: tf.Tensor) -> tf.Tensor:
        joined = tf.concat([self.buffer, x], 1)
        self.buffer.assign(joined[:, 1:])
        y = tf.reshape(tf.nn.conv2d(joined, self.kernel, 1, "VALID"), [1, 6])
        self.hidden.assign(tf.tanh(y + tf.matmul(self.hidden, self.recurrent)))
        return self.hidden * 2.0


for name, quantized in (("real", False), ("quantized", True)):
    with tempfile.TemporaryDirectory() as folder:
        model = Stream()
        tf.saved_model.save(model, folder, signatures=model.step)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter._experimental_variable_quantization = quantized
        converter.representative_dataset = lambda: ([rng.normal(size=(1, 1, 1, 4)).astype("f")] for _ in range(50))
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
        (Path(__file__).parent / f"variables_{name}.tflite").write_bytes(converter.convert())
