// Package engine compiles layers on int8 and int16 codes to a [Pipeline], and runs it.
//
// A pipeline is a list of dispatches. Each makes one image, by calls of microkernels
// with every offset and constant worked out beforehand. A microkernel goes from codes
// to codes within its registers. Each has a plain Go form, which defines it, and
// vector forms that the generator in ../kernel/_asm writes for x86 and arm64.
// All give the same integers. The instruction set is that of [kernel.Path].
//
// The code uses these words:
//
//   - A word is 32 bits of a product's operand: four bytes or two int16. A lane
//     of a vector holds one word, or one sum.
//   - A tile is the rows × vectors of sums that a product keeps in registers.
//   - A panel is a few vectors of a product's columns, with their packed weights.
//   - The depth of a product lists the offsets of the words that a row sums over.
//   - The epilogue is what a microkernel does with its sums: requantize, saturate, store.
//   - An image's [Frame] is its border and the order of its columns. Its lift is
//     what is added to each code in memory, as a rule to make it unsigned.
//   - Wide codes are int16. They have no lift, and their zero point is 0.
//   - A part is one thread's share of a dispatch. A granularity is one of several
//     ways to cut the dispatches into parts, from the finest to one that uses one thread.
package engine

//go:generate go -C ../kernel/_asm run . -pkg engine
