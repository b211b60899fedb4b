package csource_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/board"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/quantizers"
)

var layers = flag.Int("layers", 48,
	"random weighted layers to run on a Cortex-M4; a third as many run as for a scalar core")

func pick[T any](r *rand.Rand, values ...T) T { return values[r.IntN(len(values))] }

// randomFormat returns a format of at most so many bits, anywhere in a byte.
func randomFormat(r *rand.Rand, bits int) quantizers.Format {
	levels := pick(r, int32(1)<<bits, 1<<bits, 1<<bits-3)
	least := pick(r, -128, 128-levels, -levels/2, r.Int32N(257-levels)-128)
	return quantizers.Format{Scale: 1, Min: least, Max: least + levels - 1, Zero: least + pick(r, 0, r.Int32N(levels))}
}

// randomWindow returns a window and the size of an input for it.
func randomWindow(r *rand.Rand) (w integer.Window, in, out []int) {
	for axis := range 2 {
		w.Size[axis], w.Stride[axis], w.Dilation[axis] = pick(r, 1, 2, 3, 3, 5), pick(r, 1, 1, 2), pick(r, 1, 1, 1, 2)
		outputs := pick(r, 1, 2, 3, 4, 7, 11)
		size := (outputs-1)*w.Stride[axis] + w.Span(axis)
		if r.IntN(3) > 0 {
			w.Pad[axis] = [2]int{(w.Span(axis) - 1) / 2, w.Span(axis) / 2}
		}
		in, out = append(in, size-w.Pad[axis][0]-w.Pad[axis][1]), append(out, outputs)
	}
	return w, in, out
}

// randomLayer returns a model of one convolution. The seeds take the kinds and the widths in turn.
func randomLayer(seed int) *integer.Model {
	r := rand.New(rand.NewPCG(uint64(seed), 21))
	widths := [][2]int{{8, 8}, {4, 4}, {4, 8}, {2, 3}}[seed/4%4]
	window, in, out := randomWindow(r)
	channels, filters := pick(r, 1, 3, 4, 7, 16, 18, 32, 53), pick(r, 1, 3, 4, 6, 8, 13)
	op := &integer.Conv{Window: window, Groups: 1, Weights: integer.Weights{Bits: widths[0]}}
	switch seed % 4 {
	case 0:
		channels = max(channels, 4)
		filters, op.Groups = channels*[]int{1, 1, 2, 1, 3}[seed/4%5], channels
	case 1: // a vector
		op.Dilation, op.Pad, in, out = [2]int{1, 1}, [2][2]int{}, window.Size[:], []int{1, 1}
	}
	if widths == [2]int{4, 8} && op.Groups == 1 { // only many weights stay packed beside such inputs
		channels += 40
		filters += 16 << 10 / (op.Taps() * channels)
	}
	x := &integer.Tensor{Shape: []int{in[0], in[1], channels}, Format: randomFormat(r, widths[1])}
	y := &integer.Tensor{Shape: append(out, filters), Format: randomFormat(r, pick(r, 8, 8, 4))}

	depth, half := op.Taps()*channels/op.Groups, 1<<(op.Bits-1)
	least := -half + pick(r, 0, 1, 1)
	for range depth * filters {
		op.Codes = append(op.Codes, int8(least+r.IntN(half-least)))
	}
	// The rescales spread the sums over the output's range.
	spread := math.Sqrt(float64(depth)) * float64(half) * float64(x.Max-x.Min)
	rounding, shared := pick(r, quantizers.Double, quantizers.HalfUp), r.IntN(4) == 0
	for c := range filters {
		factor := pick(r, 1, int32(128/half))
		scale := float64(y.Max-y.Min) / spread / float64(factor) * pick(r, 1, 0.5+r.Float64())
		channel := quantizers.Channel{Factor: factor, Scale: 1, Rescale: quantizers.NewRescale(scale, 31, rounding)}
		if shared && c > 0 {
			channel = op.Channels[0]
		}
		op.Channels, op.Bias = append(op.Channels, channel), append(op.Bias, int64(r.NormFloat64()*spread/4))
	}
	return oneLayer(op, x, y)
}

