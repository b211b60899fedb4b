"""Write two more networks, as make_models.py does.

Usage: make_shapes.py DIR
"""

import os
import sys

from make_models import keras, resnet, write

keras.utils.set_random_seed(0)
write(resnet(30, (13, 27, 50), 1), os.path.join(sys.argv[1], "odd_channels"))
mobilenet = keras.applications.MobileNetV2((224, 224, 3), 0.5, weights=None, classes=10, classifier_activation=None)
write(mobilenet, os.path.join(sys.argv[1], "mobilenet_224"))
