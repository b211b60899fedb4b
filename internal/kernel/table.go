package kernel

import "github.com/go-qat/qat/internal/parallel"

// A Table holds rows of numbers, one for each channel, for a sweep over a
// tensor whose channels come last. Each row repeats until it fills whole
// vectors, so the sweep needs no loop over pixels.
type Table[T parallel.Number] struct {
	channels, period int
	data             []T
}

// period returns the length of a row with its repeats: a multiple of the
// channels and of 64. That is several vectors, so a sweep that adds into a row
// does not have to wait for its own last store.
func period(channels int) int {
	n := channels
	for n%64 != 0 {
		n *= 2
	}
	return n
}

// NewTable returns a table of zeros.
func NewTable[T parallel.Number](rows, channels int) Table[T] {
	return Table[T]{channels, period(channels), parallel.Make[T](rows * period(channels))}
}

// BorrowTable returns a table of zeros in scratch memory.
func BorrowTable(s *parallel.Scratch, rows, channels int) Table[float32] {
	t := Table[float32]{channels, period(channels), parallel.Borrow[float32](s, rows*period(channels))}
	clear(t.data)
	return t
}

// Row returns a row's entry for each channel. After setting it, call Spread.
func (t Table[T]) Row(r int) []T { return t.data[r*t.period:][:t.channels] }

// repeated returns a row with its repeats.
func (t Table[T]) repeated(r int) []T { return t.data[r*t.period:][:t.period] }

// Spread repeats each row over its period.
func (t Table[T]) Spread() {
	for r := range len(t.data) / t.period {
		row := t.repeated(r)
		for n := t.channels; n < len(row); n *= 2 {
			copy(row[n:], row[:n])
		}
	}
}

// Clear sets every entry to zero.
func (t Table[T]) Clear() { clear(t.data) }

// AddTable adds t to dst.
func AddTable(dst, t Table[float32]) { Add(dst.data, dst.data, t.data) }

// Total adds up the repeats of a row of sums, and returns the row.
func Total(t Table[float32], r int) []float32 {
	row := t.repeated(r)
	for n := len(row) / 2; n >= t.channels; n /= 2 {
		Add(row[:n], row[:n], row[n:2*n])
	}
	return t.Row(r)
}

// next returns the place in a row that follows j.
func (t Table[T]) next(j int) int {
	if j+1 == t.period {
		return 0
	}
	return j + 1
}

// rows returns the first n rows with their repeats, for a sweep.
func (t Table[T]) rows(n int) []T { return first(t.data, n*t.period) }
