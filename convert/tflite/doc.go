// Package tflite writes frozen models as .tflite files, and reads quantized
// .tflite files into models that compute what TFLite Micro does.
//
// A .tflite file holds scales and no multipliers: each runtime derives its own.
// [Write] therefore repeats TFLite Micro's derivation, and refuses a layer for
// which that gives other integers than the engine's. It also avoids the forms that
// the kernels on real boards get wrong, which rules.go lists, and [Read] puts the
// layers together again. docs/tflite.md lists the operators in both directions.
package tflite
