package layers

func init() {
	register(&ActivityRegularization{})
	for _, class := range []string{
		"RandomColorDegeneration", "RandomColorJitter", "RandomElasticTransform", "RandomErasing",
		"RandomGaussianBlur", "RandomGrayscale", "RandomHue", "RandomInvert", "RandomPerspective",
		"RandomPosterization", "RandomSaturation", "RandomSharpness", "RandAugment", "AugMix",
	} {
		Register(class, &omittedAugmentation{})
	}
}

// An omittedAugmentation is one of Keras's that changes nothing outside training,
// and that training here leaves out, with a note. [New] makes one for its class.
type omittedAugmentation struct {
	Base
	Settings map[string]any `keras:",rest"`
}

// Emit implements [Layer].
func (l *omittedAugmentation) Emit(b *Builder, x *Value) *Value {
	b.Notef("training leaves out this %s", Class(l))
	return x
}

// ActivityRegularization passes its input on. Training leaves out its penalty, with a note.
type ActivityRegularization struct {
	Base
	L1 float64  `keras:"l1"`
	L2 float64  `keras:"l2"`
	_  struct{} `keras:"activity_regularizer"`
}

// Emit implements [Layer].
func (l *ActivityRegularization) Emit(b *Builder, x *Value) *Value {
	return b.finish(x, nil, Regularizer{L1: l.L1, L2: l.L2})
}
