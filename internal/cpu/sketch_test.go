package cpu

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/go-qat/qat/internal/cell"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/shapes"
)

// inputSize is the number of elements in a sketch's input.
const inputSize = 5 * 6 * 4

// A sketch builds a test graph with random weights.
type sketch struct {
	graph.Graph
	*rand.Rand
}

func (s *sketch) fill(values []float32, mean, deviation float64) []float32 {
	for i := range values {
		values[i] = float32(mean + deviation*s.NormFloat64())
	}
	return values
}

// normal returns n draws from the standard normal distribution.
func (s *sketch) normal(n int) []float32 { return s.fill(make([]float32, n), 0, 1) }

func (s *sketch) param(n int, mean, deviation float64) *graph.Param {
	return &graph.Param{Name: "w", Shape: []int{n}, Data: s.fill(make([]float32, n), mean, deviation)}
}

func window(size, stride, dilation int, x *graph.Value) graph.Window {
	w := graph.Window{Size: [2]int{size, size}, Stride: [2]int{stride, stride}, Dilation: [2]int{dilation, 1}}
	return w.Same(x.Shape[0], x.Shape[1])
}

func (s *sketch) move(x *graph.Value, layout shapes.Layout) *graph.Value {
	return s.Apply(graph.Move{Layout: layout}, x)
}

func (s *sketch) conv(x *graph.Value, w graph.Window, groups, filters int) *graph.Value {
	depth := w.Taps() * x.Channels() / groups
	weights, bias := s.param(depth*filters, 0, 1/math.Sqrt(float64(depth))), s.param(filters, 0, 0.3)
	return s.Apply(graph.Conv{Window: w, Groups: groups, Filters: filters, Kernel: weights, Bias: bias}, x)
}

func (s *sketch) dense(x *graph.Value, units int) *graph.Value {
	weights, bias := s.param(x.Channels()*units, 0, 0.4), s.param(units, 0, 0.3)
	return s.Apply(graph.Dense{Units: units, Kernel: weights, Bias: bias}, x)
}

func (s *sketch) norm(x *graph.Value) *graph.Value {
	n := x.Channels()
	return s.Apply(graph.Norm{
		Gamma: s.param(n, 0.3, 1), Beta: s.param(n, 0, 0.3),
		Mean: s.param(n, 0, 0.3), Variance: s.param(n, 1, 0.1),
		Momentum: 0.9, Epsilon: 1e-3,
	}, x)
}

var tanh = graph.Function{
	Name:  "tanh",
	F:     func(x float32) float32 { return float32(math.Tanh(float64(x))) },
	Slope: func(_, y float32) float32 { return 1 - y*y },
}

