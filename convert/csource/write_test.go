package csource_test

import (
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/convert/quantizeml"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/board"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/quantizers"
)

var networks = flag.Int("networks", 18,
	"random networks to run under the sanitizers; fewer run on each other machine")

// network takes the targets in turn. Half of those that can be are 16 bits wide.
func network(seed int) *integer.Model {
	targets := quantizers.Targets()
	target, round := targets[seed%len(targets)], seed/len(targets)
	return nettest.Network(seed, target, nettest.Options{
		Steps: 10, Wide: target.MaxActivationBits() == 16 && round%2 == 1, Softmax: round%3 != 2,
	})
}

func TestSequences(t *testing.T) {
	var exports []export
	for seed := range 12 {
		e := withVectors(nettest.Sequence(seed, quantizers.Targets()[2], nettest.Options{Wide: seed%3 == 2}),
			fmt.Sprint("net", seed))
		e.Scratch = seed / 8 * 300
		exports = append(exports, e)
	}
	t.Run("sanitizers", func(t *testing.T) { compare(t, sanitized, exports) })
	t.Run("Cortex-M4", func(t *testing.T) { compare(t, cortexM4, exports[:4]) })
}

func TestMixedWidths(t *testing.T) {
	perAxis := must(quantizeml.Read(must(os.ReadFile("../quantizeml/testdata/residual-4-axis.h5"))))
	exports := []export{withVectors(perAxis, "imported")}
	for seed := range 5 {
		exports = append(exports, withVectors(nettest.Mixed(seed), fmt.Sprint("net", seed)))
	}
	t.Run("sanitizers", func(t *testing.T) { compare(t, sanitized, exports) })
	t.Run("Cortex-M4", func(t *testing.T) { compare(t, cortexM4, exports[:2]) })
}

func TestRandomNetworks(t *testing.T) {
	n := *networks
	for _, test := range []struct {
		name       string
		run        machine
		first, end int
	}{
		{"sanitizers", sanitized, 0, n}, {"optimized", host("-O2"), n, n + n/3},
		{"Cortex-M4", cortexM4, 0, n / 3}, {"Cortex-M55", cortexM55, n / 3, n},
		{"Cortex-M0+", emulated(board.M0), n / 3, n / 2}, {"RV32IMC", emulated(board.RV32), n / 2, 2 * n / 3},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			var exports []export
			for seed := test.first; seed < test.end; seed++ {
				exports = append(exports, withVectors(network(seed), fmt.Sprint("net", seed)))
			}
			for together := range slices.Chunk(exports, 12) {
				compare(t, test.run, together)
			}
		})
	}
}

