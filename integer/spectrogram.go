package integer

import (
	"cmp"
	"fmt"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/spectrum"
)

// Analysis is the arithmetic of a [Spectrogram], whose fields docs/npz.md describes. Among them are
//
//	Length, Stride int    // of a frame, in samples
//	Pad            [2]int // the samples of padding before and after
//	SampleRate     int    // in hertz, or 0 if it is not known
type Analysis = spectrum.Fixed

// Spectrogram takes int16 samples of the shape (samples, channels) through a window, a Fourier transform,
// a filter bank and a logarithm. Its int8 or int16 result has the shape (frames, channels × features).
type Spectrogram struct{ Analysis }

func (op *Spectrogram) shape(l *Layer) ([]int, error) {
	if len(l.Inputs) != 1 {
		return nil, fmt.Errorf("want 1 input, got %d", len(l.Inputs))
	}
	x, y := l.Inputs[0], l.Output
	if x.Type != Int16 || x.Zero != 0 || y.Type == Int32 {
		return nil, fmt.Errorf("want int16 samples around 0 and int8 or int16 features, got %v around %d and %v",
			x.Type, x.Zero, y.Type)
	}
	return op.Shape(x.Shape)
}

func (op *Spectrogram) compile(l *Layer) routine {
	features, out := op.Integer(l.Inputs[0].Shape), l.Output
	return func(y []byte, x [][]byte, s *parallel.Scratch) {
		codes := parallel.Borrow[int32](s, out.Size())
		features.Run(codes, parallel.View[int16](x[0]), out.Min-out.Zero, out.Max-out.Zero, s)
		for i := range codes {
			codes[i] += out.Zero
		}
		out.Type.store(y, codes)
	}
}

// SampleRate returns the rate in hertz at which the model takes sound, or 0. That is the rate
// of its InputScaling, or else of its first spectrogram with one.
func (m *Model) SampleRate() int {
	rate := m.InputScaling.SampleRate
	for _, l := range m.Layers {
		if op, ok := l.Op.(*Spectrogram); ok {
			rate = cmp.Or(rate, op.SampleRate)
		}
	}
	return rate
}
