package layers

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/shapes"
)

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
