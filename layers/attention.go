package layers

import (
	"cmp"
	"math"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/shapes"
)

func init() { register(&Dot{}, &MultiHeadAttention{}) }

// Dot sums the products of two inputs along one axis, or along one of each. With
// Normalize it gives their cosines.
type Dot struct {
	Base
	Axes      Axes `keras:"axes"`
	Normalize bool `keras:"normalize"`
}

// Emit implements [Layer].
func (l *Dot) Emit(b *Builder, _ *Value) *Value {
	if len(b.Inputs()) != 2 || len(l.Axes) < 1 || len(l.Axes) > 2 {
		return b.Errorf("want 2 inputs and 1 or 2 axes, got %d and %v", len(b.inputs), l.Axes)
	}
	var shape []int
	var matrices []*Value
	for i, x := range b.inputs {
		x, _ = b.moveLast(x, []int{b.axis(x, l.Axes[i%len(l.Axes)])})
		shape = append(shape, x.Shape[:len(x.Shape)-1]...)
		x = b.reshape(x, x.Size()/x.Channels(), x.Channels())
		if l.Normalize {
			x = b.unitLength(x)
		}
		matrices = append(matrices, x)
	}
	return b.reshape(b.apply(graph.MatMul{}, matrices...), align(shape, max(len(shape), 1))...)
}

// MultiHeadAttention takes a query, a value and perhaps a key. A [Node] may also
// have the keywords "use_causal_mask", "attention_mask" and "return_attention_scores".
type MultiHeadAttention struct {
	Base
	NumHeads int `keras:"num_heads"`
	KeyDim   int `keras:"key_dim"`
	// ValueDim is KeyDim by default.
	ValueDim int     `keras:"value_dim,omitzero"`
	Dropout  float64 `keras:"dropout"`
	NoBias   bool    `keras:"use_bias,not"`
	// OutputShape replaces the query's last axis. By default that stays.
	OutputShape []int `keras:"output_shape,omitzero"`
	// AttentionAxes are by default all but the last.
	AttentionAxes       []int       `keras:"attention_axes,omitzero"`
	KernelInitializer   Initializer `keras:"kernel_initializer,default=GlorotUniform"`
	BiasInitializer     Initializer `keras:"bias_initializer,default=Zeros"`
	KernelRegularizer   Regularizer `keras:"kernel_regularizer"`
	BiasRegularizer     Regularizer `keras:"bias_regularizer"`
	ActivityRegularizer Regularizer `keras:"activity_regularizer"`
	KernelConstraint    Constraint  `keras:"kernel_constraint"`
	BiasConstraint      Constraint  `keras:"bias_constraint"`
	_                   struct{}    `keras:"use_gate,only=false"`
	_                   struct{}    `keras:"flash_attention"`
	_                   struct{}    `keras:"query_shape"`
	_                   struct{}    `keras:"key_shape"`
	_                   struct{}    `keras:"value_shape"`
}

// Positional implements [Positional].
func (*MultiHeadAttention) Positional() {}

