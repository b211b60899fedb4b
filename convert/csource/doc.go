// Package csource exports an integer model as plain C.
//
// [Write] prints one source file and one header: C99 with no heap, no floating
// point and no library beyond stdint.h and string.h, which computes the same
// integers as the engine. Activations share one arena that the caller owns.
//
// The file has each weighted layer in several forms, among which the compiler's macros
// choose. For a microcontroller, such as a [Processor], the kernel and the order of the
// weights suit the layer's shape and ranges. Elsewhere, and in a model that is Small,
// layers share general kernels and weights are packed at their true width.
//
// [Size] gives the memory that the C needs. For devices with a small fast memory,
// [Slices] says how the weights pass through it, and [MLIFallback] which layers
// the kernels of ARC processors take.
package csource
