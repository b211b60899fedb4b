package quantizers

// Difference is to subtracting b from a what [Target.Sum] is to adding them.
func Difference(t Target, a, b, out Format) (Sum, float32, error) {
	return t.Sum(a, Format{Scale: b.Scale, Zero: -b.Zero, Min: -b.Max, Max: -b.Min}, out)
}
