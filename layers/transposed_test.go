package layers

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/plans"
)

// Before a batch norm, a transposed convolution is one over a spread input, whose
// zeros training skips. With a layer between the two it is one for each phase.
func TestTransposedConvolutionIsTheSameEitherWay(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 5))
	for range 60 {
		pair := func(n int) []int { return []int{1 + r.IntN(n), 1 + r.IntN(n)} }
		l := Conv2DTranspose{
			Filters: 1 + r.IntN(3), KernelSize: pair(5), Strides: pair(3),
			Padding: []string{"same", "valid"}[r.IntN(2)],
		}
		if r.IntN(3) == 0 {
			l.OutputPadding = []int{r.IntN(l.Strides[0]), r.IntN(l.Strides[1])}
		}
		shape := []int{2 + r.IntN(3), 2 + r.IntN(3), 2}
		run := func(between ...Layer) []float32 {
			all := slices.Concat([]Layer{Input(shape...), new(l)}, between, []Layer{&BatchNormalization{}})
			m, err := Sequential(all...)
			if err != nil {
				t.Fatal(err)
			}
			p, err := cpu.Compile(plans.Of(m), cpu.Options{Batch: 3, Train: true, InputGradients: true})
			if err != nil {
				t.Fatal(err)
			}
			wave := func(values []float32) {
				for i := range values {
					values[i] = float32(math.Sin(float64(i * i)))
				}
			}
			wave(p.Inputs[0])
			if err := p.Backward(3, func(_, dy [][]float32) { wave(dy[0]) }); err != nil {
				t.Fatal(err)
			}
			for _, v := range p.Variables {
				copy(v.Data, v.Grad)
			}
			return slices.Concat(p.Outputs[0], p.InputGradients[0], Variables(m)[0].Values())
		}
		// The sums have some fifty terms near 1, in another order.
		if !slices.EqualFunc(run(), run(&Identity{}), func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-4 }) {
			t.Errorf("kernel %v, strides %v, %s padding and %v more, on shape %v: the results or gradients differ",
				l.KernelSize, l.Strides, l.Padding, l.OutputPadding, shape)
		}
	}
}
