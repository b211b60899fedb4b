package kernel

// Peaks sets dst to the largest magnitude in each column of a matrix.
func Peaks(dst, x []float32) {
	clear(dst)
	for ; len(x) > 0; x = x[len(dst):] {
		for c, v := range x[:len(dst)] {
			dst[c] = max(dst[c], v, -v)
		}
	}
}
