// Package layers holds Keras's layers, and the models made of them.
//
// A layer is a struct of Keras's settings. A field that is left out has Keras's
// default. [Sequential] and [Functional] join layers into a [Model]:
//
//	model, err := layers.Sequential(
//		layers.Input(64),
//		&layers.Dense{Units: 32, Activation: "relu"},
//		&layers.Dense{Units: 10},
//	)
//
// A shape leaves out the batch axis. An Axis setting counts as in Keras: 1 is
// the first axis after the batch and −1 the last.
//
// # Quantizing
//
// [Quantize] returns a copy of a model with quantizers, which package train
// calibrates and trains. The copy's layers are wrappers that show their
// quantizers: [Quantized], [QuantizedAdd] and [QuantizedConcatenate].
//
// # Layers of your own
//
// A [Layer] embeds [Base] and has one method, Emit, which describes its result to
// a [Builder]. It knows no gradient, target or file format. [Register] lets Keras
// files name it. It may own tensors: see [Builder.Weight], [Builder.Constant] and
// [Builder.Tensor]. [Apply] puts any layer or model into a gorgonia graph.
//
// # Reading and writing model files
//
// A reader makes layers with [New] and [Configure], joins them as a [Network] of
// [Node] values, and calls [Build]. A writer goes the other way, with [Walk],
// [Class], [Config] and [Variables]. Most programs need none of these, and use
// package keras.
package layers
