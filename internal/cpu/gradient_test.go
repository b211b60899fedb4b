package cpu

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/go-qat/qat/internal/cell"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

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

func (s *sketch) param(n int, mean, deviation float64) *graph.Param {
	return &graph.Param{Name: "w", Shape: []int{n}, Data: s.fill(make([]float32, n), mean, deviation)}
}

func window(size, stride, dilation int, x *graph.Value) graph.Window {
	return graph.Window{Size: [2]int{size, size}, Stride: [2]int{stride, stride}, Dilation: [2]int{dilation, 1}}.Same(x.Shape[0], x.Shape[1])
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
		return s.Apply(graph.Mul{}, s.Apply(graph.Move{Layout: shapes.Take{Axis: 1, Indices: []int{2}}}, x), x)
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
		return s.Apply(graph.Move{Layout: shapes.Transpose{Order: []int{2, 0, 1}}}, x)
	},
	"pad": func(s *sketch, x *graph.Value) *graph.Value {
		return s.conv(s.Apply(graph.Move{Layout: shapes.Pad{Amounts: [][2]int{{1, 0}, {0, 2}, {}}}}, x), shapes.Point, 1, 3)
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
		x = s.Apply(graph.Move{Layout: shapes.Pad{Amounts: [][2]int{{1, 0}, {0, 2}, {}}}}, x)
		return s.Apply(graph.Move{Layout: shapes.Transpose{Order: []int{0, 2, 1}}}, s.Apply(graph.Move{Layout: shapes.Take{Axis: 1, Indices: []int{7, 2, 2, 0}}}, x))
	},
	"chain": func(s *sketch, x *graph.Value) *graph.Value {
		y := s.Apply(graph.Norm{Gamma: s.param(4, 1, 0.3), Beta: s.param(4, 0, 0.3)}, s.Apply(graph.Mul{}, x, x))
		z := s.Apply(graph.Norm{Gamma: s.param(4, 0.5, 0.1)}, s.Apply(tanh, s.Apply(graph.Add{}, y, x)))
		return s.Apply(graph.Concat{Axis: 1}, s.Apply(graph.Mul{}, y, z), s.Apply(graph.Clamp{Min: 0, Max: 1}, y), z, x)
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
func (s *sketch) sequence(x *graph.Value, steps, channels int) *graph.Value {
	depth := x.Size() / steps
	op := graph.Dense{Units: channels, Kernel: s.param(depth*channels, 0, 0.7/math.Sqrt(float64(depth)))}
	return s.Apply(op, s.Apply(graph.Reshape{Shape: []int{steps, depth}}, x))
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
		op.Kernel, op.Bias, op.Gate, op.Activation = s.param(units*n, 0, 0.5), s.param(n, 0, 0.3), graph.Function{Formula: graph.Builtin("sigmoid")}, tanh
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

const rows = 3 // of a batch of 4, so that it is short

// differentiate runs a plan on x, with the loss Σ direction × output.
func differentiate(t *testing.T, plan *graph.Plan, o Options, mode Mode, x, direction []float32) (p *Program, loss func() float64) {
	o.Batch, o.Train, o.InputGradients = rows+1, true, true
	p, err := Compile(plan, o)
	if err != nil {
		t.Fatal(err)
	}
	p.Mode = mode
	copy(p.Inputs[0], x)
	for _, indices := range p.Inputs[1:] {
		for i := range indices {
			indices[i] = float32(i * i % 3 * (i % 4))
		}
	}
	if err := p.Backward(rows, func(_, grads [][]float32) { copy(grads[0], direction) }); err != nil {
		t.Fatal(err)
	}
	p.Variables = append(p.Variables, &Variable{Name: "input", Data: p.Inputs[0][:len(x)], Grad: p.InputGradients[0][:len(x)]})
	return p, func() (sum float64) {
		if err := p.Forward(rows); err != nil {
			t.Fatal(err)
		}
		for i, d := range direction {
			sum += float64(d) * float64(p.Outputs[0][i])
		}
		return sum
	}
}

func TestSoftmaxOfManyRows(t *testing.T) {
	g := new(graph.Graph)
	g.Outputs = []*graph.Value{g.Apply(graph.Softmax{}, g.Input(110, 10))}
	p, err := Compile(graph.NewPlan(g), Options{Batch: 1})
	if err != nil {
		t.Fatal(err)
	}
	x := (&sketch{Rand: rand.New(rand.NewPCG(1, 1))}).fill(p.Inputs[0], 0, 3)
	for _, last := range []float32{0, 300} {
		x[len(x)-1], x[len(x)-2] = last, last-1
		if err := p.Forward(1); err != nil {
			t.Fatal(err)
		}
		for i, got := range p.Outputs[0] {
			sum := 0.0
			for _, logit := range x[i/10*10:][:10] {
				sum += math.Exp(float64(logit - x[i]))
			}
			if math.Abs(float64(got)-1/sum) > 3e-6 { // two exponentials, each good to about 1e-6
				t.Fatalf("with a logit of %v, element %d is %v, want %v", last, i, got, 1/sum)
			}
		}
	}
}

func TestGradientsMatchDifferences(t *testing.T) {
	for name, build := range sketches {
		t.Run(name, func(t *testing.T) {
			for _, mode := range []Mode{{}, {Noise: 7, BatchStatistics: true}} {
				s := &sketch{Rand: rand.New(rand.NewPCG(1, 1))}
				plan := s.plan(t, build)
				x, direction := s.fill(make([]float32, rows*120), 0, 1), s.fill(make([]float32, rows*plan.Outputs[0].Size()), 0, 1)
				p, loss := differentiate(t, plan, Options{}, mode, x, direction)
				for _, v := range p.Variables {
					for i, w := range v.Data {
						// Float32 noise over 2h is about 1e-3. At a kink the two sides
						// differ, and the gradient must lie between them.
						const h, tolerance = 1.0 / 512, 0.02
						at := loss()
						v.Data[i] = w + h
						right := (loss() - at) / h
						v.Data[i] = w - h
						left := (at - loss()) / h
						v.Data[i] = w
						if g, slack := float64(v.Grad[i]), tolerance*(1+math.Abs(left)/10); !(g > min(left, right)-slack && g < max(left, right)+slack) {
							t.Fatalf("%+v: %s[%d]: gradient %v, differences %v and %v", mode, v.Name, i, g, left, right)
						}
					}
				}
			}
		})
	}
}

// calibrated quantizes a plan with steps that clip nothing below 16.
func calibrated(t *testing.T, plan *graph.Plan, c quantizers.Config) *graph.Plan {
	if err := plan.Quantize(c); err != nil {
		t.Fatal(err)
	}
	for _, b := range plan.Blocks {
		if b.CalibrateWeights(); b.Output.Step == 0 {
			b.Output.Step, b.Output.Below = 32/float32(int(1)<<b.Output.Bits), 1<<(b.Output.Bits-1)
		}
	}
	return plan
}

// With 16-bit activations and weights on their grid, a quantized block's
// straight-through gradients must be those of the float one.
func TestStraightThroughGradientsFollowFloat(t *testing.T) {
	for name, build := range sketches {
		for _, mode := range []Mode{{Deployed: true}, {Noise: 7, BatchStatistics: true}} {
			s := &sketch{Rand: rand.New(rand.NewPCG(2, 1))}
			plan := s.plan(t, build)
			x, direction := s.fill(make([]float32, rows*120), 0, 1), s.fill(make([]float32, rows*plan.Outputs[0].Size()), 0, 1)
			rounded := calibrated(t, graph.NewPlan(&s.Graph), quantizers.Config{Target: "micro", ActivationBits: 16})
			for _, b := range rounded.Blocks {
				if weights, _ := b.Kernel(); weights != nil {
					f := graph.NewFold(b)
					f.Free()
					f.Round(weights.Data)
					for i := range weights.Data {
						weights.Data[i] *= f.Steps[i%len(f.Steps)]
					}
				}
			}
			float, _ := differentiate(t, plan, Options{}, mode, x, direction)
			quantized, _ := differentiate(t, rounded, Options{}, mode, x, direction)
			for _, want := range float.Variables {
				got := quantized.variables[&want.Data[0]]
				if got == nil {
					got = quantized.Variables[len(quantized.Variables)-1]
				}
				var miss, size float64
				for i, g := range want.Grad {
					miss, size = math.Hypot(miss, float64(g-got.Grad[i])), math.Hypot(size, float64(g))
				}
				// Gradients are multiplied with 8 significant bits.
				if !(miss <= 0.01*size) {
					t.Errorf("%s, %+v: %s is off by %v of %v", name, mode, want.Name, miss, size)
				}
			}
		}
	}
}

// The learned-step gradient is that of the function in which each value keeps
// its rounding error, in steps.
func TestLearnedStepGradients(t *testing.T) {
	s := &sketch{Rand: rand.New(rand.NewPCG(3, 1))}
	s.Layer = "layer"
	plan := s.plan(t, func(s *sketch, x *graph.Value) *graph.Value { return s.dense(x, 2) })
	calibrated(t, plan, quantizers.Config{Layers: map[string]quantizers.LayerConfig{"layer": {WeightBits: 3, OutputBits: 3}}})
	b := plan.Blocks[1]
	b.Output.Step = 0.4
	weights, bias := b.Kernel()
	x, direction := make([]float32, rows*120), make([]float32, rows*60)
	for i := range x {
		x[i] = plan.Blocks[0].Output.Step * float32(s.IntN(5)-2)
	}
	for i := range direction {
		direction[i] = float32(s.IntN(9) - 4)
	}
	p, _ := differentiate(t, plan, Options{}, Mode{}, x, direction)

	// round returns a value on the grid, whether it is inside, and its derivative by log step.
	round := func(v, step float32) (rounded, inside, slope float64) {
		scaled := float64(v / step)
		code := min(max(math.RoundToEven(scaled), -4), 3)
		if scaled > -4.49 && scaled < 3.49 {
			inside = 1
		}
		return code * float64(step), inside, (code - inside*scaled) * float64(step)
	}
	want := map[*float32]float64{}
	for i, dy := range direction {
		c, in, y := i%2, x[i/2*4:][:4], bias.Data[i%2]
		for k, v := range in {
			w, _, _ := round(weights.Data[2*k+c], b.Weights.Steps[c])
			y += v * float32(w)
		}
		_, inside, slope := round(y, b.Output.Step)
		want[&b.Output.Step] += float64(dy) * slope
		for k, v := range in {
			_, _, slope := round(weights.Data[2*k+c], b.Weights.Steps[c])
			want[&b.Weights.Steps[c]] += float64(dy) * inside * float64(v) * slope
		}
	}
	for _, v := range p.Variables {
		for i := range v.Data {
			// Gradients are multiplied with 8 significant bits.
			if g, ok := want[&v.Data[i]]; ok && math.Abs(g-float64(v.Grad[i])) <= 0.02*math.Abs(g) {
				delete(want, &v.Data[i])
			}
		}
	}
	if len(want) > 0 {
		t.Errorf("no variable has the gradients %v", want)
	}
}
