// Package importer turns the operators of a foreign float graph into Keras layers.
//
// A reader decodes its format's nodes, and calls one method of a [Builder] for
// each. The methods take shapes and axes as the file has them, with the batch
// first, and check all that they are given. Those that say so also fold
// constants; the others need an operand that is computed from the inputs.
//
// # The batch
//
// A model computes each sample alone, so the first axis of a tensor must stay that
// of the batch. Only in a file whose batch is fixed at 1 can no node mix samples.
// Such a file may do with that axis as it likes.
//
// # Layout
//
// Keras's layers want channels last. A [Value] remembers whether the first axis of
// its samples is stored last, so a file with channels first is transposed only
// where it enters and leaves a run of convolutions.
//
// A tensor that only rearranges another is kept as a view of it, so that any chain
// of reshapes and transposes takes at most one.
//
// # Spelled-out layers
//
// Each node gets its layers at once, and its Value may note how it was computed. A
// later node that ends a known spelling, such as that of a layer norm, starts again
// from the spelling's operand. The layers in between are then unused, and the model
// has only those that its outputs need.
//
// # Errors
//
// A Builder keeps its first error, and its methods return usable values even
// then. A reader checks [Builder.Err] after each node.
package importer