func TestNamesStayText(t *testing.T) {
	names := []string{
		"*/ #include <missing.h>", "a??/\n#error", `ends in \`, "/* open", "*\\\n/", "??=error", "nul\x00\r\xff",
		"слой\u202e", "{{.}} %s",
	}
	m := nettest.Network(4, quantizers.Targets()[0], nettest.Options{Steps: 2 * len(names)})
	m.Name = strings.Join(names, "")
	for i, l := range m.Layers {
		l.Name = names[i%len(names)]
		for _, x := range append(slices.Clone(l.Inputs), l.Output) {
			x.Name = m.Name
		}
	}
	compare(t, host(""), []export{withVectors(m, "named")})

	// A program prints the classes as they were given, but for the text after a NUL.
	dir := t.TempDir()
	_, h := export{m, csource.Options{Classes: names, Remarks: names}}.text(t)
	writeFile(t, dir, "model.h", h)
	source := writeFile(t, dir, "main.c", `#include <stdio.h>
#include "model.h"
static const char *const classes[] = MODEL_CLASSES;
int main(void) {
    for (size_t i = 0; i < sizeof classes / sizeof *classes; i++) printf("%s|", classes[i]);
    return 0;
}
`)
	oracle.Run(t, "gcc", append(slices.Clone(strict), source, "-o", source+".exe")...)
	got := string(oracle.Run(t, source+".exe"))
	want := strings.Replace(strings.Join(names, "|"), "\x00\r\xff", "", 1) + "|"
	if got != want {
		t.Errorf("got the classes %q, want %q", got, want)
	}
}

func TestFileNames(t *testing.T) {
	m := network(0)
	functions := map[string]string{
		"": "model_run", "Wake-word v1.2": "Wake_word_v1_2_run", "4bit": "model_4bit_run",
		"__x": "model_x_run", "modèle": "mod_le_run", "layer0": "layer0_run",
	}
	for name, function := range functions {
		c, h := export{m, csource.Options{Name: name}}.text(t)
		if !strings.Contains(h, "void "+function+"(") {
			t.Errorf("name %q: the header does not declare %s", name, function)
		}
		dir := t.TempDir()
		if name == "" {
			name = "model"
		}
		writeFile(t, dir, name+".h", h)
		oracle.Run(t, "gcc", append(slices.Clone(strict), "-fsyntax-only", writeFile(t, dir, "source.c", c))...)
	}
}

func TestRefusalsWriteNothing(t *testing.T) {
	m := network(0)
	for _, test := range []struct {
		export
		want string
	}{
		{export{m, csource.Options{Name: `a"b`}}, "file name"},
		{export{m, csource.Options{Name: "a\n#error"}}, "file name"},
		{export{m, csource.Options{Name: "a??-"}}, "file name"},
		{export{m, csource.Options{Scratch: -1}}, "at least 1 byte"},
		{export{m, csource.Options{TestVectors: []tensor.Tensor{tensor.New(tensor.WithBacking([]float32{1, 2}))}}},
			"test vectors"},
		{export{&integer.Model{Inputs: m.Inputs, Outputs: m.Outputs}, csource.Options{}}, "before it is computed"},
	} {
		var out strings.Builder
		if err := csource.Write(&out, &out, test.Model, test.Options); err == nil ||
			!strings.Contains(err.Error(), test.want) || out.Len() > 0 {
			t.Errorf("got error %v and %d bytes, want %q and none", err, out.Len(), test.want)
		}
	}
}

// dense returns a model of one dense layer whose weights take every value that fits.
func dense(depth, n, bits int, r quantizers.Rescale) *integer.Model {
	f := quantizers.Format{Scale: 1, Zero: 3, Min: -128, Max: 127}
	x, y := &integer.Tensor{Shape: []int{5, depth}, Format: f}, &integer.Tensor{Shape: []int{5, n}, Format: f}
	op := &integer.Dense{Weights: integer.Weights{
		Bits: bits, Bias: make([]int64, n),
		Channels: slices.Repeat([]quantizers.Channel{{Factor: 1, Scale: 1, Rescale: r}}, n),
	}}
	for i := range depth * n {
		op.Codes = append(op.Codes, int8(i*37)<<(8-bits)>>(8-bits))
	}
	return oneLayer(op, x, y)
}

func TestWeightsTakeTheirTrueWidth(t *testing.T) {
	const depth, n = 43, 7
	var exports []export
	for bits := 2; bits <= 8; bits++ {
		m := dense(depth, n, bits, quantizers.Rescale{Multiplier: 1, Shift: bits + 2})
		// Each channel has a byte of bias, and they share a byte each of multiplier and shift.
		got, want := must(csource.Size(m)).Constants, n*((depth*bits+7)/8+1)+2
		if got != want {
			t.Errorf("%d bits: constants take %d bytes, want %d", bits, got, want)
		}
		exports = append(exports, withVectors(m, fmt.Sprint("bits", bits)))
	}
	compare(t, sanitized, exports)
}

func TestExtremeAccumulators(t *testing.T) {
	var exports []export
	for i, r := range []quantizers.Rescale{
		{Multiplier: math.MaxInt32},
		{Multiplier: math.MaxInt32, Shift: 32, Rounding: quantizers.Double},
		{Multiplier: math.MaxInt32, Shift: 62, Rounding: quantizers.Double},
		{Multiplier: 1 << 30, Shift: 32, Rounding: quantizers.Double}, // every other sum is a tie
		{Shift: 31},
	} {
		m := dense(1, 4, 2, r)
		op := m.Layers[0].Op.(*integer.Dense)
		op.Codes, op.Bias = []int8{0, 0, 1, -2}, []int64{math.MaxInt32, math.MinInt32, 0, -1}
		exports = append(exports, withVectors(m, fmt.Sprint("extreme", i)))
	}
	compare(t, sanitized, exports)
}