func oneLayer(op integer.Op, x, y *integer.Tensor) *integer.Model {
	return &integer.Model{
		Inputs: []*integer.Tensor{x}, Outputs: []*integer.Tensor{y},
		Layers: []*integer.Layer{{Name: "layer", Op: op, Inputs: []*integer.Tensor{x}, Output: y}},
	}
}

func TestRandomLayers(t *testing.T) {
	t.Parallel()
	var exports []export
	var text strings.Builder
	for seed := range *layers {
		exports = append(exports, withVectors(randomLayer(seed), fmt.Sprint("net", seed)))
		c, _ := exports[seed].text(t)
		text.WriteString(c)
	}
	kernels := []string{"_widen(", "_pack(", "_strip1(", "usada8", "bic ", "smmlar", "_nibbles_ties("}
	for _, kernel := range kernels {
		if !strings.Contains(text.String(), kernel) {
			t.Errorf("no layer has a kernel with %s", kernel)
		}
	}
	t.Run("Cortex-M4", func(t *testing.T) { compare(t, cortexM4, exports) })
	t.Run("unoptimized", func(t *testing.T) { compare(t, cortexM4, exports[4:8], "-O0") })
	t.Run("canaries", func(t *testing.T) { compare(t, cortexM4, exports[4:6], "-Os", "-fstack-protector-all") })
	t.Run("sanitizers", func(t *testing.T) { compare(t, sanitized, exports[:*layers/3], "-DSCALAR_CORE") })
	t.Run("Cortex-M0+", func(t *testing.T) { compare(t, emulated(board.M0), exports[*layers*2/3:]) })
}

// extremes returns an export whose test vectors begin with the least and the greatest input.
func extremes(m *integer.Model, name string) export {
	e, x := export{Model: m}, m.Inputs[0]
	e.Options.Name, e.TestVectors = name, nettest.Inputs(0, m, samples)
	codes := e.TestVectors[0].Data().([]int8)
	for i := range x.Size() {
		codes[i], codes[x.Size()+i] = int8(x.Min), int8(x.Max)
	}
	return e
}

// Sums that share a register must have room for the worst input, on either side of each limit.
func TestSumsAtTheirLimits(t *testing.T) {
	t.Parallel()
	const filters = 36
	var exports []export
	for i, test := range []struct{ bits, inputBits, weight, depth int }{
		{4, 4, -8, 28}, {4, 4, -8, 32}, {4, 4, 7, 36}, {4, 4, 7, 576}, {4, 4, -8, 512},
		{4, 8, -8, 508}, {4, 8, -8, 512}, {8, 8, -127, 516}, {8, 8, -127, 520}, {8, 8, -128, 8},
	} {
		half := int32(1) << (test.inputBits - 1)
		scale := 100 / float64(test.weight*test.depth) / float64(half)
		m := dense(test.depth, filters, test.bits, quantizers.NewRescale(math.Abs(scale), 31, quantizers.Double))
		m.Inputs[0].Format = quantizers.Format{Scale: 1, Min: -half, Max: half - 1}
		m.Layers[0].Weights().Codes = slices.Repeat([]int8{int8(test.weight)}, filters*test.depth)
		exports = append(exports, extremes(m, fmt.Sprint("limit", i)))
	}
	compare(t, cortexM4, exports)
}

