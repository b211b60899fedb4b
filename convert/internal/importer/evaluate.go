package importer

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// Exporters leave some work on constants undone, such as resizing a position embedding. Such a node
// is read as if its operand were a tensor, and its layers are then run once.

// An evaluation is what a node of constants has been given in their place.
type evaluation struct {
	inputs []*layers.InputLayer
	values []tensor.Tensor
	whole  bool
	batch  int // of the file
}

// macsPerElement is how many multiply-adds count as one weight against a file's limit.
const macsPerElement = 256

// StandIn returns a tensor that holds a constant, for a node that has no computed operand.
// The node's results must go through [Builder.Evaluate].
func (b *Builder) StandIn(c *Constant) Value {
	if len(c.Values) == 0 || slices.ContainsFunc(c.Values, IsBatch) {
		b.Fail("its constant is empty, is not a number or depends on the size of the batch")
	}
	if b.err != nil {
		return Placeholder()
	}
	if b.pending == nil {
		b.pending = &evaluation{whole: c.Whole, batch: b.Batch}
		b.Batch = 1
	}
	x := Value{shape: c.Shape, unbatched: true}
	if len(c.Shape) > 0 && c.Shape[0] == 1 {
		x = Value{shape: c.Shape[1:]}
	}
	input := layers.Input(kerasShape(x.shape)...)
	input.Name, x.tensor = b.unique("constant"), input
	held := tensor.New(tensor.WithShape(append([]int{1}, input.Shape...)...), tensor.WithBacking(c.Values))
	b.pending.inputs, b.pending.values = append(b.pending.inputs, input), append(b.pending.values, held)
	return x
}

// Evaluate returns a node's result, as a constant if it was computed from stand-ins.
func (b *Builder) Evaluate(y Value) Value {
	if b.pending == nil || !y.Computed() || b.err != nil {
		return y
	}
	network := &layers.Network{Inputs: b.pending.inputs, Outputs: []layers.Tensor{b.first(y).tensor}}
	m, err := layers.Build(network, layers.BuildOptions{Loading: b.spent + 1, Weights: b.weights})
	if !b.OK(err) {
		return y
	}
	for _, block := range plans.Float(m).Blocks {
		b.Spend(block.Out.Size() + block.MACs()/macsPerElement)
	}
	if b.err != nil {
		return y
	}
	outputs, err := m.Predict(b.pending.values...)
	if !b.OK(err) {
		return y
	}
	c := &Constant{Shape: b.Shape(y), Values: outputs[0].(*tensor.Dense).Float32s(), Whole: b.pending.whole}
	if len(c.Values) != shapes.Size(c.Shape) || slices.ContainsFunc(c.Values, IsBatch) {
		b.failNotNumber()
	}
	return Value{Constant: c}
}

// productOfConstants is [Builder.Product] for two constants. Other operands of the node may be computed.
func (b *Builder) productOfConstants(p, q *Constant) Value {
	defer b.End()
	return b.Evaluate(b.Result(b.Product(b.StandIn(p), Value{Constant: q})))
}

// End finishes a node, and forgets its stand-ins.
func (b *Builder) End() {
	if b.pending != nil {
		b.Batch, b.pending = b.pending.batch, nil
	}
}

// Lifted returns a model's outputs as tensors. One that is constant, as a detector's anchors are,
// is the same for each sample.
func (b *Builder) Lifted(outputs []Value) []Value {
	at := slices.IndexFunc(outputs, Value.Computed)
	if at < 0 && len(outputs) > 0 {
		b.Fail("want an output that depends on the model's inputs")
	}
	lifted := slices.Clone(outputs)
	for i, y := range outputs {
		switch {
		case y.Computed():
		case b.err != nil || len(y.Constant.Values) == 0 || slices.ContainsFunc(y.Constant.Values, IsBatch):
			b.Fail("output %d is empty, is not a number or depends on the size of the batch", i)
			lifted[i] = Placeholder()
		default:
			lifted[i] = b.lift(y.Constant, len(y.Constant.Shape), outputs[at])
		}
	}
	return lifted
}
