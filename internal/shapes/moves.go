package shapes

import "slices"

// Moves builds a tensor from runs of Run elements of another. From holds the
// offset of each run's source, or -1 for a run of padding.
type Moves struct {
	Run  int
	From []int32
}

// Then returns the moves that make m and then next in one pass.
func (m Moves) Then(next Moves) Moves {
	run := min(m.Run, next.Run)
	for m.Run%run != 0 || next.Run%run != 0 {
		run--
	}
	both := Moves{run, make([]int32, 0, len(next.From)*next.Run/run)}
	for _, start := range next.From {
		for at := int(start); at < int(start)+next.Run; at += run {
			if start < 0 || m.From[at/m.Run] < 0 {
				both.From = append(both.From, -1)
			} else {
				both.From = append(both.From, m.From[at/m.Run]+int32(at%m.Run))
			}
		}
	}
	return both
}

// Move applies m to src, writing fill in the padding.
func Move[T any](dst, src []T, m Moves, fill T) {
	for i, from := range m.From {
		run := dst[i*m.Run:][:m.Run]
		switch {
		case from < 0:
			Fill(run, fill)
		case m.Run == 1:
			run[0] = src[from]
		default:
			copy(run, src[from:])
		}
	}
}

// Fill sets every element of dst to v.
func Fill[T any](dst []T, v T) {
	n := min(len(dst), 8)
	for i := range n {
		dst[i] = v
	}
	for ; n < len(dst); n *= 2 {
		copy(dst[n:], dst[:n])
	}
}

// moves enumerates a result whose index i on an axis lies at offsets[axis][i]
// in the source, or in the padding if that is negative.
func moves(offsets [][]int) Moves {
	m := Moves{Run: 1, From: []int32{0}}
	// The last axes that are copied whole make one run.
	for len(offsets) > 0 {
		last := offsets[len(offsets)-1]
		if !slices.Equal(last, Ramp(len(last), m.Run)) {
			break
		}
		m.Run *= len(last)
		offsets = offsets[:len(offsets)-1]
	}
	for _, axis := range offsets {
		next := make([]int32, 0, len(m.From)*len(axis))
		for _, base := range m.From {
			for _, offset := range axis {
				if base < 0 || offset < 0 {
					next = append(next, -1)
				} else {
					next = append(next, base+int32(offset))
				}
			}
		}
		m.From = next
	}
	return m
}

// Ramp returns the first n multiples of stride, from zero.
func Ramp(n, stride int) []int {
	offsets := make([]int, n)
	for i := range offsets {
		offsets[i] = i * stride
	}
	return offsets
}

// ramps returns the offsets that copy a tensor as it is.
func ramps(shape []int) [][]int {
	offsets := make([][]int, len(shape))
	for axis, n := range shape {
		offsets[axis] = Ramp(n, Size(shape[axis+1:]))
	}
	return offsets
}

// Stretch returns the moves that broadcast shape in to shape out.
func Stretch(in, out []int) Moves {
	offsets := ramps(in)
	for axis, n := range out {
		if in[axis] != n {
			offsets[axis] = make([]int, n)
		}
	}
	return moves(offsets)
}

// CopyRows copies rows of n elements between two matrices with these strides.
func CopyRows[T any](dst []T, dstStride int, src []T, srcStride, rows, n int) {
	for r := range rows {
		copy(dst[r*dstStride:][:n], src[r*srcStride:])
	}
}

// Transposed returns the transpose of a matrix with so many columns.
func Transposed[T any](matrix []T, columns int) []T {
	out := make([]T, len(matrix))
	TransposeInto(out, matrix, len(matrix)/columns, columns)
	return out
}

// TransposeInto sets out to the transpose of a matrix.
func TransposeInto[T any](out, matrix []T, rows, columns int) {
	const band = 16 // rows that are read together, so that each line of the cache is used whole
	for top := 0; top < rows; top += band {
		in, n := matrix[top*columns:], min(band, rows-top)
		for c := range columns {
			row := out[c*rows+top:][:n]
			for r := range row {
				row[r] = in[r*columns+c]
			}
		}
	}
}

// Ungroup returns the kernel of a grouped convolution, whose groups each read
// depth channels, as that of an ordinary convolution.
func Ungroup[T any](w []T, depth, groups, filters int) []T {
	full := make([]T, len(w)*groups)
	for i, v := range w {
		row, c := i/filters, i%filters
		input := c/(filters/groups)*depth + row%depth
		full[(row/depth*depth*groups+input)*filters+c] = v
	}
	return full
}