// Products of int16 are summed in 32 bits, a few hundred at a time, unless their input has a zero point.
func TestWideSumsAtTheirLimits(t *testing.T) {
	t.Parallel()
	var exports []export
	for i, zero := range []int32{0, 9} {
		m := dense(771, 3, 8, quantizers.NewRescale(1.0/(1<<18), 15, quantizers.HalfUp))
		x, y := m.Inputs[0], m.Outputs[0]
		x.Type = integer.Int16
		x.Format = quantizers.Format{Scale: 1, Zero: zero, Min: math.MinInt16, Max: math.MaxInt16}
		y.Type, y.Format = x.Type, x.Format
		for k := range 771 {
			m.Layers[0].Weights().Codes[3*k] = math.MinInt8
		}
		exports = append(exports, withVectors(m, fmt.Sprint("wide", i)))
		for k := range x.Size() {
			exports[i].TestVectors[0].Data().([]int16)[k] = math.MinInt16
		}
	}
	compare(t, cortexM4, exports)
}

func TestFourBitsAreFaster(t *testing.T) {
	t.Parallel()
	var exports []export
	for _, bits := range []int{8, 4} {
		m := dense(144, 32, bits, quantizers.NewRescale(1.0/(1<<12), 31, quantizers.Double))
		m.Inputs[0].Shape[0], m.Outputs[0].Shape[0] = 16, 16
		m.Inputs[0].Format = quantizers.Format{Scale: 1, Min: -1 << (bits - 1), Max: 1<<(bits-1) - 1}
		exports = append(exports, withVectors(m, fmt.Sprint("bits", bits)))
	}
	counts := compare(t, cortexM4, exports)
	if counts[1].Cycles*4 > counts[0].Cycles*3 {
		t.Errorf("%d cycles at 4 bits and %d at 8, want a quarter fewer", counts[1].Cycles, counts[0].Cycles)
	}
}

func TestSmallModelsShareTheirKernels(t *testing.T) {
	t.Parallel()
	var exports []export
	for seed := range 8 {
		m := randomLayer(seed)
		m.Small = true
		exports = append(exports, withVectors(m, fmt.Sprint("net", seed)))
		c, _ := exports[seed].text(t)
		if strings.Contains(c, "layer0_constants") {
			t.Errorf("seed %d: the layer has a kernel of its own", seed)
		}
	}
	compare(t, cortexM4, exports)
}

// A channel that training has all but removed has a huge bias and a tiny multiplier.
func TestFadedChannelsKeepTheirLayerFast(t *testing.T) {
	t.Parallel()
	var exports []export
	for i, zero := range []int32{-128, 3, 127} {
		m := dense(8, 4, 8, quantizers.NewRescale(0.003, 31, quantizers.Double))
		m.Outputs[0].Zero = zero
		w := m.Layers[0].Weights()
		for c, bias := range []int64{1 << 30, 3 << 28, -3 << 28} { // one code, and two that end at a half
			w.Bias[c], w.Channels[c].Rescale = bias, quantizers.NewRescale(1.0/(1<<29), 31, quantizers.Double)
		}
		exports = append(exports, withVectors(m, fmt.Sprint("faded", i)))
		c, _ := exports[i].text(t)
		if !strings.Contains(c, "layer0_multiply") {
			t.Errorf("zero point %d: the layer has no kernel of its own", zero)
		}
	}
	compare(t, cortexM4, exports)
	compare(t, sanitized, exports, "-DSCALAR_CORE")
}

// A weight of −128 leaves a layer no form for the DSP extension, so an M4 takes that of the scalar cores.
func TestFlashCountsTheFormThatIsBuilt(t *testing.T) {
	t.Parallel()
	m := dense(8, 1024, 8, quantizers.NewRescale(0.003, 31, quantizers.Double))
	m.Inputs[0].Shape[0], m.Outputs[0].Shape[0] = 4, 4
	w := m.Layers[0].Weights()
	w.Codes[0], w.Channels[0].Rescale = math.MinInt8, quantizers.NewRescale(0.002, 31, quantizers.Double)
	bytes, estimate := flash(t, m), must(csource.CortexM4.Flash(m))
	if bytes > estimate {
		t.Errorf("it takes %d bytes, want at most the estimate, %d", bytes, estimate)
	}
}
