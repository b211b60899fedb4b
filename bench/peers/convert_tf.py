"""Calibrate a Keras model on 512 samples and convert it to int8 with TensorFlow.

Usage: convert_tf.py MODEL.h5 DATA.npz OUT.tflite
"""

import os
import sys
from pathlib import Path

import numpy as np

os.environ["TF_USE_LEGACY_KERAS"] = "1"
import tensorflow as tf
import tf_keras as keras

samples = np.load(sys.argv[2])["x_train"][:512].astype("float32")
converter = tf.lite.TFLiteConverter.from_keras_model(keras.models.load_model(sys.argv[1], compile=False))
converter.optimizations = [tf.lite.Optimize.DEFAULT]
converter.representative_dataset = lambda: ([x[None]] for x in samples)
converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
converter.inference_input_type = converter.inference_output_type = tf.int8
Path(sys.argv[3]).write_bytes(converter.convert())
