package layers

import (
	"cmp"
	"math"
)

// An Interpolation says how to read an axis between its positions, in the terms of
// ONNX's Resize. The zero value is linear. To take whole positions, use "ops.Take".
type Interpolation struct {
	// Cubic, if not 0, is the coefficient of a cubic filter: −0.75 in PyTorch, −0.5 in TensorFlow.
	Cubic float64
	// Width, if above 1, widens the filter against aliasing. It is the factor by which the axis shrinks.
	Width float64
	// ExcludeOutside gives no weight to what lies past the ends, which otherwise repeat.
	ExcludeOutside bool
}

// Taps returns how to read an axis of some length at the given positions, where 0 is its first
// element. The value at position i is the sum over the taps k of shares[k][i] × x[sources[k][i]].
func (in Interpolation) Taps(length int, positions []float64) (sources [][]int, shares [][]float64) {
	f, width := filters["bilinear"], max(in.Width, 1)
	if in.Cubic != 0 {
		f = cubic(in.Cubic)
	}
	taps := int(math.Ceil(2 * f.radius * width))
	sources, shares = make([][]int, taps), make([][]float64, taps)
	for _, position := range positions {
		first := int(math.Floor(position-f.radius*width)) + 1
		weights, total := make([]float64, taps), 0.0
		for k := range weights {
			distance, outside := math.Abs(float64(first+k)-position)/width, first+k < 0 || first+k >= length
			if distance < f.radius && (!outside || !in.ExcludeOutside) {
				weights[k] = f.weight(distance)
			}
			total += weights[k]
		}
		for k, weight := range weights {
			sources[k] = append(sources[k], min(max(first+k, 0), length-1))
			shares[k] = append(shares[k], weight/cmp.Or(total, 1))
		}
	}
	return sources, shares
}

// Resample returns a layer that reads an axis of some length at the given positions,
// where 0 is its first element. The axis counts from the end, so −1 is the last.
// The layer is made of stock ones, and one for each axis resizes by any rule.
func Resample(axis, length int, positions []float64, in Interpolation) *Network {
	sources, shares := in.Taps(length, positions)
	x := &InputLayer{}
	var terms []Tensor
	for k := range sources {
		var indices, scale []any
		for i, source := range sources[k] {
			var share any = shares[k][i]
			for range -axis - 1 {
				share = []any{share}
			}
			indices, scale = append(indices, source), append(scale, share)
		}
		take := New("ops.Take").(*Operation)
		take.Settings = map[string]any{"axis": axis}
		neighbours := &Node{Layer: take, Inputs: []Tensor{x}, Args: []any{InputIndex(0), indices}}
		terms = append(terms, Call(&Rescaling{Scale: scale}, neighbours))
	}
	return &Network{Inputs: []*InputLayer{x}, Outputs: []Tensor{Call(&Add{}, terms...)}}
}
