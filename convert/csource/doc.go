// Package csource exports an integer model as plain C.
//
// [Write] prints one source file and one header: C99 with no heap, no floating
// point and no library beyond stdint.h and string.h, which computes the same
// integers as the engine. Weights are packed at their true width, and activations
// share one arena that the caller owns. A [Processor] has kernels of its own in
// the same file, as Arm cores with the DSP extension do for convolutions.
//
// [Size] gives the memory that the C needs. For devices with a small fast memory,
// [Slices] says how the weights pass through it, and [MLIFallback] which layers
// the kernels of ARC processors take.
package csource
