package quantizers

import (
	"cmp"
	"fmt"
	"math"
	"strings"
)

// A Target is the arithmetic of one kind of device. Training and freezing ask
// it for every format and multiplier, so both compute what the device will.
type Target interface {
	// Name returns the name that selects the target in a [Config].
	Name() string
	// MaxActivationBits returns the widest activation that it supports.
	MaxActivationBits() int
	// Rules returns its other constraints.
	Rules() Rules

	// Format returns its nearest format to one with the given step and 2^bits
	// levels, of which below lie under zero.
	Format(step float32, below int32, bits int) Format
	// Channel returns its nearest rescaling for an output channel whose
	// weights have the given step and codes up to largest in magnitude.
	Channel(in, out Format, step float64, largest int32) Channel
	// Sum returns how it adds a and b, and the scale near out's at which it can.
	Sum(a, b, out Format) (Sum, float32, error)
	// Product is to multiplying what Sum is to adding.
	Product(a, b, out Format) (Rescale, float32, error)
}

// Difference is to subtracting b from a what [Target.Sum] is to adding them.
func Difference(t Target, a, b, out Format) (Sum, float32, error) {
	return t.Sum(a, Format{Scale: b.Scale, Zero: -b.Zero, Min: -b.Max, Max: -b.Min}, out)
}

// A Specializer is a [Target] whose channels depend on the layer that they are in.
type Specializer interface {
	// Specialize returns the target to ask for the channels of such a layer.
	Specialize(LayerProfile) Target
}

// A LayerProfile describes a weighted or rescaling layer to a [Specializer].
type LayerProfile struct {
	// Mean says that it is an average pool, and no more.
	Mean bool
	// Bias and Reach bound, in output steps, each channel's bias and its sum
	// without that. Channels that always saturate are left out.
	Bias, Reach float64
}

// Targets returns every target with its default settings, the default first.
func Targets() []Target {
	return []Target{portable{}, fixedPoint{DefaultBufferBits}, micro{}, k210{shift: K210Shift}, ethosU{}}
}

// NewTarget returns the target that the configuration names.
func NewTarget(c Config) (Target, error) {
	var names []string
	for _, t := range Targets() {
		names = append(names, t.Name())
		if !strings.EqualFold(t.Name(), cmp.Or(c.Target, "portable")) {
			continue
		}
		if _, ok := t.(fixedPoint); ok && c.BufferBits != 0 {
			return fixedPoint{c.BufferBits}, nil
		}
		return t, nil
	}
	return nil, fmt.Errorf("unknown target %q: want one of %s", c.Target, strings.Join(names, ", "))
}

// affineFormat puts narrow codes at the top of an int8, where a fused ReLU
// and the byte's own limit clamp them at no cost. Wide ones fill an int16.
func affineFormat(step float32, below int32, bits int) Format {
	if bits > 8 {
		return Format{Scale: step, Min: math.MinInt16, Max: math.MaxInt16}
	}
	lowest := int32(128 - 1<<bits)
	return Format{Scale: step, Zero: lowest + below, Min: lowest, Max: 127}
}
