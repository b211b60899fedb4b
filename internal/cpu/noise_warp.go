package cpu

import (
	"math"
	"math/rand/v2"
)

// neighbours returns the two rows and the two columns of the source around a pixel
// of the result, with −1 for those outside, and the weight of each of the four corners.
func (w warp) neighbours(m *[2][3]float64, y, x int, shape []int) (at [2][2]int, weights [4]float32) {
	centre := [2]float64{float64(shape[0]-1) / 2, float64(shape[1]-1) / 2}
	var share [2]float32 // of the later neighbour
	for axis, row := range m {
		position := row[0]*(float64(y)-centre[0]) + row[1]*(float64(x)-centre[1]) + row[2] + centre[axis]
		if w.Nearest {
			position = math.Floor(position + 0.5)
		}
		low := math.Floor(position)
		i, n := int(low), shape[axis]
		at[axis], share[axis] = [2]int{i, i + 1}, float32(position-low)
		if i < 0 || i+1 >= n {
			at[axis] = [2]int{w.Edge(i, n), w.Edge(i+1, n)}
		}
	}
	down, right := share[0], share[1]
	return at, [4]float32{(1 - down) * (1 - right), (1 - down) * right, down * (1 - right), down * right}
}

func (w warp) apply(dst, src []float32, shape []int, random *rand.Rand, backward bool) {
	m, height, width, channels := w.Draw(random), shape[0], shape[1], shape[2]
	pixelAt := func(row, column int) []float32 { return src[(row*width+column)*channels:][:channels] }
	clear(dst)
	for pixel := range height * width {
		at, weights := w.neighbours(&m, pixel/width, pixel%width, shape)
		rows, columns := at[0], at[1]
		if !backward && min(rows[0], rows[1], columns[0], columns[1]) >= 0 {
			a, b := pixelAt(rows[0], columns[0]), pixelAt(rows[0], columns[1])
			c, d := pixelAt(rows[1], columns[0]), pixelAt(rows[1], columns[1])
			out := dst[pixel*channels:][:channels]
			for i := range out {
				out[i] = weights[0]*a[i] + weights[1]*b[i] + weights[2]*c[i] + weights[3]*d[i]
			}
			continue
		}
		for corner, weight := range weights {
			row, column := rows[corner/2], columns[corner%2]
			to, from := pixel*channels, (row*width+column)*channels
			outside := min(row, column) < 0
			switch {
			case weight == 0 || outside && backward:
			case outside:
				for c := range channels {
					dst[to+c] += weight * w.Fill
				}
			default:
				if backward {
					to, from = from, to
				}
				for c, v := range src[from:][:channels] {
					dst[to+c] += weight * v
				}
			}
		}
	}
}
