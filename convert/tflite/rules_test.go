package tflite_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/oracle/lite"
	"github.com/go-qat/qat/quantizers"
)

// awkward returns short networks with the shapes at which optimized kernels part
// ways: one row, four axes, many channels, long windows and strides.
func awkward(name string) (models []*integer.Model) {
	for seed := range 2 * *networks {
		r := rand.New(rand.NewPCG(uint64(seed), 9))
		upTo := func(n int) int { return 1 + r.IntN(n) }
		o := options(name, seed)
		o.Steps, o.Coarse = 3, seed%2 == 1
		switch r.IntN(6) {
		case 0:
			o.Shape = []int{upTo(4), upTo(4), upTo(4), upTo(9)}
		case 1, 2:
			o.Shape, o.Coarse = []int{1, upTo(30), upTo(6) << r.IntN(3)}, true
		case 3:
			o.Shape = []int{upTo(3), upTo(3), upTo(300)}
		default:
			o.Shape = []int{upTo(14), upTo(14), 1 << r.IntN(5)}
		}
		m := nettest.Network(seed, target(name), o)
		m.Name = fmt.Sprint(name, " awkward", seed)
		models = append(models, m)
	}
	return models
}

// onBoards runs a job on each build in $QAT_BOARDS for which it is said to be exact.
// A program's name begins with its kind and a hyphen.
func onBoards(t *testing.T, m *integer.Model, job lite.Job, want []tensor.Tensor) {
	t.Helper()
	kinds := map[string]string{
		"micro": tflite.Micro, "cmsis": tflite.CMSISNN, "esp": tflite.ESPNN, "2024": tflite.Micro2024,
		"arduino": tflite.Arduino,
	}
	programs := lite.Boards(t)
	if programs == nil {
		return
	}
	runtimes := exactOn(m)
	for _, program := range programs {
		kind, _, _ := strings.Cut(filepath.Base(program), "-")
		if kinds[kind] == "" {
			t.Fatalf("%s: want a name that begins with one of %v", program, kinds)
		}
		if !slices.Contains(runtimes, kinds[kind]) {
			continue
		}
		if err := lite.OnBoard(t, program, job, want); err != nil {
			t.Errorf("%s on %s: %v; it has %.200s", m.Name, filepath.Base(program), err, operatorsOf(job.File))
		}
	}
}

func exactOn(m *integer.Model) []string {
	runtimes, _, err := tflite.Exactness(m)
	return must(runtimes, err)
}

func TestWriterFollowsTheRules(t *testing.T) {
	// These layers have no other form, and the first rule has none for int16.
	excuses := map[string]func(*integer.Layer) bool{
		"a multiplier that gives other codes": func(l *integer.Layer) bool {
			op, ok := l.Op.(*integer.Add)
			return ok && op.Subtract && l.Output.Type == integer.Int16
		},
		"a softmax of int8":     is[*integer.Softmax],
		"a product of matrices": is[*integer.MatMul],
		"a sum or quotient of int32": func(l *integer.Layer) bool {
			return is[*integer.Softmax16](l) || is[*integer.Standardize](l)
		},
	}
	for _, name := range []string{"portable", "micro"} {
		for _, m := range slices.Concat(random(name), awkward(name), sequences(name)) {
			for _, form := range must(tflite.BrokenRules(written(t, m, tflite.Options{}), false)) {
				onlyLiteRTMinds := form == "a tensor times itself" || form == "a sum of int16 at unlike scales"
				excused := name == "micro" && onlyLiteRTMinds
				for start, layer := range excuses {
					excused = excused || strings.HasPrefix(form, start) && slices.ContainsFunc(m.Layers, layer)
				}
				if !excused {
					t.Errorf("%s %s has %s", name, m.Name, form)
				}
			}
		}
	}
}

func TestRulesFindTheFormsOfTheFirstRelease(t *testing.T) {
	got := strings.Join(must(tflite.BrokenRules(must(os.ReadFile("testdata/released_int8.tflite")), false)), "\n")
	for _, want := range []string{"a scale for each channel", "subtraction of int32", "a softmax of int16"} {
		if !strings.Contains(got, want) {
			t.Errorf("got the broken rules\n%s\nwant one with %q", got, want)
		}
	}
}

func TestManualHasTheRules(t *testing.T) {
	rows := strings.Join(tflite.RuleRows(), "\n")
	if !strings.Contains(string(must(os.ReadFile(oracle.Root("docs", "tflite.md")))), "|---|\n"+rows+"\n\n") {
		t.Errorf("docs/tflite.md lacks the table\n%s", rows)
	}
}

func TestAwkwardNetworks(t *testing.T) {
	for _, m := range slices.Concat(random("portable"), awkward("micro")) {
		readsBack(t, m, false)
	}
	exact(t, awkward("portable"), lite.Micro, lite.Default, lite.Reference)
	exact(t, awkward("micro"), lite.Micro)
}

