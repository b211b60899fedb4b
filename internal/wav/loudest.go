package wav

import "slices"

// Loudest returns where the stretch of n frames with the most energy begins, both at a sample rate.
// Of stretches that are about as loud, it takes the middle one, so that a short sound is centred.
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
	energies := []float64{0} // of all that is before each block
	for first := 0; first < f.Frames; first += len(stretch) {
		if err := f.read(stretch, first, 1); err != nil {
			return 0, err
		}
		for block := range slices.Chunk(stretch, blockSize) {
			energies = append(energies, energies[len(energies)-1]+float64(dot(block, block, 1)))
		}
	}
	energy := func(i int) float64 { return energies[i+width] - energies[i] }
	best, stretches := 0, (f.Frames+blockSize-1)/blockSize-width+1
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
