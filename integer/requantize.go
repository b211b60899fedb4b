package integer

import (
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/quantizers"
)

// Requantize rescales codes, less their zero point, into a type of any width.
type Requantize struct {
	Rescale quantizers.Rescale
}

// NewRequantize returns the op that keeps the real values, as TFLite derives it.
func NewRequantize(in, out quantizers.Format) *Requantize {
	return &Requantize{quantizers.NewRescale(float64(in.Scale)/float64(out.Scale), 31, quantizers.Double)}
}

func (op *Requantize) shape(l *Layer) ([]int, error) {
	if len(l.Inputs) != 1 {
		return nil, l.expect(1)
	}
	return l.Inputs[0].Shape, checkRescales(op.Rescale)
}

func (op *Requantize) compile(l *Layer) routine {
	in, out, rescale := l.Inputs[0], l.Output.Format, newScaler(op.Rescale)
	zero := int64(in.Zero)
	// A table is faster, and one of int16 repays its making over a few samples.
	const leastTabulated = 1 << 12
	if in.Type == Int8 || in.Type == Int16 && in.Size() >= leastTabulated {
		table := NewTable("", in.Type, func(code int32) int32 { return out.Saturate(rescale.apply(int64(code) - zero)) })
		return table.compile(l)
	}
	return widened(l, func(y []int32, x [][]int32, _ *parallel.Scratch) {
		for i, code := range x[0][:len(y)] {
			y[i] = out.Saturate(rescale.apply(int64(code) - zero))
		}
	})
}

// A scaler is a rescale whose constants are worked out, for a loop.
type scaler struct {
	multiplier, offset, nudge int64
	shift                     int
}

func newScaler(r quantizers.Rescale) scaler {
	offset, nudge := r.Offsets()
	return scaler{int64(r.Multiplier), offset, nudge, r.Shift}
}

func (s *scaler) apply(x int64) int64 {
	x *= s.multiplier
	return (x + s.offset - s.nudge&(x>>63)) >> (s.shift & 63)
}
