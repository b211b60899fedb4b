// Package integer holds frozen models and runs them.
//
// A [Model] is a list of layers over tensors of codes. Between its inputs and
// outputs it computes with integers only, and every multiplier is fixed: the
// [Engine] and each exported file perform the same arithmetic. Scales are kept
// to give the codes a meaning, and for formats that derive multipliers anew.
//
// Shapes leave out the batch axis, and channels come last.
//
// A model may keep [State] from one sample to the next. [Model.Streaming] makes
// such a model of one that takes whole windows.
//
// A [Session] works on plain slices. The methods on batches ([Engine.Predict],
// [Engine.Run], [Model.Quantize] and [Tensor.Real]) take gorgonia's tensors,
// which link several large libraries. A program that needs only a Session can
// leave them out with the build tag notensor.
package integer
