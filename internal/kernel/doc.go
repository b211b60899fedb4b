// Package kernel holds the loops over slices that everything else runs on.
//
// Each has a plain Go form, which is its definition, and vector forms generated
// by _asm for x86 and arm64. Integer results are the same on every path. There
// are two shapes of kernel: a sweep works element by element, and a tile
// multiplies matrices whose rows are found through tables of offsets, which is
// how one of them serves a convolution and both its gradients.
//
// Inference on int8 codes has a [Program] of its own: a list of calls, worked
// out once, to routines that go from codes to codes within their registers.
package kernel

//go:generate go -C _asm run . -out ../kernels_amd64.s -stubs ../kernels_amd64.go -pkg kernel
