package layers

import "github.com/go-qat/qat/internal/graph"

func init() { register(&Embedding{}) }

// Embedding replaces each whole number from 0 to below InputDim by a learned
// vector. In a quantized model the input is an int32.
type Embedding struct {
	Base
	InputDim  int `keras:"input_dim"`
	OutputDim int `keras:"output_dim"`
	// MaskZero marks the index 0 as padding.
	MaskZero              bool        `keras:"mask_zero"`
	EmbeddingsInitializer Initializer `keras:"embeddings_initializer,default=RandomUniform"`
	EmbeddingsRegularizer Regularizer `keras:"embeddings_regularizer"`
	ActivityRegularizer   Regularizer `keras:"activity_regularizer"`
	EmbeddingsConstraint  Constraint  `keras:"embeddings_constraint"`
	_                     struct{}    `keras:"input_length"`
	_                     struct{}    `keras:"sparse,only=false"`
}

// Emit implements [Layer].
func (l *Embedding) Emit(b *Builder, x *Value) *Value {
	table := b.Weight(learned("embeddings", []int{l.InputDim, l.OutputDim},
		l.EmbeddingsInitializer, l.EmbeddingsRegularizer, l.EmbeddingsConstraint))
	var y *Value
	compared, padding := x, graph.Differs{}
	if c, ok := b.categories[x]; ok {
		flags := b.oneHot(c, l.InputDim)
		y = b.apply(graph.Dense{Units: l.OutputDim, Kernel: table}, flags)
		compared, padding.Value = b.reshape(b.slice(flags, len(x.Shape), 0, 1, 1), x.Shape...), 1
	} else {
		y = b.apply(graph.Gather{Table: table, Width: l.OutputDim}, x)
	}
	y = b.finish(y, nil, l.ActivityRegularizer)
	if b.scalars[x] {
		return b.reshape(y, l.OutputDim)
	}
	if l.MaskZero {
		return b.masked(y, b.apply(padding, compared))
	}
	return y
}
