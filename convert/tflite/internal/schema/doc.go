// Package schema reads and writes the FlatBuffers tables of a .tflite file.
//
// It declares the part of TFLite's schema.fbs that package tflite uses. Unlike
// generated bindings, its decoder checks every offset and length, so a corrupt
// file gives an error.
package schema