// sketches has a case for each op, on an input of shape (5, 6, 4).
var sketches = map[string]func(s *sketch, x *graph.Value) *graph.Value{
	"conv":      func(s *sketch, x *graph.Value) *graph.Value { return s.conv(x, window(3, 2, 1, x), 1, 5) },
	"dilated":   func(s *sketch, x *graph.Value) *graph.Value { return s.conv(x, window(2, 1, 2, x), 2, 6) },
	"depthwise": func(s *sketch, x *graph.Value) *graph.Value { return s.norm(s.conv(x, window(3, 1, 1, x), 4, 4)) },
	"pointwise": func(s *sketch, x *graph.Value) *graph.Value {
		return s.Apply(graph.Clamp{Min: 0, Max: 1}, s.norm(s.conv(x, shapes.Point, 1, 7)))
	},
	"dense": func(s *sketch, x *graph.Value) *graph.Value {
		return s.dense(s.Apply(graph.Reshape{Shape: []int{15, 8}}, x), 3)
	},
	"norm":     func(s *sketch, x *graph.Value) *graph.Value { return s.norm(x) },
	"clamp":    func(s *sketch, x *graph.Value) *graph.Value { return s.Apply(graph.Clamp{Min: -0.5, Max: 1}, x) },
	"function": func(s *sketch, x *graph.Value) *graph.Value { return s.Apply(tanh, x) },
	"softmax":  func(s *sketch, x *graph.Value) *graph.Value { return s.Apply(graph.Softmax{}, x) },
	"dropout": func(s *sketch, x *graph.Value) *graph.Value {
		return s.dense(s.Apply(graph.Dropout{Rate: 0.3, Mask: []int{1, 6, 4}}, x), 3)
	},
	"add": func(s *sketch, x *graph.Value) *graph.Value {
		return s.Apply(graph.Add{Average: true}, x, s.dense(x, 4))
	},
	"subtract": func(s *sketch, x *graph.Value) *graph.Value {
		return s.Apply(graph.Add{Subtract: true}, x, s.dense(x, 1))
	},
	"mul": func(s *sketch, x *graph.Value) *graph.Value {
		return s.Apply(graph.Mul{}, s.move(x, shapes.Take{Axis: 1, Indices: []int{2}}), x)
	},
	"extremum": func(s *sketch, x *graph.Value) *graph.Value {
		return s.Apply(graph.Extremum{Minimum: true}, s.dense(x, 4), s.norm(x))
	},
	"max pool": func(s *sketch, x *graph.Value) *graph.Value {
		return s.Apply(graph.MaxPool{Window: window(3, 2, 1, x)}, x)
	},
	"mean": func(s *sketch, x *graph.Value) *graph.Value {
		return s.Apply(graph.AveragePool{Window: window(3, 2, 1, x)}, x)
	},
	"concat": func(s *sketch, x *graph.Value) *graph.Value {
		return s.Apply(graph.Concat{Axis: 2}, s.dense(x, 2), x, s.norm(x))
	},
	"transpose": func(s *sketch, x *graph.Value) *graph.Value {
		return s.move(x, shapes.Transpose{Order: []int{2, 0, 1}})
	},
	"pad": func(s *sketch, x *graph.Value) *graph.Value {
		return s.conv(s.move(x, shapes.Pad{Amounts: [][2]int{{1, 0}, {0, 2}, {}}}), shapes.Point, 1, 3)
	},
	"silu": swept("silu"),
	"gelu": swept("gelu"),
	"standardize": func(s *sketch, x *graph.Value) *graph.Value {
		return s.Apply(graph.Standardize{Epsilon: 1e-3, Gain: 1}, s.dense(x, 19))
	},
	"unit length": func(s *sketch, x *graph.Value) *graph.Value {
		return s.Apply(graph.Standardize{Epsilon: 1e-3, Gain: 0.5, Uncentred: true}, x)
	},
	"matmul": func(s *sketch, x *graph.Value) *graph.Value {
		return s.Apply(graph.MatMul{}, s.sequence(x, 5, 3), s.sequence(x, 20, 3))
	},
	"embed": func(s *sketch, x *graph.Value) *graph.Value {
		return s.Apply(graph.Mul{}, x, s.Apply(graph.Gather{Table: s.param(28, 0, 1), Width: 4}, s.indices(5, 6)))
	},
	"attention":         attend(graph.Attention{Heads: 2, Rate: 0.2}),
	"causal attention":  attend(graph.Attention{Heads: 2, Causal: true}, 1, 1, 6),
	"masked attention":  attend(graph.Attention{Heads: 1, Blank: true}, 1, 5, 1),
	"attention weights": attend(graph.Attention{Heads: 2, Weights: true}, 2, 5, 6),
	"simple":            recur(graph.Recurrent{Cell: cell.Simple, Yield: cell.Sequence, Rate: 0.3}, false),
	"lstm":              recur(graph.Recurrent{Cell: cell.LSTM, Yield: cell.Last}, false),
	"masked lstm":       recur(graph.Recurrent{Cell: cell.LSTM, Yield: cell.Memory, Masked: true}, true),
	"gru":               recur(graph.Recurrent{Cell: cell.GRU, Yield: cell.Sequence, Masked: true, Rate: 0.3}, true),
	"early gru":         recur(graph.Recurrent{Cell: cell.EarlyGRU, Yield: cell.Sequence, Rate: 0.3}, false),
	"scaled rows":       scaleRows(2, 0, 1),
	"scaled and turned": scaleRows(2, 1, 0),
	"moves": func(s *sketch, x *graph.Value) *graph.Value {
		x = s.move(x, shapes.Pad{Amounts: [][2]int{{1, 0}, {0, 2}, {}}})
		x = s.move(x, shapes.Take{Axis: 1, Indices: []int{7, 2, 2, 0}})
		return s.move(x, shapes.Transpose{Order: []int{0, 2, 1}})
	},
	"chain": func(s *sketch, x *graph.Value) *graph.Value {
		y := s.Apply(graph.Norm{Gamma: s.param(4, 1, 0.3), Beta: s.param(4, 0, 0.3)}, s.Apply(graph.Mul{}, x, x))
		z := s.Apply(graph.Norm{Gamma: s.param(4, 0.5, 0.1)}, s.Apply(tanh, s.Apply(graph.Add{}, y, x)))
		return s.Apply(graph.Concat{Axis: 1}, s.Apply(graph.Mul{}, y, z), s.Apply(graph.Clamp{Min: 0, Max: 1}, y), z, x)
	},
	"u": func(s *sketch, x *graph.Value) *graph.Value {
		skip := s.norm(s.conv(x, window(3, 1, 1, x), 1, 6))
		pool := graph.MaxPool{Window: graph.Window{Size: [2]int{1, 2}, Stride: [2]int{1, 2}, Dilation: [2]int{1, 1}}}
		y := s.dense(s.Apply(pool, x), 3)
		y = s.Apply(graph.Concat{Axis: 2}, s.move(y, shapes.Take{Axis: 1, Indices: []int{0, 0, 1, 1, 2, 2}}), skip)
		y = s.Apply(graph.Add{}, s.norm(y), s.dense(y, 9))
		return s.Apply(graph.Add{}, y, s.dense(y, 9))
	},
	"shared": func(s *sketch, x *graph.Value) *graph.Value {
		op := graph.Dense{Units: 4, Kernel: s.param(16, 0, 0.5)}
		return s.Apply(op, s.Apply(tanh, s.Apply(op, x)))
	},
}

