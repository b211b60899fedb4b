package recorders

import "math"

// A bin is the sign, the exponent and the first three bits of the mantissa of a float32.
const (
	binShift     = 20
	negativeBins = 1 << (31 - binShift)
)

// A Sensitivity records how much an error in a tensor matters at each of its values, as the mean
// square of the gradient there. Its bins are spaced by their logarithm. The zero value is empty.
type Sensitivity struct {
	bins [2 * negativeBins]struct{ count, squares float64 }
}

// Record adds values with their gradients. Zeros are exact in every format, and do not count.
func (s *Sensitivity) Record(values, gradients []float32) {
	const piece = 256
	var nonzero [piece]uint8
	for first := 0; first < len(values); first += piece {
		// Listing the others first takes no branch, which the zeros of a ReLU would make unpredictable.
		some, n := values[first:min(first+piece, len(values))], 0
		for i, v := range some {
			nonzero[n] = uint8(i)
			if math.Float32bits(v)<<1 != 0 {
				n++
			}
		}
		for _, i := range nonzero[:n] {
			bin, g := &s.bins[math.Float32bits(some[i])>>binShift], float64(gradients[first+int(i)])
			bin.count++
			bin.squares += g * g
		}
	}
}

// A Level is the recorded values of one sign and about one magnitude.
type Level struct {
	Magnitude, Count float64
	// Slope is the root mean square of their gradients, and Effect its integral from zero to Magnitude.
	// Moving a value changes the result by the difference of two effects, even across a bend.
	Slope, Effect float64
}

// Levels returns those of the negative and of the positive values, each from zero outwards.
func (s *Sensitivity) Levels() (negative, positive []Level) {
	return s.levels(negativeBins), s.levels(0)
}

func (s *Sensitivity) levels(first int) (all []Level) {
	// A bin of a few values counts as if it also had prior values like those before it.
	const prior, finiteBins = 8, negativeBins - 8
	var last Level
	for i, bin := range s.bins[first:][:finiteBins] {
		if bin.count == 0 || math.IsNaN(bin.squares*0) {
			continue
		}
		l := Level{Magnitude: float64(math.Float32frombits(uint32(i)<<binShift | 1<<(binShift-1))), Count: bin.count}
		l.Slope = math.Sqrt((bin.squares + prior*last.Slope*last.Slope) / (bin.count + prior))
		l.Effect = last.Effect + (l.Magnitude-last.Magnitude)*max(l.Slope, last.Slope)
		all, last = append(all, l), l
	}
	return all
}