func TestExactness(t *testing.T) {
	boards := []string{tflite.Micro, tflite.CMSISNN, tflite.ESPNN, tflite.Micro2024, tflite.Arduino}
	for _, c := range []struct {
		model     *integer.Model
		want      []string
		exception string
	}{
		{dense("portable", 8, 9, 0.01, 0.02, 0.03), append(slices.Clone(boards), tflite.LiteRT), ""},
		{dense("micro", 8, 9, 0.01, 0.02, 0.03), boards, ""},
		{dense("micro", 4, 9, 0.01, 0.02, 0.03), boards, "needs the target ethos-u"},
		{softmax("portable", 0.01, 1000), append(slices.Clone(boards), tflite.LiteReference),
			`in a softmax, here in "only"`},
		{softmax("ethos-u", 0.01, 1000), nil, "512 classes"},
		{wideSum(), append(slices.Clone(boards), tflite.LiteReference), "not on LiteRT's default kernels, for a sum"},
		{sequences("portable")[0], append(slices.Clone(boards[:3]), tflite.LiteRT),
			"not on the Arduino library, for a sum or quotient of int32"},
	} {
		got, exceptions, err := tflite.Exactness(c.model)
		text := strings.Join(exceptions, "\n")
		if err != nil || !slices.Equal(got, c.want) || !strings.Contains(text, c.exception) ||
			(text == "") != (c.exception == "") {
			t.Errorf("got %q, %q and %v, want %q and %q", got, text, err, c.want, c.exception)
		}
	}
}

// wideSum returns a sum of int16 whose result has a coarser scale.
func wideSum() *integer.Model {
	x, y := codes(quantizers.WideFormat(8), 4), codes(quantizers.WideFormat(6), 4)
	x.Type, y.Type = integer.Int16, integer.Int16
	return single("portable", &integer.Add{Sum: quantizers.NewSum(x.Scale, x.Scale, y.Scale, 15)}, y, x, x)
}

// steep returns a dense layer of int16, whose channels have one weight and these multipliers.
func steep(weight int8, multipliers ...float64) *integer.Model {
	f := quantizers.WideFormat(0)
	x, y := codes(f, 50, 1), codes(f, 50, len(multipliers))
	x.Type, y.Type = integer.Int16, integer.Int16
	x.Min, x.Max = -100, 100
	d := &integer.Dense{Weights: integer.Weights{Bits: 8}}
	for i, multiplier := range multipliers {
		d.Codes, d.Bias = append(d.Codes, weight), append(d.Bias, int64(i-2))
		d.Channels = append(d.Channels, target("micro").Channel(f, f, multiplier, math.MaxInt8))
	}
	return single("micro", d, y, x)
}

// A norm of a channel with little variance has such a multiplier, at which the kernels abort.
func TestLargeMultipliersOfInt16(t *testing.T) {
	models := []*integer.Model{steep(1, 0.3, 127.9, 128, 141.7, 5000.3), steep(-3, 200.1, 1000.7)}
	for _, m := range models {
		broken := must(tflite.BrokenRules(written(t, m, tflite.Options{}), false))
		if broken != nil {
			t.Errorf("the file has %q", broken)
		}
		readsBack(t, m, true)
	}
	runtimes := exactOn(steep(100, 141.7))
	if runtimes != nil {
		t.Errorf("weights that cannot be doubled are said to be exact on %q", runtimes)
	}
	exact(t, models, lite.Micro)
}

func softmax(target string, scale float32, shape ...int) *integer.Model {
	x := codes(quantizers.Format{Scale: scale, Zero: 5, Min: -128, Max: 127}, shape...)
	m := single(target, integer.NewSoftmax(float64(scale)), codes(integer.Probability, shape...), x)
	m.Name = fmt.Sprint("softmax of ", shape, " at ", scale)
	return m
}

// Each batch has rows on both sides of the sum at which the kernels abort, and next to it.
func TestFlatSoftmax(t *testing.T) {
	var models []*integer.Model
	var jobs []lite.Job
	for _, m := range []*integer.Model{
		softmax("portable", 0.1, 511), softmax("portable", 0.1, 512), softmax("portable", 0.01, 1000),
		softmax("micro", 0.2, 3, 600),
		softmax("portable", 0.05, 2, 2, 5000), softmax("portable", 0.001, 1000),
	} {
		const batch = 24
		x := nettest.Inputs(0, m, batch)[0]
		n, op := m.Inputs[0].Channels(), m.Layers[0].Op.(*integer.Softmax)
		for i, row := range slices.Collect(slices.Chunk(x.Data().([]int8), n))[4:] {
			// All start equal, and sink one by one to where the sum is nearest to 512, give or take a step.
			sum, goal := n<<19, 512<<19+(i%5-2)*(i/5)*40
			power := func(code int8) int { return (int(op.Exp[127-int(code)]) + 1<<11) >> 12 }
			for j := range row {
				row[j] = 127
				for j > 0 && row[j] > -128 && sum-power(row[j])+power(row[j]-1) >= goal {
					sum, row[j] = sum-power(row[j])+power(row[j]-1), row[j]-1
				}
			}
			if i%2 == 1 && row[n-1] > -128 {
				row[n-1]--
			}
		}
		models = append(models, m)
		jobs = append(jobs, lite.Job{
			File: written(t, m, tflite.Options{}), Inputs: []tensor.Tensor{x},
			Runtimes: []string{lite.Micro, lite.Reference},
		})
	}
	for i, results := range lite.Run(t, jobs...) {
		m, want := models[i], run(models[i], jobs[i].Inputs)
		lively := nettest.Liveliness(want[0]) > 0
		if lively != (m.Inputs[0].Scale > 0.001) {
			t.Errorf("%s: the outputs vary: %v", m.Name, lively)
		}
		for runtime, got := range results {
			if err := compare(got, want); err != nil {
				t.Errorf("%s on %s: %v", m.Name, runtime, err)
			}
		}
		onBoards(t, m, jobs[i], want)
		readsBack(t, m, true)
	}
}

