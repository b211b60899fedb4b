// Package floatmodel reads a float .onnx file, as exporters write it, into a
// model of Keras layers that can be trained and quantized. Inputs and outputs
// keep ONNX's layout, channels first; between them channels are last.
package floatmodel
