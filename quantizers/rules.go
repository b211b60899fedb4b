package quantizers

import "math"

// Rules are the constraints of a target beyond its formats and multipliers.
// The zero value has none.
type Rules struct {
	// FullRange makes weights symmetric, and some weight of each channel take an
	// end code, so that the channel's step can be told from its largest weight.
	FullRange bool
	// BiasBits, if not 0, makes each bias a number of that width, shifted left.
	BiasBits int
	// SignedBytes gives each 8-bit tensor that a layer computes a sign, even after a ReLU.
	SignedBytes bool
	// InputsToEven rounds a model's inputs as [NewFixedPoint] does, halves to even.
	InputsToEven bool
	// WideTensors lets single tensors have 16 bits among others that have 8.
	WideTensors bool
	// CameraInputs gives an input a range that pixels have, if it fills over half of
	// one, since the device hands its camera's bytes to the model as they are.
	CameraInputs bool
	// ByteConstants stores the constant kernels of means and norms as 8 bits, since
	// packed weights need a newer runtime.
	ByteConstants bool
}

// RulesOf returns the rules of the named target, or none if it is unknown.
func RulesOf(target string) Rules {
	if t, err := NewTarget(Config{Target: target}); err == nil {
		return t.Rules()
	}
	return Rules{}
}

// MaxBias returns the magnitude up to which a bias leaves its accumulator room.
func (r Rules) MaxBias() float64 {
	if r.BiasBits != 0 {
		return 0x1p23 // QuantizeML accumulates in float32
	}
	return 0x1p29
}

// Bias rounds a bias, in units of an accumulator of inputs in the given format.
func (r Rules) Bias(units float64, in Format) int64 {
	shift := r.BiasShift(units, in)
	return int64(math.Round(math.Ldexp(units, -shift))) << shift
}

// BiasShift returns how far such a bias is shifted left.
func (r Rules) BiasShift(units float64, in Format) int {
	if r.BiasBits == 0 {
		return 0
	}
	// Before its shift a bias has no more fractional bits than value bits.
	_, exponent := math.Frexp(units)
	return max(max(fracBits(in.Scale), exponent)-(r.BiasBits-1), 0)
}

// Input returns the code of an input of a model.
func (r Rules) Input(f Format, x float32) int32 {
	if r.InputsToEven {
		return f.Saturate(FixedPoint{ValueBits: 32}.round(float64(x / f.Scale)))
	}
	return f.Quantize(x)
}
