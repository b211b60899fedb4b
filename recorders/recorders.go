package recorders

import "slices"

// A TensorRecorder holds the last integers that it was given, such as the
// shift that aligned an operand. The zero value is empty.
type TensorRecorder struct {
	values []int
}

// Record replaces the recorded values.
func (r *TensorRecorder) Record(values ...int) {
	r.values = append(r.values[:0], values...)
}

// Value returns the recorded values, or nil if there are none yet.
func (r *TensorRecorder) Value() []int {
	return slices.Clone(r.values)
}