// Emit implements [Layer].
func (l *MultiHeadAttention) Emit(b *Builder, _ *Value) *Value {
	query, value := b.tensor(0, "query"), b.tensor(1, "value")
	key := cmp.Or(b.tensor(2, "key"), value)
	if query == nil || value == nil || len(query.Shape) < 2 ||
		len(key.Shape) != len(query.Shape) || len(value.Shape) != len(query.Shape) {
		return b.Errorf("want a query and a value that are sequences of one rank, got shapes %v", shapesOf(b.inputs))
	}
	last := len(query.Shape) - 1
	axes := count(last)
	if l.AttentionAxes != nil {
		axes = b.axes(query, l.AttentionAxes)
	}
	if len(axes) == 0 || slices.Contains(axes, last) {
		return b.Errorf("want attention_axes before the last axis of shape %v, got %v", query.Shape, l.AttentionAxes)
	}
	keyShape, valueShape := []int{l.NumHeads, l.KeyDim}, []int{l.NumHeads, cmp.Or(l.ValueDim, l.KeyDim)}
	q := b.rescale(l.project(b, "query", query, nil, keyShape), 1/math.Sqrt(float64(l.KeyDim)), 0)
	in := []*Value{q, l.project(b, "key", key, nil, keyShape), l.project(b, "value", value, nil, valueShape)}
	if b.Failed() {
		return query
	}

	// The axes that attend become one, and any others count as more heads.
	order := slices.Concat(axes, otherAxes(last+1, axes))
	var moved [3][]int
	for i, x := range in {
		x = b.transpose(x, order)
		moved[i] = x.Shape
		in[i] = b.reshape(x, shapes.Size(x.Shape[:len(axes)]), shapes.Size(x.Shape[len(axes):]))
	}
	scores := b.Argument(-1, "return_attention_scores") == true
	op := graph.Attention{
		Heads: l.NumHeads * shapes.Size(moved[0][len(axes):last]), Causal: b.Argument(-1, "use_causal_mask") == true,
	}
	queryMask := cmp.Or(b.tensor(-1, "query_mask"), b.masks[query])
	valueMask := cmp.Or(b.tensor(-1, "value_mask"), b.masks[value])
	keyMask := cmp.Or(b.tensor(-1, "key_mask"), b.masks[key])
	b.masking.attended = [3]*Value{queryMask, valueMask, keyMask}
	in = append(in, l.mask(b, queryMask, valueMask, keyMask)...)
	if len(in) > 3 && (l.Dropout > 0 || scores) {
		// With dropout or scores, a query whose keys are all masked gets equal weights
		// before Keras 3.13, and zeros from then on.
		b.masking.equalWeights = b.kerasBefore(3, 13)
		op.Blank = !b.masking.equalWeights
		if scores && !op.Blank {
			b.Notef("written back, it gives other results from Keras 3.13 on for a query that sees no key")
		}
	}
	for _, x := range []*Value{query, key, value} {
		if b.masks[x] != nil && !b.kerasBefore(3, 8) {
			delete(b.masks, x) // Keras takes the mask off the tensor, so later layers lose it too
		}
	}
	if (op.Causal || len(in) > 3) && last > 1 || scores && len(axes) < last {
		return b.Errorf("masks and scores are not supported with attention_axes %v of shape %v",
			l.AttentionAxes, query.Shape)
	}
	if !b.inference {
		op.Rate = float32(l.Dropout)
	}
	y := b.reshape(b.apply(op, in...), append(moved[0][:last:last], shapes.Size(valueShape))...)
	outputShape := l.OutputShape
	if outputShape == nil {
		outputShape = []int{query.Channels()}
	}
	y = l.project(b, "output", b.transpose(y, inverse(order)), valueShape, outputShape)
	y = b.masked(b.reshape(y, slices.Concat(query.Shape[:last], outputShape)...), queryMask)
	if !scores {
		return y
	}
	op.Weights = true
	scoreShape := slices.Concat([]int{l.NumHeads}, query.Shape[:last], key.Shape[:last])
	return b.Outputs(y, b.reshape(b.apply(op, in...), scoreShape...))
}

// tensor returns an argument that is a tensor or absent.
func (b *Builder) tensor(position int, keyword string) *Value {
	argument := b.Argument(position, keyword)
	x, ok := argument.(*Value)
	if !ok && argument != nil {
		b.Errorf("want a tensor as the argument %q, got %s", keyword, brief(argument))
	}
	return x
}

// project applies one of the layer's four kernels. Its shape in Keras is from followed
// by to, where a nil from stands for the last axis of x.
func (l *MultiHeadAttention) project(b *Builder, name string, x *Value, from, to []int) *Value {
	if from == nil {
		from = []int{x.Channels()}
	}
	shape := slices.Concat(from, to)
	kernel := learned(name+"_dense/kernel", shape, l.KernelInitializer, l.KernelRegularizer, l.KernelConstraint)
	bias := learned(name+"_dense/bias", to, l.BiasInitializer, l.BiasRegularizer, l.BiasConstraint)
	op := graph.Dense{Units: shapes.Size(to), Kernel: b.Weight(kernel), Bias: b.weightUnless(l.NoBias, bias)}
	return b.finish(b.apply(op, x), nil, l.ActivityRegularizer)
}

// mask combines all the call's masks into one of shape (heads, queries, keys), in
// which an axis may be 1. The result has that one value, or none if there is no mask.
func (*MultiHeadAttention) mask(b *Builder, queries *Value, keys ...*Value) []*Value {
	var masks []*Value
	for _, mask := range slices.Compact(keys) {
		if mask != nil {
			masks = append(masks, b.reshape(mask, 1, 1, mask.Size()))
		}
	}
	if queries != nil {
		masks = append(masks, b.reshape(queries, 1, queries.Size(), 1))
	}
	given := b.tensor(-1, "attention_mask")
	if given != nil {
		masks = append(masks, b.reshape(b.apply(graph.Differs{}, given), align(given.Shape, 3)...))
	}
	if masks == nil {
		return nil
	}
	return []*Value{b.merge(graph.Extremum{Minimum: true}, masks)}
}
