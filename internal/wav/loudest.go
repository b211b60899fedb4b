package wav

import "slices"

// Loudest returns where the stretch of n frames with the most energy begins, both at a sample rate.
// Of stretches that are about as loud, it takes the middle one, so that a short sound is centred.
// The offset that some microphones add to every sample does not count as energy.
func (f *File) Loudest(n, rate int) (int, error) {
	last := f.Len(rate) - n
	if last <= 0 {
		return 0, nil
	}
	const (
		blocksInStretch = 100
		aboutAsLoud     = 0.99
	)
	stretch := make([]float32, max(1, int64(n)*int64(f.Rate)/int64(rate)))
	blockSize := max(1, len(stretch)/blocksInStretch)
	width := len(stretch) / blockSize
	stretch = stretch[:width*blockSize]
	sums, squares := []float64{0}, []float64{0} // of all that is before each block
	var sum, square float64
	for first := 0; first < f.Frames; first += len(stretch) {
		if err := f.read(stretch, first, 1); err != nil {
			return 0, err
		}
		for block := range slices.Chunk(stretch, blockSize) {
			for _, v := range block {
				sum, square = sum+float64(v), square+float64(v)*float64(v)
			}
			sums, squares = append(sums, sum), append(squares, square)
		}
	}
	energy := func(i int) float64 {
		total := sums[i+width] - sums[i]
		return squares[i+width] - squares[i] - total*total/float64(len(stretch))
	}
	best, stretches := 0, f.Frames/blockSize-width+1
	for i := range stretches {
		if energy(i) > energy(best) {
			best = i
		}
	}
	low, high := best, best
	for low > 0 && energy(low-1) >= aboutAsLoud*energy(best) {
		low--
	}
	for high+1 < stretches && energy(high+1) >= aboutAsLoud*energy(best) {
		high++
	}
	first := int64(low+high) * int64(blockSize) / 2
	return min(int(first*int64(rate)/int64(f.Rate)), last), nil
}