func swept(name string) func(*sketch, *graph.Value) *graph.Value {
	return func(s *sketch, x *graph.Value) *graph.Value {
		return s.Apply(graph.Function{Name: name, Formula: graph.Builtin(name)}, x)
	}
}

// sequence makes so many vectors of x, each with an expected length of about 1.
func (s *sketch) sequence(x *graph.Value, length, channels int) *graph.Value {
	depth := x.Size() / length
	op := graph.Dense{Units: channels, Kernel: s.param(depth*channels, 0, 0.7/math.Sqrt(float64(depth)))}
	return s.Apply(op, s.Apply(graph.Reshape{Shape: []int{length, depth}}, x))
}

// indices adds an input that differentiate fills with whole numbers below 7.
func (s *sketch) indices(shape ...int) *graph.Value { return s.Input(shape...) }

func attend(op graph.Attention, mask ...int) func(*sketch, *graph.Value) *graph.Value {
	return func(s *sketch, x *graph.Value) *graph.Value {
		in := []*graph.Value{s.sequence(x, 5, 6), s.sequence(x, 6, 6), s.sequence(x, 6, 4)}
		if mask != nil {
			in = append(in, s.Apply(graph.Differs{}, s.indices(mask...)))
		}
		return s.Apply(op, in...)
	}
}

func recur(op graph.Recurrent, initial bool) func(*sketch, *graph.Value) *graph.Value {
	return func(s *sketch, x *graph.Value) *graph.Value {
		const units = 3
		op, n := op, op.Cell.Gates()*units
		op.Kernel, op.Bias = s.param(units*n, 0, 0.5), s.param(n, 0, 0.3)
		op.Gate, op.Activation = graph.Function{Formula: graph.Builtin("sigmoid")}, tanh
		in := []*graph.Value{s.sequence(x, 5, n)}
		if op.Masked {
			in = append(in, s.Apply(graph.Differs{}, s.indices(5)))
		}
		for range op.Cell.States() {
			if initial {
				in = append(in, s.Apply(graph.Reshape{Shape: []int{units}}, s.sequence(x, 1, units)))
			}
		}
		return s.Apply(op, in...)
	}
}

func (s *sketch) plan(t *testing.T, build func(*sketch, *graph.Value) *graph.Value) *graph.Plan {
	s.Outputs = []*graph.Value{build(s, s.Input(5, 6, 4))}
	if s.Err() != nil {
		t.Fatal(s.Err())
	}
	return graph.NewPlan(&s.Graph)
}

// scaleRows scales the first axis, and leaves the axes in an order.
func scaleRows(order ...int) func(*sketch, *graph.Value) *graph.Value {
	return func(s *sketch, x *graph.Value) *graph.Value {
		gamma, beta := s.param(5, 1, 0.3), s.param(5, 0, 0.3)
		gamma.Frozen, beta.Frozen = true, true
		x = s.Apply(graph.Norm{Gamma: gamma, Beta: beta}, s.move(x, shapes.Transpose{Order: []int{1, 2, 0}}))
		return s.move(x, shapes.Transpose{Order: order})
	}
}
