package recorders

import "slices"

// A TensorRecorder holds the last integers that it was given, such as the
// shift that aligned an operand. The zero value is empty.
type TensorRecorder struct {
	values []int
}

// Record replaces the recorded values. It writes nothing if they are the same, so a
// model that does not change can run in several goroutines.
func (r *TensorRecorder) Record(values ...int) {
	if !slices.Equal(r.values, values) {
		r.values = append([]int(nil), values...)
	}
}

// Value returns the recorded values, or nil if there are none yet.
func (r *TensorRecorder) Value() []int {
	return slices.Clone(r.values)
}
