package cpu

import (
	"math"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

// measure sets shift and inverse to the mean and variance of z.
func (s *stage) measure() {
	mean, squares := s.shift, s.inverse
	clear(mean)
	clear(squares)
	pixels, origin := s.block.Out.Size()/s.units/len(mean), s.moments[0].Row(0)
	for worker, t := range s.moments[:s.busyWorkers()] {
		lo, hi := parallel.Split(s.rows*s.units, s.busyWorkers(), worker)
		n, first, second := float64((hi-lo)*pixels), kernel.Total(t, 1), kernel.Total(t, 2)
		for c, pivot := range t.Row(0) {
			d := float64(pivot) - float64(origin[c])
			mean[c] += float64(first[c]) + n*d
			squares[c] += float64(second[c]) + d*(2*float64(first[c])+n*d)
		}
	}
	n := float64(s.rows * s.units * pixels)
	for c := range mean {
		d := mean[c] / n
		mean[c], squares[c] = float64(origin[c])+d, max(squares[c]/n-d*d, 0)
	}
	s.poolMoments(mean, squares)
}

// setActivation sets the map from z to the block's result, and moves the stored
// statistics if the batch's are used.
func (s *stage) setActivation() {
	b, act, norm := s.block, s.out.activation, s.block.Normalization()
	_, bias := b.Kernel()
	if s.rounds {
		// A value that rounds to an end code still learns, unless the layer clamps it.
		f := s.format
		act.Scale = f.Scale
		act.Min = max(float32(f.Min-f.Zero)-0.49, b.Clamp.Min/f.Scale)
		act.Max = min(float32(f.Max-f.Zero)+0.49, b.Clamp.Max/f.Scale)
	}
	pace := float32(0)
	if s.batchNorm {
		s.measure()
		if s.Pace != nil {
			pace = s.Pace(norm.Momentum)
		}
	}
	gains, offsets, perStep := act.Row(0), act.Row(1), 1/float64(act.Scale)
	for c := range gains {
		unit, bias := float64(s.unit[c]), bias.At(c, 0)
		var mean float64
		if s.batchNorm {
			variance := unit * unit * s.inverse[c]
			mean, s.inverse[c] = unit*s.shift[c]+bias, 1/math.Sqrt(variance+float64(norm.Epsilon))
			norm.Mean.Data[c] += pace * (float32(mean) - norm.Mean.Data[c])
			norm.Variance.Data[c] += pace * (float32(variance) - norm.Variance.Data[c])
		} else {
			mean, s.inverse[c] = norm.Stored(c)
		}
		s.shift[c], s.gain[c] = bias-mean, norm.Gamma.At(c, 1)*s.inverse[c]
		offset := norm.Beta.At(c, 0) + s.gain[c]*s.shift[c]
		if s.Deployed && s.fold != nil && !s.batchNorm {
			offset = s.deployedOffset(c)
		}
		gains[c], offsets[c] = float32(s.gain[c]*unit*perStep)*s.out.halfUnit, float32(offset*perStep)
		if s.rounds && !s.block.IsInput() {
			offsets[c] += 0x1p-14 // halves go up: sums of shifted codes often land on one
		}
	}
	act.Spread()
}

// deployedOffset returns what the device adds to a channel.
func (s *stage) deployedOffset(c int) float64 {
	channel := s.fold.Channels[c]
	offset := float64(s.fold.Bias[c]) * channel.Step() * float64(s.inputFormat().Scale)
	// Rounding twice moves each threshold towards zero, by a good part of a
	// narrow code. Where no result is negative, that is an offset.
	_, nudge := channel.Rescale.Offsets()
	if nudge != 0 && s.format.Min == s.format.Zero {
		offset += math.Ldexp(float64(nudge), -channel.Rescale.Shift-1) * float64(s.out.activation.Scale)
	}
	return offset
}
