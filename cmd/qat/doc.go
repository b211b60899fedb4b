// Qat trains Keras models with quantization in the loop, and exports integer
// models that a device computes exactly. Run "qat help" for its commands;
// docs/commands.md describes them in full.
package main
