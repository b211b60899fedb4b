package integer

import (
	"slices"

	"github.com/go-qat/qat/internal/sigmoid16"
	"github.com/go-qat/qat/quantizers"
)

// NewSigmoidal returns the table of "sigmoid", "tanh" or "silu" as TFLite's LOGISTIC, TANH and MUL of
// int16 compute it, which take almost no flash. It returns nil for another function, and for
// tensors that some runtime computes otherwise.
func NewSigmoidal(function string, in, out *Tensor) *Table {
	if in.Type != Int16 || out.Type != Int16 || in.Zero != 0 || out.Zero != 0 || !sigmoid16.Uniform(in.Scale) {
		return nil
	}
	stretch, share := sigmoid16.NewStretch(in.Scale, 0), quantizers.WideFormat(15)
	logistic, product := sigmoid16.Logistic(stretch), NewGate(in.Format, out.Format).Rescale
	var f func(code int64) int64
	switch {
	case function == "sigmoid" && out.Format == share:
		f = logistic
	case function == "tanh" && out.Format == share:
		f = sigmoid16.Tanh(stretch)
	case function == "silu" && product.Real() < 1:
		f = func(code int64) int64 { return product.Apply(code * logistic(code)) }
	default:
		return nil
	}
	return NewTable(function, Int16, func(code int32) int32 { return out.Saturate(f(int64(code))) })
}

// NewGate returns the product of int16 codes and a share with 15 fractional bits.
func NewGate(in, out quantizers.Format) *Mul {
	return &Mul{quantizers.NewRescale(float64(in.Scale)*0x1p-15/float64(out.Scale), 31, quantizers.Double)}
}

// Sigmoidal reports whether the table is what [NewSigmoidal] gives for its function.
func (t *Table) Sigmoidal(in, out *Tensor) bool {
	other := NewSigmoidal(t.Function, in, out)
	return other != nil && slices.Equal(t.Codes, other.Codes)
}
