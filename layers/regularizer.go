package layers

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/shapes"
)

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

// A Constraint is Keras's MaxNorm, MinMaxNorm, UnitNorm or NonNeg, by its class
// and config. The zero value is none.
type Constraint struct {
	Class  string
	Config map[string]any
}

func (c Constraint) supported() bool {
	return slices.Contains([]string{"", "MaxNorm", "MinMaxNorm", "UnitNorm", "NonNeg"}, c.Class)
}

// MarshalJSON implements [json.Marshaler].
func (c Constraint) MarshalJSON() ([]byte, error) {
	if !c.supported() {
		c.Class = ""
	}
	if c.Config == nil {
		c.Config = map[string]any{}
	}
	return marshalObject("keras.constraints", c.Class, c.Config)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (c *Constraint) UnmarshalJSON(text []byte) (err error) {
	c.Class, c.Config, err = unmarshalObject(text)
	return err
}

// Constrain applies the layers' constraints to their weights, as is due after
// each step of an optimizer.
func (m *Model) Constrain() {
	for v := range m.built.used {
		if v.Constraint.Class != "" && v.Constraint.supported() && v.Trainable() {
			_ = v.SetValues(v.Constraint.apply(v.Values(), v.Shape)) // the length is its own
		}
	}
}

func (c Constraint) apply(w []float32, shape []int) []float32 {
	if c.Class == "NonNeg" {
		for i := range w {
			w[i] = max(w[i], 0)
		}
		return w
	}
	number := func(key string, byDefault float64) float64 {
		switch n := c.Config[key].(type) {
		case float64:
			return n
		case int:
			return float64(n)
		}
		return byDefault
	}
	lo, hi, rate := 1.0, 1.0, number("rate", 1)
	switch c.Class {
	case "MaxNorm":
		lo, hi = 0, number("max_value", 2)
	case "MinMaxNorm":
		lo, hi = number("min_value", 0), number("max_value", 1)
	}
	axes, ok := integers(c.Config["axis"])
	if !ok {
		axes = []int{0}
	}
	reduced := slices.Clone(shape)
	for axis := range reduced {
		if slices.Contains(axes, axis) || slices.Contains(axes, axis-len(shape)) {
			reduced[axis] = 1
		}
	}
	spread := shapes.Stretch(reduced, shape)
	group := func(i int) int { return int(spread.From[i/spread.Run]) + i%spread.Run }
	squares := make([]float64, shapes.Size(reduced))
	for i, x := range w {
		squares[group(i)] += float64(x) * float64(x)
	}
	for i := range w {
		norm := math.Sqrt(squares[group(i)])
		w[i] *= float32((rate*min(max(norm, lo), hi) + (1-rate)*norm) / (1e-7 + norm))
	}
	return w
}

// integers reads a whole number, or a list of them.
func integers(value any) (all []int, ok bool) {
	switch value := value.(type) {
	case int:
		return []int{value}, true
	case []int:
		return value, true
	case float64:
		return []int{int(value)}, value == float64(int32(value))
	case []any:
		for _, item := range value {
			one, ok := integers(item)
			if !ok || len(one) != 1 {
				return nil, false
			}
			all = append(all, one[0])
		}
		return all, true
	}
	return nil, false
}
