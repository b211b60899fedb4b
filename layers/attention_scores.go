package layers

import (
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/shapes"
)

func init() { register(&Attention{}, &AdditiveAttention{}) }

// Attention is Luong's. It takes a query, a value and perhaps a key, each a
// sequence. A [Node] may also have the keywords "use_causal_mask" and
// "return_attention_scores".
type Attention struct {
	Base
	// Scale multiplies the scores by a learned number.
	Scale bool `keras:"use_scale"`
	// ScoreMode is "dot", the default, or "concat".
	ScoreMode string   `keras:"score_mode,default=dot"`
	Dropout   float64  `keras:"dropout"`
	_         struct{} `keras:"causal,only=false"`
}

// Emit implements [Layer].
func (l *Attention) Emit(b *Builder, _ *Value) *Value {
	times := func(x *Value, name string, present bool) *Value {
		if !present {
			return x
		}
		factor := b.Weight(Weight{Name: name, Initializer: ones})
		return b.along(x, nil, func(x *Value) *Value { return b.apply(graph.Norm{Gamma: factor}, x) })
	}
	return b.attend(l.Dropout, func(query, key *Value) (*Value, *Value) {
		switch l.ScoreMode {
		case "dot":
			return times(query, "scale", l.Scale), key
		case "concat":
			terms := b.activate("tanh", times(b.pairs(query, key), "scale", l.Scale))
			sums := b.rescale(b.reduce(terms, []int{2}, mean, false), query.Channels(), 0)
			return b.asProduct(times(sums, "concat_score_weight", true))
		}
		return b.Errorf(`want the score_mode "dot" or "concat", got %q`, l.ScoreMode), key
	})
}

// AdditiveAttention is Bahdanau's, and is called as [Attention] is.
type AdditiveAttention struct {
	Base
	// NoScale leaves out the learned weight of each channel in the scores.
	NoScale bool     `keras:"use_scale,not"`
	Dropout float64  `keras:"dropout"`
	_       struct{} `keras:"causal,only=false"`
}

// Emit implements [Layer].
func (l *AdditiveAttention) Emit(b *Builder, _ *Value) *Value {
	return b.attend(l.Dropout, func(query, key *Value) (*Value, *Value) {
		shape := []int{query.Channels()}
		scale := b.weightUnless(l.NoScale, Weight{Name: "scale", Shape: shape, Initializer: glorotUniform})
		if l.NoScale {
			scale = b.constant("scale", 1, shape)
		}
		terms := b.activate("tanh", b.pairs(query, key))
		if b.Failed() {
			return query, key
		}
		return b.asProduct(b.reshape(b.apply(graph.Dense{Units: 1, Kernel: scale}, terms), query.Shape[0], key.Shape[0]))
	})
}

// pairs returns the sum of each query and each key.
func (b *Builder) pairs(query, key *Value) *Value {
	queries, keys := b.reshape(query, query.Shape[0], 1, query.Channels()), b.reshape(key, align(key.Shape, 3)...)
	return b.apply(graph.Add{}, queries, keys)
}

// asProduct returns queries and keys whose products are the scores, so that these
// get the wide softmax, the masks and the dropout of the op for attention.
func (b *Builder) asProduct(scores *Value) (query, key *Value) {
	n := scores.Channels()
	if !b.reserveConstants(n * n) {
		return scores, scores
	}
	identity := make([]float32, n*n)
	for i := range n {
		identity[i*n+i] = 1
	}
	// A constant tensor is any other one times zero, with an offset.
	filler := b.move(shapes.Take{Indices: make([]int, n*n)}, b.reshape(scores, scores.Size()))
	return scores, b.reshape(b.rescale(filler, 0, identity), n, n)
}

// attend weighs the values by the softmax of the products of what score returns.
func (b *Builder) attend(dropout float64, score func(query, key *Value) (*Value, *Value)) *Value {
	in := b.Inputs()
	if len(in) < 2 || len(in) > 3 || len(in[0].Shape) != 2 || len(in[1].Shape) != 2 || len(in[len(in)-1].Shape) != 2 {
		return b.Errorf("want a query, a value and perhaps a key, each a sequence of vectors, got shapes %v",
			shapesOf(in))
	}
	queryMask, valueMask := b.masks[in[0]], b.masks[in[1]]
	query, key := score(in[0], in[len(in)-1])
	operands := []*Value{query, key, in[1]}
	op := graph.Attention{Heads: 1, Causal: b.Argument(-1, "use_causal_mask") == true}
	if valueMask != nil {
		operands, op.Blank = append(operands, b.reshape(valueMask, 1, 1, valueMask.Size())), !b.kerasBefore(3, 16)
	}
	if !b.inference {
		op.Rate = float32(dropout)
	}
	y := b.apply(op, operands...)
	if queryMask != nil && !b.Failed() {
		y = b.masked(b.zeroMasked(y, queryMask), queryMask)
	}
	op.Weights = b.Argument(-1, "return_attention_scores") == true
	if !op.Weights {
		return y
	}
	return b.Outputs(y, b.reshape(b.apply(op, operands...), in[0].Shape[0], in[1].Shape[0]))
}
