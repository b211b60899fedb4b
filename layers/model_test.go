package layers

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/quantizers"
)

func stacked(t *testing.T, all ...Layer) *Model {
	t.Helper()
	m, err := Sequential(all...)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func quantizedCopy(t *testing.T, m *Model, c quantizers.Config) *Model {
	t.Helper()
	q, err := Quantize(m, c)
	if err != nil {
		t.Fatal(err)
	}
	return q
}

func TestFusion(t *testing.T) {
	three, two := []int{3}, []int{2}
	for name, c := range map[string]struct {
		layers []Layer
		folded bool
		top    float32
	}{
		"dilated": {[]Layer{
			Input(9, 9, 2), &Conv2D{Filters: 4, KernelSize: three, DilationRate: two, NoBias: true},
			&BatchNormalization{}, &ReLU{},
		}, true, infinity},
		"ReLU6": {[]Layer{
			Input(9, 2), &Conv1D{Filters: 4, KernelSize: three}, &BatchNormalization{}, &ReLU{MaxValue: 6}, &ReLU{},
		}, true, 6},
		"transposed": {[]Layer{
			Input(4, 4, 2), &Conv2DTranspose{Filters: 5, KernelSize: three, Strides: two}, &BatchNormalization{},
		}, true, infinity},
		"other axis": {[]Layer{Input(4, 4), &Dense{Units: 4}, &BatchNormalization{Axis: 1}}, false, infinity},
	} {
		all := slices.Clone(plans.Of(stacked(t, c.layers...)).Blocks)
		blocks := slices.DeleteFunc(all, func(b *graph.Block) bool { return b.MACs() == 0 })
		b := blocks[0]
		if len(blocks) != 1 || (b.Norm != nil) != c.folded || b.Clamp.Max != c.top {
			t.Errorf("%s: got %d weighted blocks, the first %+v", name, len(blocks), b)
		}
	}
}

func TestTransposedWastesNoMultiply(t *testing.T) {
	macs := 0
	l := &Conv2DTranspose{Filters: 4, KernelSize: []int{5}, Strides: []int{2}, Padding: "same"}
	for _, b := range plans.Of(stacked(t, Input(8, 8, 3), l)).Blocks {
		macs += b.MACs()
	}
	want := 8 * 8 * 3 * 5 * 5 * 4
	if macs != want {
		t.Errorf("got %d multiplies, want %d", macs, want)
	}
}

func TestCloneIsDeep(t *testing.T) {
	shared := &Dense{Units: 2, KernelRegularizer: Regularizer{L2: 0.5}}
	nested := Stack(shared, &BatchNormalization{Base: Base{Frozen: true}})
	m := quantizedCopy(t, stacked(t, Input(2), shared, nested), quantizers.Config{})
	plans.Of(m).Blocks[0].Output.Step = 0.25
	clone, err := m.Clone()
	if err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(clone.Weights(), m.Weights()) ||
		!reflect.DeepEqual(clone.QuantizerState(), m.QuantizerState()) {
		t.Fatal("the clone differs")
	}
	w := clone.Weights()
	if len(w) != 6 || w[0].L2 != 0.5 || w[0].Frozen || !w[4].Frozen {
		t.Errorf("want one shared, regularized dense layer and a frozen batch norm, got %+v", w)
	}
	w[0].Data[0]++
	plans.Of(clone).Blocks[0].Output.Step++
	if m.Weights()[0].Data[0] == w[0].Data[0] || plans.Of(m).Blocks[0].Output.Step != 0.25 {
		t.Error("the clone shares memory")
	}
	again := quantizedCopy(t, m, quantizers.Config{})
	if plans.Of(again).Blocks[0].Output.Step != 0 {
		t.Error("quantizing again kept a step")
	}
}

func TestBuildErrors(t *testing.T) {
	x := Input(2)
	join := func(l Layer, inputs ...Tensor) error {
		_, err := Functional([]*InputLayer{x}, Call(l, inputs...))
		return err
	}
	q := quantizedCopy(t, stacked(t, Input(2), &Dense{Units: 2}), quantizers.Config{})
	_, predictErr := q.Predict()
	_, noInput := Sequential(&Dense{Units: 2})
	shared := &Dense{Units: 3}
	for want, err := range map[string]error{
		"want 2 inputs, got 3":                        join(&Add{Average: true}, x, x, x),
		"want 1 input, got 2":                         join(&ReLU{}, x, x),
		"QuantizedAdd only accepts quantized":         join(&QuantizedAdd{}, x, x),
		"QuantizedConcatenate only accepts quantized": join(&QuantizedConcatenate{}, x, x),
		"a quantized model cannot be a layer":         join(q, x),
		"not an input of the model":                   join(&Add{}, x, Input(2)),
		`two layers are named "a"`:                    join(Named("a", &ReLU{}), Call(Named("a", &ReLU{}), x)),
		"but this input needs [3 3]":                  join(shared, Call(shared, x)),
		`unknown initializer "Best"`:                  join(&PReLU{AlphaInitializer: Initializer{Class: "Best"}}, x),
		"freeze it":                                   predictErr,
		"not fully known":                             noInput,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestInitializers(t *testing.T) {
	const in, out = 3 * 3 * 20, 3 * 3 * 40
	for class, variance := range map[string]float64{
		"glorot_uniform": 2.0 / (in + out), "GlorotNormal": 2.0 / (in + out), "HeNormal": 2.0 / in, "HeUniform": 2.0 / in,
		"LecunNormal": 1.0 / in, "VarianceScaling": 1.0 / in, "Orthogonal": 1.0 / in,
		"RandomNormal": 0.05 * 0.05, "RandomUniform": 0.05 * 0.05 / 3, "Ones": 1,
	} {
		l := &Conv2D{Filters: 40, KernelSize: []int{3}, KernelInitializer: Initializer{Class: class}}
		w := stacked(t, Input(3, 3, 20), l).Weights()[0].Data
		got := 0.0
		for _, x := range w {
			got += float64(x*x) / float64(len(w))
		}
		if math.Abs(got/variance-1) > 0.06 { // 3.6 standard errors of 7,200 normal draws
			t.Errorf("%s: got a mean square of %g, want %g", class, got, variance)
		}
	}
}

func TestConstrain(t *testing.T) {
	maxNorm := Constraint{"MaxNorm", map[string]any{"max_value": 5}}
	l := &Dense{Units: 2, KernelConstraint: maxNorm, BiasConstraint: Constraint{Class: "NonNeg"}}
	m := stacked(t, Input(2), l)
	kernel, bias := m.Weights()[0].Data, m.Weights()[1].Data
	copy(kernel, []float32{6, 1, 8, 2})
	copy(bias, []float32{-1, 1})
	m.Constrain()
	near := func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-6 } // Keras adds 1e-7 to each norm
	if !slices.EqualFunc(kernel, []float32{3, 1, 4, 2}, near) || !slices.Equal(bias, []float32{0, 1}) {
		t.Errorf("got %v and %v", kernel, bias)
	}
}

func TestSlopes(t *testing.T) {
	all := map[string]curve{"rectifier": rectifier(0.1, 0.3, 2), "approximate gelu": approximateGELU, "cube": power(3)}
	for name, c := range curves {
		all[name] = c
	}
	for name, c := range all {
		for x := -4.05; x < 4; x += 0.2 { // clear of every corner
			const h = 1e-6
			want, got := (c.f(x+h)-c.f(x-h))/(2*h), c.slope(x, c.f(x))
			if math.Abs(got-want) > 1e-6 {
				t.Errorf("%s at %g: got a slope of %g, want %g", name, x, got, want)
			}
		}
	}
}

// TestNoise checks that each random layer changes its input in training alone.
// For a fixed draw each is affine, so its gradient g satisfies g·(a − b) = dy·(f(a) − f(b)).
func TestNoise(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, l := range []Layer{
		&GaussianNoise{Stddev: 1}, &GaussianDropout{Rate: 0.5}, &AlphaDropout{Rate: 0.5}, &SpatialDropout2D{Rate: 0.5},
		&RandomCrop{Height: 3, Width: 2}, &RandomShear{XFactor: 0.3}, &RandomFlip{}, &RandomRotation{Factor: 0.2},
		&RandomZoom{HeightFactor: 0.5, FillMode: "constant", FillValue: 1},
		&RandomTranslation{HeightFactor: 0.5, WidthFactor: 0.5, FillMode: "wrap"},
		&RandomContrast{Factor: 0.5}, &RandomBrightness{Factor: 0.1},
	} {
		const batch = 4
		plan := plans.Of(stacked(t, Input(5, 4, 2), l))
		p, err := cpu.Compile(plan, cpu.Options{Batch: batch, Train: true, InputGradients: true})
		if err != nil {
			t.Fatal(err)
		}
		draw := func() []float32 {
			x := make([]float32, len(p.Inputs[0]))
			for i := range x {
				x[i] = 100 + 10*random.Float32()
			}
			return x
		}
		a, b, dy := draw(), draw(), draw()
		run := func(x []float32, noise uint64) []float32 {
			copy(p.Inputs[0], x)
			p.Noise = noise
			if err := p.Backward(batch, func(_, gradients [][]float32) { copy(gradients[0], dy) }); err != nil {
				t.Fatal(err)
			}
			return slices.Clone(p.Outputs[0])
		}
		if !slices.Equal(run(a, 0), a) || slices.Equal(run(a, 1), a) || slices.Equal(run(a, 1), run(a, 2)) {
			t.Errorf("%s: want a new change in each step of training, and none outside it", Class(l))
		}
		fa, fb := run(a, 1), run(b, 1)
		var got, want, size float64
		for i := range a {
			got, want = got+float64(p.InputGradients[0][i]*(a[i]-b[i])), want+float64(dy[i]*(fa[i]-fb[i]))
			size += math.Abs(float64(dy[i] * fa[i]))
		}
		if math.Abs(got-want) > 1e-6*size { // the rounding of float32
			t.Errorf("%s: the gradient gives a change of %g, want %g", Class(l), got, want)
		}
	}
}
