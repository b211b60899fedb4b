package cpu

import (
	"fmt"
	"math"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/spectrum"
)

func spectrogramRoutine(op graph.Spectrogram, s *stage) routine {
	if s.needsInputGradient() && !s.Sensitivity {
		s.failure = fmt.Errorf("layer %q passes no gradient back to its samples: freeze the layers before it",
			s.block.Name())
	}
	r := routine{backward: func(c *call) { clear(c.dx[0]) }, ignoresY: true}
	shape := s.block.In[0].Shape
	if s.Float {
		features := op.Float(shape)
		r.forward = func(c *call) { features.Run(c.y, c.x[0], c.Scratch) }
		return r
	}

	// A quantized model trains on the codes that the device computes.
	var features *spectrum.Integer
	var inStep, outStep float32
	r.prepare = func() {
		if inStep != s.inputFormat().Scale || outStep != s.format.Scale {
			inStep, outStep = s.inputFormat().Scale, s.format.Scale
			features = op.Fixed(float64(inStep), float64(outStep)).Integer(shape)
		}
	}
	r.forward = func(c *call) {
		defer c.Release(c.Mark())
		samples, codes := parallel.Borrow[int16](c.Scratch, len(c.x[0])), parallel.Borrow[int32](c.Scratch, len(c.y))
		limited := parallel.Borrow[float32](c.Scratch, len(samples))
		kernel.Ramp(limited, c.x[0], 1/inStep, 0.5-math.MinInt16, 0, math.MaxUint16)
		for i, v := range limited {
			samples[i] = int16(int32(v) + math.MinInt16)
		}
		features.Run(codes, samples, s.format.Min-s.format.Zero, s.format.Max-s.format.Zero, c.Scratch)
		for i, code := range codes {
			c.y[i] = float32(code) * outStep
		}
	}
	return r
}
