// Package graph is the narrow middle between layers and arithmetic.
//
// Layers emit a [Graph] over a closed set of ops. [NewPlan] groups its nodes
// into blocks (an op, a normalization, a clamp), and [Plan.Quantize] gives the
// blocks their quantizers by the [Role] of each op. A [Program] lowers the
// blocks to gorgonia nodes, to predict and to train; freezing folds the same
// blocks into integer layers.
//
// Shapes leave out the batch axis, axes count from the first after it, and
// channels come last.
package graph
