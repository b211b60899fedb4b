package cpu

import (
	"cmp"
	"math"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

// A curve computes a [Function] and its gradient on whole slices. Each may
// overwrite spare, which is as long as the others.
type curve struct {
	forward  func(y, x, spare []float32)
	backward func(dx, dy, x, y, spare []float32)
	needsX   bool // backward reads x; vector kernels that do so ignore y
	exactY   bool // the slope may jump at some y, so backward must be given the very y that forward gave
}

// curveElements is how many elements go through all of a curve's kernels together,
// so that they stay in the cache.
const curveElements = 1 << 10

func (w *curve) apply(y, x []float32, s *parallel.Scratch) {
	defer s.Release(s.Mark())
	spare := parallel.Borrow[float32](s, curveElements)
	for lo := 0; lo < len(x); lo += curveElements {
		hi := min(lo+curveElements, len(x))
		w.forward(y[lo:hi], x[lo:hi], spare[:hi-lo])
	}
}

func (w *curve) differentiate(dx, dy, x, y []float32, s *parallel.Scratch) {
	defer s.Release(s.Mark())
	if !w.needsX {
		x = y
	} else if y == nil {
		y = x
	}
	spare := parallel.Borrow[float32](s, curveElements)
	for lo := 0; lo < len(y); lo += curveElements {
		hi := min(lo+curveElements, len(y))
		w.backward(dx[lo:hi], dy[lo:hi], x[lo:hi], y[lo:hi], spare[:hi-lo])
	}
}

// logistic is a curve whose slope is a + b×y + c×y².
func logistic(f func(y, x []float32), a, b, c float32) *curve {
	return &curve{
		forward:  func(y, x, _ []float32) { f(y, x) },
		backward: func(dx, dy, _, y, _ []float32) { kernel.Quadratic(dx, dy, y, a, b, c) },
	}
}

var (
	sigmoid     = logistic(kernel.Sigmoid, 0, 1, -1)
	hardSigmoid = ramp(1.0/6, 0.5, graph.Clamp{Max: 1})
	normal      = &curve{
		forward: func(y, x, _ []float32) { kernel.Normal(y, x) },
		backward: func(dx, dy, x, _, _ []float32) {
			kernel.Multiply(dx, x, x)
			kernel.Exp(dx, -0.5, dx)
			kernel.Quadratic(dx, dy, dx, 0, 1/(math.Sqrt2*math.SqrtPi), 0)
		},
	}
)

// builtins holds Keras's activations that have vector kernels and no settings.
var builtins = map[graph.Builtin]*curve{
	"sigmoid":             sigmoid,
	"tanh":                logistic(kernel.Tanh, 1, 0, -1),
	"hard_sigmoid":        hardSigmoid,
	"hard_sigmoid_keras2": ramp(0.2, 0.5, graph.Clamp{Max: 1}),
	"linear":              ramp(1, 0, graph.Unbounded),
	"relu":                ramp(1, 0, graph.Clamp{Max: graph.Unbounded.Max}),
	"silu":                gated(sigmoid),
	"hard_silu":           gated(hardSigmoid),
	"gelu":                gated(normal),
	"softplus": {
		forward: softplus,
		backward: func(dx, dy, x, _, _ []float32) {
			kernel.Sigmoid(dx, x)
			kernel.Multiply(dx, dx, dy)
		},
		needsX: true,
	},
}

func ramp(slope, offset float32, c graph.Clamp) *curve {
	return &curve{
		forward:  func(y, x, _ []float32) { kernel.Ramp(y, x, slope, offset, c.Min, c.Max) },
		backward: func(dx, dy, _, y, _ []float32) { kernel.RampGradient(dx, dy, y, slope, c.Min, c.Max) },
		exactY:   true,
	}
}

// gated is x × gate(x), for a gate that needs no spare.
func gated(gate *curve) *curve {
	return &curve{
		forward: func(y, x, _ []float32) {
			gate.forward(y, x, nil)
			kernel.Multiply(y, y, x)
		},
		backward: func(dx, dy, x, _, open []float32) {
			gate.forward(open, x, nil)
			gate.backward(dx, x, x, open, nil)
			kernel.Add(dx, dx, open)
			kernel.Multiply(dx, dx, dy)
		},
		needsX: true,
	}
}

func positive(dst, x []float32) { kernel.Ramp(dst, x, 1, 0, 0, graph.Unbounded.Max) }
func negative(dst, x []float32) { kernel.Ramp(dst, x, 1, 0, graph.Unbounded.Min, 0) }

// leaky returns the curve that multiplies negative values by a slope.
func leaky(slope float32) *curve {
	return &curve{
		forward: func(y, x, below []float32) {
			negative(below, x)
			positive(y, x)
			kernel.Combine(y, 1, y, slope, below)
		},
		backward: func(dx, dy, x, _, _ []float32) {
			kernel.RampGradient(dx, dy, x, 1-slope, 0, graph.Unbounded.Max)
			kernel.Combine(dx, 1, dx, slope, dy)
		},
		needsX: true,
	}
}

// exponential returns the curve of scale × x above zero, and depth × (eˣ − 1) below.
func exponential(scale, depth float32) *curve {
	return &curve{
		forward: func(y, x, below []float32) {
			negative(below, x)
			kernel.Exp(below, 1, below)
			kernel.Ramp(below, below, depth, -depth, graph.Unbounded.Min, graph.Unbounded.Max)
			positive(y, x)
			kernel.Combine(y, scale, y, 1, below)
		},
		backward: func(dx, dy, x, _, below []float32) {
			negative(below, x)
			kernel.Exp(below, 1, below)
			kernel.Quadratic(below, dy, below, 0, depth, 0)
			kernel.RampGradient(dx, dy, x, scale-depth, 0, graph.Unbounded.Max)
			kernel.Add(dx, dx, below)
		},
		needsX: true,
	}
}

// log1p holds Abramowitz and Stegun's formula 4.1.44, highest power first. It is
// good to 3e-8 from 0 to 1.
var log1p = [...]float32{
	-0.0064535442, 0.0360884937, -0.0953293897, 0.1676540711,
	-0.2407338084, 0.3317990258, -0.4998741238, 0.9999964239,
}

// softplus is max(x, 0) + log(1 + exp(−|x|)).
func softplus(y, x, t []float32) {
	positive(y, x)
	kernel.Combine(t, 1, x, -2, y)
	kernel.Exp(t, 1, t)
	kernel.Quadratic(y, t, t, log1p[2], log1p[1], log1p[0])
	for _, c := range log1p[3:] {
		kernel.Quadratic(y, t, y, c, 1, 0)
	}
	positive(t, x)
	kernel.Add(y, y, t)
}

// vectorCurve returns the vector kernels of a formula, or nil if it has none.
func vectorCurve(formula graph.Formula) *curve {
	switch f := formula.(type) {
	case graph.Builtin:
		return builtins[f]
	case graph.Leaky:
		return leaky(f.Slope)
	case graph.Exponential:
		return exponential(f.Scale, f.Depth)
	}
	return nil
}

// newCurve returns the function's vector kernels, or else plain loops.
func newCurve(f graph.Function) *curve {
	return cmp.Or(vectorCurve(f.Formula), &curve{
		forward: func(y, x, _ []float32) {
			for i, v := range x {
				y[i] = f.F(v)
			}
		},
		backward: func(dx, dy, x, y, _ []float32) {
			for i, v := range x {
				dx[i] = dy[i] * f.Slope(v, y[i])
				// Rounding can land on a pole, such as a root's at zero.
				if !finite(dx[i]) && finite(dy[i]) {
					dx[i] = 0
				}
			}
		},
		needsX: true,
		exactY: true,
	})
}

func finite(x float32) bool { return x*0 == 0 }

func functionRoutine(f graph.Function, s *stage) routine {
	w, vector := newCurve(f), vectorCurve(f.Formula) != nil
	return routine{
		forward: func(c *call) {
			w.apply(c.y, c.x[0], c.Scratch)
			if !s.Float && !vector {
				kernel.Ramp(c.y, c.y, 1, 0, -0x1p60, 0x1p60) // a pole saturates, as in the table
			}
		},
		backward: func(c *call) { w.differentiate(c.dx[0], c.dy, c.x[0], c.y, c.Scratch) },
		needsX:   w.needsX,
		ignoresY: w.needsX && vector,
	}
}
