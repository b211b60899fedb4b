// Package onnx exports a frozen model as an ONNX file that computes the same
// integers in ONNX Runtime.
//
// The file uses standard operators of opset 13, has a free batch dimension, and
// keeps Keras's layout. Between layers each code is a uint8, 128 above the
// model's int8. ONNX's quantized operators rescale in float32, so a layer uses
// one only after a check that it cannot change any code; otherwise the layer is
// spelled out in integer arithmetic.
package onnx
