// Package integer holds frozen models and runs them.
//
// A [Model] is a list of layers over tensors of codes. Between its inputs and
// outputs it computes with integers only, and every multiplier is fixed: the
// [Engine] and each exported file perform the same arithmetic. Scales are kept
// to give the codes a meaning, and for formats that derive multipliers anew.
//
// Shapes leave out the batch axis, and channels come last.
package integer
