// Package losses has Keras's losses, and the means to write one's own.
//
// A [Loss] measures a [Batch] and gives its gradient. [New] makes any that Keras 3
// has built in, from a saved model's settings or from text that [Parse] reads.
// [Func] and [Gorgonia] make one from a function.
//
// A row is the values on the last axis of an output: the classes of a sample, or of
// one pixel of a mask. A sample's loss is the mean of its rows' losses.
package losses
