package cpu

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/quantizers"
)

const rows = 3 // of a batch of 4, so that it is short

// differentiate runs a plan on x, with the loss Σ direction × output. It returns
// the program, with the input as its last variable, and a function that computes the loss.
func differentiate(t *testing.T, plan *graph.Plan, mode Mode, x, direction []float32) (*Program, func() float64) {
	p, err := Compile(plan, Options{Batch: rows + 1, Train: true, InputGradients: true})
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
	input := &Variable{Name: "input", Data: p.Inputs[0][:len(x)], Grad: p.InputGradients[0][:len(x)]}
	p.Variables = append(p.Variables, input)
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

func TestGradientsMatchDifferences(t *testing.T) {
	for name, build := range sketches {
		t.Run(name, func(t *testing.T) {
			for _, mode := range []Mode{{}, {Noise: 7, BatchStatistics: true}} {
				s := &sketch{Rand: rand.New(rand.NewPCG(1, 1))}
				plan := s.plan(t, build)
				x, direction := s.normal(rows*inputSize), s.normal(rows*plan.Outputs[0].Size())
				p, loss := differentiate(t, plan, mode, x, direction)
				for _, v := range p.Variables {
					// The short tests, which run under the race detector, take a sample of each variable.
					stride := 1
					if testing.Short() {
						stride += len(v.Data) / 8
					}
					for i := 0; i < len(v.Data); i += stride {
						// Float32 noise over 2h is about 1e-3. At a kink the two sides
						// differ, and the gradient must lie between them.
						const h, tolerance = 1.0 / 512, 0.02
						w, at := v.Data[i], loss()
						v.Data[i] = w + h
						right := (loss() - at) / h
						v.Data[i] = w - h
						left := (at - loss()) / h
						v.Data[i] = w
						g, slack := float64(v.Grad[i]), tolerance*(1+math.Abs(left)/10)
						if !(g > min(left, right)-slack && g < max(left, right)+slack) {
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
		b.CalibrateWeights()
		if b.Output.Step == 0 {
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
			x, direction := s.normal(rows*inputSize), s.normal(rows*plan.Outputs[0].Size())
			rounded := calibrated(t, graph.NewPlan(&s.Graph), quantizers.Config{Target: "micro", ActivationBits: 16})
			for _, b := range rounded.Blocks {
				if b.Weights != nil {
					weights, _ := b.Kernel()
					f := graph.NewFold(b)
					f.Free()
					f.Round(weights.Data)
					for i := range weights.Data {
						weights.Data[i] *= f.Steps[i%len(f.Steps)]
					}
				}
			}
			float, _ := differentiate(t, plan, mode, x, direction)
			quantized, _ := differentiate(t, rounded, mode, x, direction)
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
	widths := map[string]quantizers.LayerConfig{"layer": {WeightBits: 3, OutputBits: 3}}
	calibrated(t, plan, quantizers.Config{Layers: widths})
	b := plan.Blocks[1]
	b.Output.Step = 0.4
	weights, bias := b.Kernel()
	x, direction := make([]float32, rows*inputSize), make([]float32, rows*60)
	for i := range x {
		x[i] = plan.Blocks[0].Output.Step * float32(s.IntN(5)-2)
	}
	for i := range direction {
		direction[i] = float32(s.IntN(9) - 4)
	}
	p, _ := differentiate(t, plan, Mode{}, x, direction)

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
