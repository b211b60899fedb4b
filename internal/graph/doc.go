// Package graph describes what a model computes, and where it rounds. It runs
// no model: package cpu does that.
//
// Layers emit a [Graph] over a closed set of ops. [NewPlan] groups its nodes
// into blocks (an op, a normalization, a clamp), and [Plan.Quantize] gives the
// blocks their quantizers by the [Role] of each op. A [Fold] folds a block's
// normalization into its weights and rounds them, for training and freezing alike.
//
// Shapes leave out the batch axis, axes count from the first after it, and
// channels come last.
package graph
