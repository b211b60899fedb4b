// Package floatmodel reads a float32 .tflite file as a model of Keras layers,
// which can be run, trained and quantized like any other.
package floatmodel