func TestWideSoftmax(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var models []*integer.Model
	for i := range *networks / 2 {
		// The scales go from where no code tells from another to where any two are far apart.
		f := quantizers.WideFormat(0)
		f.Scale = float32(math.Exp2(-3 - 30*r.Float64()*r.Float64()))
		shape := [][]int{{200, 1}, {300, 2}, {3, 20, 9}, {2, 2, 2, 33}, {1500}, {7, 41, 41}}[i%6]
		x, y := codes(f, shape...), codes(integer.Probability16, shape...)
		x.Type, y.Type = integer.Int16, integer.Int16
		x.Max = int32(min(12/f.Scale, math.MaxInt16))
		x.Min = -x.Max - 1
		m := single("portable", integer.NewSoftmax16(float64(f.Scale)), y, x)
		m.Name = fmt.Sprint("softmax of ", shape, " at ", f.Scale)
		models = append(models, m)
		readsBack(t, m, true)
	}
	exact(t, models, lite.Micro, lite.Default, lite.Reference, lite.Optimized)
}

// readsBack checks that the file of m is read as the same function, and if alike,
// as the same layers but for reshapes.
func readsBack(t *testing.T, m *integer.Model, alike bool) {
	t.Helper()
	back, err := tflite.Read(written(t, m, tflite.Options{}))
	if err != nil {
		t.Errorf("%s: %v", m.Name, err)
		return
	}
	inputs := nettest.Inputs(1, m, 8)
	if err := compare(lite.Result{Outputs: run(back, inputs)}, run(m, inputs)); err != nil {
		t.Errorf("%s: %v", m.Name, err)
	}
	softmax := func(m *integer.Model) bool { name, _ := m.Activation(m.Outputs[0]); return name == "softmax" }
	if softmax(m) && !softmax(back) {
		t.Errorf("%s no longer ends with a softmax", m.Name)
	}
	work := func(m *integer.Model) (layers []string) {
		for _, l := range m.Layers {
			w := l.Weights()
			if w != nil {
				layers = append(layers, fmt.Sprint(len(w.Codes), " weights to ", l.Output.Size()))
			} else if !is[*integer.Reshape](l) {
				layers = append(layers, fmt.Sprintf("%T", l.Op))
			}
		}
		return layers
	}
	got, want := work(back), work(m)
	if alike && !slices.Equal(got, want) {
		t.Errorf("%s: got the layers %q, want %q", m.Name, got, want)
	}
}

// The engine is as fast on a file as on its model, if it finds the layers that were cut up.
func TestReadBackJoinsLayers(t *testing.T) {
	for _, name := range []string{"portable", "micro", "ethos-u"} {
		for seed := range 2 * *networks {
			o := options(name, seed)
			o.Steps, o.Coarse = 2, true
			if seed%4 == 1 {
				o.Shape = []int{1, 5 + seed%20, 4}
			}
			// A limit that no activation gives is a layer more, and so is a wide padding.
			refused := o.Skip
			o.Skip = func(l *integer.Layer) bool {
				if c, ok := l.Op.(*integer.Conv); ok &&
					(max(c.Pad[0][0], c.Pad[0][1]) >= c.Span(0) || max(c.Pad[1][0], c.Pad[1][1]) >= c.Span(1)) {
					return true
				}
				lo, hi := l.Output.Type.Limits()
				sum, _ := l.Op.(*integer.Add)
				joins := l.Weights() != nil || is[*integer.Table](l) || is[*integer.Mul](l) ||
					is[*integer.Extremum](l) && l.Inputs[0] != l.Inputs[1] || sum != nil && !sum.Average
				return refused(l) || !joins || l.Output.Min != lo || l.Output.Max != hi
			}
			m := nettest.Network(seed, target(name), o)
			m.Name = name + " " + m.Name
			readsBack(t, m, true)
		}
	}
}