func TestOutputsThatNoLayerWrites(t *testing.T) {
	f := quantizers.Format{Scale: 1, Min: -128, Max: 127}
	x, unused := &integer.Tensor{Shape: []int{2, 3}, Format: f}, &integer.Tensor{Shape: []int{1}, Format: f}
	flat := &integer.Tensor{Shape: []int{6}, Format: f}
	constant := &integer.Tensor{Shape: []int{2}, Format: f, Constant: []int32{-7, 9}}
	m := &integer.Model{
		Inputs: []*integer.Tensor{unused, x}, Outputs: []*integer.Tensor{flat, x, constant, flat},
		Layers: []*integer.Layer{{Op: &integer.Reshape{}, Inputs: []*integer.Tensor{x}, Output: flat}},
	}
	twice := dense(3, 2, 8, quantizers.Rescale{Multiplier: 1, Shift: 8})
	twice.Outputs = append(twice.Outputs, twice.Outputs[0])
	compare(t, sanitized, []export{withVectors(m, "copies"), withVectors(twice, "twice")})
}

func TestSelfTestNoticesAWrongWeight(t *testing.T) {
	dir := t.TempDir()
	c, h := withVectors(dense(8, 2, 8, quantizers.Rescale{Multiplier: 1, Shift: 9}), "model").text(t)
	writeFile(t, dir, "model.h", h)
	c = regexp.MustCompile(`(_weights\[\] IN_FLASH = \{\s+)0,`).ReplaceAllString(c, "${1}100,") + `
#include <stdio.h>
int main(void) { static char arena[MODEL_ARENA_BYTES]; return printf("%d", (int)model_self_test(arena)) < 0; }
`
	got := string(host("")(t, []string{writeFile(t, dir, "model.c", c)}))
	if got != fmt.Sprint(samples) {
		t.Errorf("%s vectors fail, want all %d", got, samples)
	}
}

// TestNeedsNoLibrary builds for a core without floating point or division, where
// any such operation would show as a call.
func TestNeedsNoLibrary(t *testing.T) {
	allowed := regexp.MustCompile(`^(mem(cpy|set|move)|__aeabi_(u?idiv(mod)?|l(mul|lsl|asr|lsr)))$`)
	dir := t.TempDir()
	for seed := range 3 {
		object := filepath.Join(dir, "model.o")
		source := export{network(seed), csource.Options{Name: "model"}}.write(t, dir)
		oracle.Run(t, "arm-none-eabi-gcc",
			append(slices.Clone(strict), "-mcpu=cortex-m0", "-Os", "-c", source, "-o", object)...)
		for _, symbol := range strings.Fields(string(oracle.Run(t, "arm-none-eabi-nm", "-uj", object))) {
			if !allowed.MatchString(symbol) {
				t.Errorf("seed %d: the code calls %s", seed, symbol)
			}
		}
	}
}

func TestWriteReportsItsWriters(t *testing.T) {
	r, closed := io.Pipe()
	r.CloseWithError(io.ErrShortWrite)
	for _, w := range [][2]io.Writer{{closed, io.Discard}, {io.Discard, closed}} {
		if err := csource.Write(w[0], w[1], network(1), csource.Options{}); err == nil {
			t.Error("a failed write went unnoticed")
		}
	}
}

// vector returns a dense layer of one row, with random weights.
func vector(depth, n, bits int) *integer.Model {
	m := dense(depth, n, bits, quantizers.Rescale{Multiplier: 1, Shift: bits + 4})
	m.Inputs[0].Shape, m.Outputs[0].Shape = []int{depth}, []int{n}
	r, codes := rand.New(rand.NewPCG(1, 2)), m.Layers[0].Weights().Codes
	for i := range codes {
		codes[i] = int8(r.Int()) >> (8 - bits)
	}
	return m
}

func TestLongVectorsNeedLittleRAM(t *testing.T) {
	var exports []export
	for bits := 2; bits <= 8; bits++ {
		m := vector(1021+bits*50, 35, bits)
		arena := must(csource.Size(m)).Arena
		if arena > 800 {
			t.Errorf("%d bits: the arena has %d bytes", bits, arena)
		}
		e := withVectors(m, fmt.Sprint("bits", bits))
		e.Scratch = bits % 2 * 5000
		exports = append(exports, e)
	}
	compare(t, sanitized, exports)
	compare(t, cortexM4, exports[4:])
}
