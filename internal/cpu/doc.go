// Package cpu runs a [graph.Plan] as a gorgonia graph, to predict and to train.
//
// [Compile] makes a [Program] with one fused node for each block of the plan.
// Gorgonia differentiates that graph, and its tape machine runs it. The nodes'
// arithmetic is ours, on the loops of package kernel.
//
// A stage is the state of one block in a program. Its operator computes the block's
// op, and leaves the raw result z in a lazyTensor, whose readers apply the norm, the
// clamp and the rounding. A stage cuts a batch into chunks that fit the cache, and
// deals them to workers. In training, consecutive blocks without weights form a
// chain, which is one node.
//
// A program's tensors and gradients share one arena, by the steps at which each is in
// use. In quantized training the large ones are short: they are kept in 16 bits.
//
// In names, x is an op's input, y its result, and dx and dy their gradients. Shapes
// leave out the batch axis, and channels come last.
package cpu
