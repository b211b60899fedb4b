package quantizers

// Difference is to subtracting b from a what [Target.Sum] is to adding them.
func Difference(t Target, a, b, out Format) (Sum, float32, error) {
	negated := Format{Scale: b.Scale, Zero: -b.Zero, Min: -b.Max, Max: -b.Min}
	sum, scale, err := t.Sum(a, negated, out)
	if _, ok := t.(micro); ok {
		sum = NewDifference(a.Scale, b.Scale, scale, sum.LeftShift)
	}
	return sum, scale, err
}

// NewDifference is [NewSum] for TFLite Micro's subtraction, which divides the
// scales in float32.
func NewDifference(a, b, out float32, leftShift int) Sum {
	top := 2 * max(a, b)
	return Sum{
		LeftShift: leftShift,
		A:         NewRescale(float64(a/top), 31, Double),
		B:         NewRescale(float64(b/top), 31, Double),
		Out:       NewRescale(float64(top/(float32(int(1)<<leftShift)*out)), 31, Double),
	}
}
