package graph

import (
	"math"

	"github.com/go-qat/qat/internal/kernel"
)

// A Sweep computes a [Function] and its gradient on whole slices.
type Sweep struct {
	forward  func(y, x []float32)
	backward func(dx, dy, x, y []float32, s *kernel.Scratch)
	needsX   bool
}

// Sweeps holds Keras's activations that have vector kernels.
var Sweeps = map[string]*Sweep{
	"sigmoid":             {kernel.Sigmoid, func(dx, dy, _, y []float32, _ *kernel.Scratch) { kernel.Quadratic(dx, dy, y, 0, 1, -1) }, false},
	"tanh":                {kernel.Tanh, func(dx, dy, _, y []float32, _ *kernel.Scratch) { kernel.Quadratic(dx, dy, y, 1, 0, -1) }, false},
	"hard_sigmoid":        ramp(1.0/6, 0.5, Clamp{0, 1}),
	"hard_sigmoid_keras2": ramp(0.2, 0.5, Clamp{0, 1}),
	"linear":              ramp(1, 0, unbounded),
	"relu":                ramp(1, 0, Clamp{0, unbounded.Max}),
	"silu": gated(kernel.Sigmoid, func(density, _, gate []float32) {
		kernel.Quadratic(density, gate, gate, 1, -1, 0)
	}),
	"gelu": gated(kernel.Normal, func(density, x, _ []float32) {
		kernel.Multiply(density, x, x)
		kernel.Exp(density, -0.5, density)
		kernel.Scale(density, 1/(math.Sqrt2*math.SqrtPi), density)
	}),
}

func ramp(slope, offset float32, c Clamp) *Sweep {
	return &Sweep{
		forward:  func(y, x []float32) { kernel.Ramp(y, x, slope, offset, c.Min, c.Max) },
		backward: func(dx, dy, _, y []float32, _ *kernel.Scratch) { kernel.RampGradient(dx, dy, y, slope, c.Min, c.Max) },
	}
}

// gated is x × open(x), where density gives the slope of open.
func gated(open func(gate, x []float32), density func(dst, x, gate []float32)) *Sweep {
	return &Sweep{
		forward: func(y, x []float32) {
			open(y, x)
			kernel.Multiply(y, y, x)
		},
		backward: func(dx, dy, x, _ []float32, s *kernel.Scratch) {
			defer s.Release(s.Mark())
			gate := kernel.Borrow[float32](s, len(x))
			open(gate, x)
			density(dx, x, gate)
			kernel.Multiply(dx, dx, x)
			kernel.Add(dx, dx, gate)
			kernel.Multiply(dx, dx, dy)
		},
		needsX: true,
	}
}

// sweep returns the function's vector kernels, or else plain loops.
func (f Function) sweep() *Sweep {
	if f.Sweep != nil {
		return f.Sweep
	}
	return &Sweep{
		forward: func(y, x []float32) {
			for i, v := range x {
				y[i] = f.F(v)
			}
		},
		backward: func(dx, dy, x, y []float32, _ *kernel.Scratch) {
			for i, v := range x {
				dx[i] = dy[i] * f.Slope(v, y[i])
			}
		},
		needsX: true,
	}
}

func (f Function) routine(*step) routine {
	sweep := f.sweep()
	return routine{
		forward:   func(c *call) { sweep.forward(c.y, c.x[0]) },
		backward:  func(c *call) { sweep.backward(c.dx[0], c.dy, c.x[0], c.y, c.Scratch) },
		nonlinear: sweep.needsX,
	}
}
