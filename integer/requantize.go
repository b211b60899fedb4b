package integer

import (
	"github.com/go-qat/qat/internal/engine"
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

func (op *Requantize) engineOp(l *Layer) engine.Op {
	return elementwise(l, engine.Elementwise{Combination: engine.First}, op.Rescale, func(a, _ int64) int64 { return a })
}

func (op *Requantize) compile(l *Layer) routine {
	out, rescale, zero := l.Output.Format, newScaler(op.Rescale), int64(l.Inputs[0].Zero)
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

func (s scaler) apply(x int64) int64 {
	x *= s.multiplier
	return (x + s.offset - s.nudge&(x>>63)) >> (s.shift & 63)
}

// toInt16 rescales sums to codes of a format whose zero point is 0.
func (s scaler) toInt16(codes []int16, sums []int64, f quantizers.Format) {
	codes, lo, hi := codes[:len(sums)], int64(f.Min), int64(f.Max)
	for j, sum := range sums {
		codes[j] = int16(min(max(s.apply(sum), lo), hi))
	}
}
