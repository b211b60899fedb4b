// Package wire reads and writes the protocol buffers of onnx.proto in place.
// Unlike generated bindings it copies no weights, and keeps fields in the order
// in which they are added.
package wire
