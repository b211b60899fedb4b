// Package layers holds Keras's layers, and the models made of them.
//
// A layer is a struct of Keras's settings, whose zero values are Keras's
// defaults, and one method that emits ops. It knows no gradient, target or file
// format. [Sequential] and [Functional] join layers into a [Model], and
// [Quantize] gives a copy of a model its quantizers.
//
// A shape leaves out the batch axis. An Axis setting counts as in Keras: 1 is
// the first axis after the batch and −1 the last.
package layers
