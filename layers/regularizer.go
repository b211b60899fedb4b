package layers

// A Regularizer adds L1 × Σ|w| + L2 × Σw² to the loss.
type Regularizer struct {
	L1, L2 float64

	unknown string // a class in a file that is none of these
}

// MarshalJSON implements [json.Marshaler].
func (r Regularizer) MarshalJSON() ([]byte, error) {
	if r.L1 == 0 && r.L2 == 0 {
		return []byte("null"), nil
	}
	return marshalObject("keras.regularizers", "L1L2", map[string]any{"l1": r.L1, "l2": r.L2})
}

// UnmarshalJSON implements [json.Unmarshaler].
func (r *Regularizer) UnmarshalJSON(text []byte) error {
	class, config, err := unmarshalObject(text)
	*r = Regularizer{}
	switch class {
	case "L1", "L2", "L1L2":
		r.L1, _ = config["l1"].(float64)
		r.L2, _ = config["l2"].(float64)
	case "l1":
		r.L1 = 0.01
	case "l2":
		r.L2 = 0.01
	default:
		r.unknown = class
	}
	return err
}

// finish applies a layer's activation to its result.
func (b *Builder) finish(y *Value, activation Nonlinearity, activity Regularizer) *Value {
	if activity != (Regularizer{}) {
		b.Notef("training leaves out the activity regularizer")
	}
	return b.activate(activation, y)
}
