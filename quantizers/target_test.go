package quantizers

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/go-qat/qat/recorders"
)

func away(x float64) int64 { return int64(math.Round(x)) }

func TestDoubleRoundsTwice(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 200000 {
		r, x := NewRescale(math.Exp2(4-20*rng.Float64()), 31, Double), rng.Int64N(1<<17)-1<<16
		exponent := 31 - r.Shift
		high := (x<<max(exponent, 0)*int64(r.Multiplier) + 1<<30) >> 31
		got, want := r.Apply(x), away(math.Ldexp(float64(high), min(exponent, 0)))
		if got != want {
			t.Fatalf("%+v of %d: got %d, want %d", r, x, got, want)
		}
	}
}

// The portable target accepts a divisor by a bound. This tries every threshold
// with every runtime's rule.
func TestPortableChannelsRoundAlikeEverywhere(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	format := func() Format {
		bits := 2 + rng.IntN(7)
		return portable{}.Format(float32(math.Exp2(-8*rng.Float64())), rng.Int32N(2)*rng.Int32N(1<<bits), bits)
	}
	for range 3000 {
		in, out, largest := format(), format(), []int32{1, 2, 8, 63, 127}[rng.IntN(5)]
		ideal := math.Exp2(3 - 16*rng.Float64())
		step := ideal * float64(out.Scale) / float64(in.Scale)
		c := portable{}.Channel(in, out, step, largest)
		growth := c.Step() / step
		clips := largest == 127 && growth < 1-1e-5
		coarse := largest <= 8 && ideal < 0.01 && ideal > 1e-3 && math.Abs(growth-1) > 0.02
		if c.Factor*largest > 127 || clips || coarse {
			t.Fatalf("multiplier %v with codes to %d: factor %d, and the step grew by %v", ideal, largest, c.Factor, growth)
		}
		product := float32(in.Scale * c.Scale)
		m32, m64 := product/out.Scale, float64(in.Scale)*float64(c.Scale)/float64(out.Scale)
		for code := out.Min - out.Zero - 1; code <= out.Max-out.Zero; code++ {
			threshold := int64((float64(code)+0.5)/m64) / int64(c.Factor)
			for unit := threshold - 2; unit <= threshold+2; unit++ {
				acc := unit * int64(c.Factor)
				for rule, got := range map[string]int64{
					"single":           NewRescale(m64, 31, HalfUp).Apply(acc),
					"float32":          int64(math.RoundToEven(float64(float32(acc) * m32))),
					"float64":          away(float64(acc) * m64),
					"float32 product":  NewRescale(float64(product)/float64(out.Scale), 31, Double).Apply(acc),
					"float32 quotient": NewRescale(float64(m32), 31, Double).Apply(acc),
				} {
					want := c.Rescale.Apply(acc)
					if out.Saturate(got) != out.Saturate(want) {
						t.Fatalf("1/%v on %d: the %s rule gives %d, and ours %d", 1/m64, acc, rule, got, want)
					}
				}
			}
		}
	}
}

func TestCalibration(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	var pixels, normal, nothing recorders.Histogram
	for range 20000 {
		pixels.Record([]float32{float32(rng.IntN(250))})
		normal.Record([]float32{float32(rng.NormFloat64())})
	}
	nothing.Record([]float32{0})
	for _, target := range Targets()[:3] {
		input := OutputQuantizer{Bits: 8, Fixed: true}
		input.Calibrate(target, &pixels)
		if input.Format(target) != (Format{1, -128, -128, 127}) {
			t.Errorf("%s: pixels get the format %v, which does not keep them whole", target.Name(), input.Format(target))
		}
		// The best uniform step for a normal variable at 4 bits is 0.335 (Max, 1960).
		narrow := OutputQuantizer{Bits: 4}
		tolerance := map[bool]float64{false: 0.15, true: 0.5}[target.Name() == "fixedpoint"]
		narrow.Calibrate(target, &normal)
		if math.Abs(float64(narrow.Step)/0.335-1) > tolerance {
			t.Errorf("%s: a normal variable gets the step %v", target.Name(), narrow.Step)
		}
		narrow.Calibrate(target, &nothing)
		if !(narrow.Step > 0) {
			t.Errorf("%s: zeros get the step %v", target.Name(), narrow.Step)
		}
	}
}

func TestConfigLayerPrefersTheMostExactName(t *testing.T) {
	c := Config{Layers: map[string]LayerConfig{
		"*": {WeightBits: 2, OutputBits: 2}, "conv*": {WeightBits: 3}, "conv_1": {OutputBits: 5},
	}}
	for name, want := range map[string]LayerConfig{
		"dense":  {WeightBits: 2, OutputBits: 2},
		"conv_2": {WeightBits: 3, OutputBits: 2},
		"conv_1": {WeightBits: 3, OutputBits: 5},
	} {
		got := c.Layer(name)
		if got != want {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}
