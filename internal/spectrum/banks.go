package spectrum

import "math"

// Mel returns triangular bands of height 1, evenly spaced on HTK's mel scale from lo to hi hertz, for
// the bins of a transform. If that has an odd size they are for the even bins of one twice as large.
func Mel(count, size int, rate, lo, hi float64) []Band {
	mel := func(hertz float64) float64 { return math.Log1p(hertz / 700) }
	bins, spread, width := size/2+1, 1+size%2, (mel(hi)-mel(lo))/float64(count+1)
	bands := make([]Band, count)
	for k := 1; k < bins; k++ { // the first bin is left out
		place := (mel(rate/2*float64(k)/float64(bins-1)) - mel(lo)) / width
		for b := max(int(place)-1, 0); b <= min(int(place), count-1); b++ {
			weight, band := 1-math.Abs(place-float64(b+1)), &bands[b]
			if weight <= 0 {
				continue
			}
			if band.Weights == nil {
				band.First = k * spread
			} else if spread == 2 {
				band.Weights = append(band.Weights, 0)
			}
			band.Weights = append(band.Weights, float32(weight))
		}
	}
	return bands
}

// OneSided returns a band for each bin, which doubles all but the first and the last.
func OneSided(bins int) []Band {
	bands := make([]Band, bins)
	for k := range bands {
		bands[k] = Band{k, []float32{2}}
	}
	bands[0].Weights[0], bands[bins-1].Weights[0] = 1, 1
	return bands
}

// Cosines returns the first rows of a cosine transform of type II, divided by √(2 × bands).
func Cosines(rows, bands int) (matrix []float32) {
	n := float64(bands)
	for row := range rows {
		for b := range bands {
			matrix = append(matrix, float32(math.Sqrt(2/n)*math.Cos(math.Pi*float64(row)*(float64(b)+0.5)/n)))
		}
	}
	return matrix
}
