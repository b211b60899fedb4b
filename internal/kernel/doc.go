// Package kernel holds the loops over slices that training runs on, and the few
// that inference needs outside the engine.
//
// Each has a plain Go form, which is its definition, and vector forms that _asm
// generates for x86 and arm64. A path is the forms for one instruction set.
// Integer results are the same on every path.
//
// There are two shapes of kernel. A sweep works element by element. A tile
// multiplies matrices whose rows are found through tables of offsets, so that
// one kernel serves a convolution and both its gradients.
//
// The destination is the first argument. Products may read [parallel.Slack]
// bytes past an operand, which [parallel.Make] and [parallel.Borrow] leave.
package kernel

//go:generate go -C _asm run . -pkg kernel
