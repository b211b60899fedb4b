// Package dataflow presents a .tflite file as the operators that its outputs
// depend on, for the readers of integer and float models.
//
// Every shape in a file is fixed, so the operators that only compute shapes are
// left out.
package dataflow
