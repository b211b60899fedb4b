package cpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/kernel/kerneltest"
	"github.com/go-qat/qat/quantizers"
)

// A hard sigmoid is flat where its result is exactly 1, which is seldom a float16 number of steps.
func TestFlatPartsOfAFunctionPassNoGradient(t *testing.T) {
	opaque := graph.Function{
		Name: "step", F: func(x float32) float32 { return min(max(x/6+0.5, 0), 1) },
		Slope: func(_, y float32) float32 { return float32(math.Ceil(float64(y*(1-y)))) / 6 },
	}
	for _, f := range []graph.Function{{Name: "hard_sigmoid", Formula: graph.Builtin("hard_sigmoid")}, opaque} {
		for codes := float32(100); codes < 101; codes += 0.1 {
			s := &sketch{Rand: rand.New(rand.NewPCG(1, 1))}
			s.Outputs = []*graph.Value{s.dense(s.Apply(f, s.Input(leastShort)), 2)}
			plan := calibrated(t, graph.NewPlan(&s.Graph), quantizers.Config{ActivationBits: 8})
			plan.Blocks[1].Output.Step, plan.Blocks[2].Output.Step = 1/codes, 100
			p := compile(t, plan, Options{Batch: 4, Train: true, InputGradients: true})
			s.fill(p.Inputs[0], 6, 0.3)
			if err := p.Backward(4, func(_, dy [][]float32) { s.fill(dy[0], 0, 1) }); err != nil {
				t.Fatal(err)
			}
			largest := slices.Max(p.InputGradients[0])
			if largest != 0 {
				t.Errorf("%s with a step of 1/%v passes a gradient of %v", f.Name, codes, largest)
			}
		}
	}
}

// The gradient of a cross-entropy has one large term. The others are tiny, but together as large.
func TestManySmallGradientsCount(t *testing.T) {
	const channels, batch = 32, 2
	kerneltest.OnEachPath(t, func(t *testing.T, rng *rand.Rand) {
		for _, classes := range []int{250, 4000, 12000} {
			s := &sketch{Rand: rng}
			op := graph.Dense{Units: classes, Kernel: s.param(channels*classes, 0.1, 0.1)}
			s.Outputs = []*graph.Value{s.Apply(op, s.Input(channels))}
			plan := calibrated(t, graph.NewPlan(&s.Graph), quantizers.Config{ActivationBits: 8})
			var dx [2][]float32
			for i, float := range []bool{false, true} {
				p := compile(t, plan, Options{Batch: batch, Train: true, InputGradients: true, Float: float})
				err := p.Backward(batch, func(_, dy [][]float32) {
					for j := range dy[0] {
						dy[0][j] = 1 / float32(classes)
					}
					dy[0][0], dy[0][classes+1] = -1, -1
				})
				if err != nil {
					t.Fatal(err)
				}
				dx[i] = p.InputGradients[0]
			}
			// Rounding the weights to bytes errs by about 1%.
			miss := relativeError(dx[0], dx[1])
			if !(miss < 0.02) {
				t.Errorf("with %d classes the input's gradient is off by %v", classes, miss)
			}
		}
	})
}

// An input has 16 bits because its channels differ in size, and the weights of the small ones must learn too.
func TestSmallChannelsOfWideInputsLearn(t *testing.T) {
	const channels, batch = 64, 256
	kerneltest.OnEachPath(t, func(t *testing.T, rng *rand.Rand) {
		s := &sketch{Rand: rng}
		op := graph.Dense{Units: channels, Kernel: s.param(channels*channels, 0, 0.05)}
		s.Outputs = []*graph.Value{s.Apply(op, s.Input(channels))}
		plan := calibrated(t, graph.NewPlan(&s.Graph), quantizers.Config{Target: "micro", ActivationBits: 16})
		x, dy := kerneltest.Whole[float32](rng, batch*channels, -3, 3), s.normal(batch*channels)
		for i := range batch {
			x[i*channels] = 30000
		}
		kernel.Scale(x, plan.Blocks[0].Output.Step, x)
		var dw [2][]float32
		for i, float := range []bool{false, true} {
			p := compile(t, plan, Options{Batch: batch, Train: true, Float: float})
			copy(p.Inputs[0], x)
			if err := p.Backward(batch, func(_, grads [][]float32) { copy(grads[0], dy) }); err != nil {
				t.Fatal(err)
			}
			dw[i] = p.variables[&op.Kernel.Data[0]].Grad[channels:]
		}
		// Gradients are multiplied with 8 significant bits.
		miss := relativeError(dw[0], dw[1])
		if !(miss < 0.01) {
			t.Errorf("their gradients are off by %v", miss)
		}
	})
}

// wideLayers returns a quantized plan that takes every method for its path, with inputs of about this size.
func wideLayers(t *testing.T, size float32) *graph.Plan {
	s := &sketch{Rand: rand.New(rand.NewPCG(1, 1))}
	x := s.Input(8, 8, 48)
	for _, side := range []int{3, 1} {
		w := window(side, 1, 1, x)
		weights := s.param(w.Taps()*48*48, 0, 1/math.Sqrt(float64(w.Taps()*48)))
		x = s.Apply(graph.Dropout{Rate: 0.1}, s.Apply(graph.Conv{Window: w, Groups: 1, Filters: 48, Kernel: weights}, x))
	}
	s.Outputs = []*graph.Value{x}
	plan := calibrated(t, graph.NewPlan(&s.Graph), quantizers.Config{ActivationBits: 8})
	scaled := map[*quantizers.OutputQuantizer]bool{}
	for _, b := range plan.Blocks {
		if !scaled[b.Output] {
			b.Output.Step, scaled[b.Output] = b.Output.Step*size, true
		}
	}
	return plan
}

// weightGradients returns those of wideLayers, for gradients of its outputs that change is given.
func weightGradients(t *testing.T, size float32, change func(dy []float32)) (all []float32) {
	s := &sketch{Rand: rand.New(rand.NewPCG(2, 1))}
	p := compile(t, wideLayers(t, size), Options{Batch: 2, Train: true})
	p.Noise = 7
	s.fill(p.Inputs[0], 0, float64(size))
	if err := p.Backward(2, func(_, dy [][]float32) { change(s.fill(dy[0], 0, 1)) }); err != nil {
		t.Fatal(err)
	}
	for _, v := range p.Variables {
		if v.Param != nil {
			all = append(all, v.Grad...)
		}
	}
	return all
}

// Scaling by a power of two is exact, so 16 bits must lose nothing to the units of the data or of the loss.
func TestGradientsDoNotDependOnUnits(t *testing.T) {
	kerneltest.OnEachPath(t, func(t *testing.T, _ *rand.Rand) {
		want := weightGradients(t, 1, func([]float32) {})
		for _, size := range [][2]float32{{0x1p-24, 1}, {0x1p30, 1}, {1, 0x1p-30}, {1, 0x1p40}} {
			got := weightGradients(t, size[0], func(dy []float32) { kernel.Scale(dy, size[1], dy) })
			kernel.Scale(got, 1/size[0]/size[1], got)
			if !slices.Equal(got, want) {
				t.Errorf("with inputs of %v and gradients of %v, they are off by %v", size[0], size[1], relativeError(got, want))
			}
		}
	})
}

func TestDivergenceReachesTheWeights(t *testing.T) {
	kerneltest.OnEachPath(t, func(t *testing.T, _ *rand.Rand) {
		for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
			if kernel.Finite(weightGradients(t, 1, func(dy []float32) { dy[1000] = float32(bad) })) {
				t.Errorf("a gradient of %v is lost", bad)
			}
		}
	})
}
