// Package cpu runs a [graph.Plan] as a gorgonia graph, to predict and to train.
//
// [Compile] makes a [Program] with one fused node for each block of the plan.
// Shapes leave out the batch axis, and channels come last.
package cpu
