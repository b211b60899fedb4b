package layers

func init() { register(&LayerScale{}, &StochasticDepth{}) }

// LayerScale multiplies each of ProjectionDim channels by a learned factor, which
// starts as InitValues. It is ConvNeXt's in keras.applications.
type LayerScale struct {
	Base
	InitValues    float64 `keras:"init_values"`
	ProjectionDim int     `keras:"projection_dim"`
}

// Emit implements [Layer].
func (l *LayerScale) Emit(b *Builder, x *Value) *Value {
	start := Initializer{Class: "Constant", Config: map[string]any{"value": l.InitValues}}
	return b.Rescale(x, b.Weight(Weight{Name: "gamma", Shape: []int{l.ProjectionDim}, Initializer: start}), nil)
}

// StochasticDepth zeroes a share DropPathRate of a batch's images in training. It
// is ConvNeXt's in keras.applications.
type StochasticDepth struct {
	Base
	DropPathRate float64 `keras:"drop_path_rate"`
}

// Emit implements [Layer].
func (l *StochasticDepth) Emit(b *Builder, x *Value) *Value {
	if len(x.Shape) != 3 {
		return b.Errorf("want an image, got shape %v", x.Shape)
	}
	return b.dropout(x, l.DropPathRate, []int{1, 1, 1})
}
