// Package dataflow presents a .tflite file as the operators that its outputs
// depend on, for the readers of integer and float models.
//
// A file stores every tensor's shape, so the operators that only compute shapes are
// left out, unless a float model needs them for a shape that is a placeholder.
package dataflow
