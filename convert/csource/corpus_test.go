package csource_test

import (
	"fmt"
	"math"
	"os"
	"testing"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/board"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/quantizers"
)

var mlperfTiny = []string{"ad", "kws", "resnet8", "sww", "vww"}

func mlperfPath(t testing.TB, name string) string {
	return oracle.Corpus(t, "mlperf-tiny/"+name+"_int8.tflite")
}

func mlperfModel(t testing.TB, name string) *integer.Model {
	return must(tflite.Read(must(os.ReadFile(mlperfPath(t, name)))))
}

// microArena returns the bytes of the arena that TFLite Micro uses.
func microArena(t testing.TB, name string) (bytes int) {
	must(fmt.Sscan(string(oracle.Python(t, oracle.Runtimes, "testdata/micro.py", mlperfPath(t, name))), &bytes))
	return bytes
}

// narrowResNet returns ResNet-8 as the portable target would store it with 4-bit
// weights in all but its first and last layers.
func narrowResNet(t testing.TB) *integer.Model {
	const shrink = 127.0 / 7
	m := mlperfModel(t, "resnet8")
	for _, l := range m.Layers[1:] {
		op, ok := l.Op.(*integer.Conv)
		if !ok {
			continue
		}
		op.Bits = 4
		for i, code := range op.Codes {
			op.Codes[i] = int8(math.Round(float64(code) / shrink))
		}
		for c, channel := range op.Channels {
			op.Bias[c] = int64(math.Round(float64(op.Bias[c]) / shrink))
			op.Channels[c] = quantizers.Targets()[0].Channel(l.Inputs[0].Format, l.Output.Format,
				channel.Step()*shrink, 7)
		}
	}
	return m
}

// flash returns the bytes of code and constants that m adds to a Cortex-M4
// program, with the library routines that it calls.
func flash(t *testing.T, m *integer.Model) int {
	dir := t.TempDir()
	source := export{m, csource.Options{Name: "model"}}.write(t, dir)
	oracle.Run(t, board.M4.Compiler, "--version")
	bytes, variables, err := board.M4.Size(dir, "model_run", "-O2", source)
	if err != nil || variables != 0 {
		t.Errorf("got %d bytes of variables and the error %v, want neither", variables, err)
	}
	return bytes
}

func TestArenaIsNoLargerThanMicros(t *testing.T) {
	for _, name := range mlperfTiny {
		m := mlperfModel(t, name)
		ours := must(csource.Size(m)).Arena
		// TFLite Micro's arena also holds the input and the output.
		withPorts := ours + m.Inputs[0].Bytes() + m.Outputs[0].Bytes()
		theirs := microArena(t, name)
		t.Logf("%s: arena of %d bytes, %d with the input and output; TFLite Micro's %d", name, ours, withPorts, theirs)
		if withPorts > theirs {
			t.Errorf("%s needs more RAM than in TFLite Micro", name)
		}
	}
}

func TestNarrowResNetTakesLittleFlash(t *testing.T) {
	m := narrowResNet(t)
	m.Small = true
	got, constants := flash(t, m), must(csource.Size(m)).Constants
	file := len(must(os.ReadFile(mlperfPath(t, "resnet8"))))
	if got*100 > file*55 {
		t.Errorf("it takes %d bytes, want at most 55%% of %d", got, file)
	}
	rest := got - constants
	if rest < 0 || rest > 10<<10 {
		t.Errorf("Size counts %d of %d bytes, want all but a few kilobytes of code", constants, got)
	}
}

// TestMLPerfOnCortexM4 wants a fifth fewer cycles than the best published results, or for the streaming
// model half of CMSIS-NN's, in no more flash than CMSIS-NN 99f736a takes.
func TestMLPerfOnCortexM4(t *testing.T) {
	t.Parallel()
	cycles := []int{390_000, 4_200_000, 15_800_000, 1_300_000, 8_600_000}
	flashes := []int{275_000, 52_000, 101_000, 78_000, 267_000}
	var exports []export
	for _, name := range mlperfTiny {
		exports = append(exports, withVectors(mlperfModel(t, name).Pruned(), name))
	}
	for i, count := range compare(t, cortexM4, exports) {
		name, m := mlperfTiny[i], exports[i].Model
		if count.Cycles == 0 || count.Cycles > cycles[i] {
			t.Errorf("%s takes %d cycles, want at most %d", name, count.Cycles, cycles[i])
		}
		bytes, estimate := flash(t, m), must(csource.CortexM4.Flash(m))
		if bytes > min(flashes[i], estimate) {
			t.Errorf("%s takes %d bytes, want at most %d and the estimate, %d", name, bytes, flashes[i], estimate)
		}
	}
}

// TestKeywordsOnScalarCores compares with the instructions of CMSIS-NN 99f736a at its best.
// It fails if the compiler spills a kernel's sums.
func TestKeywordsOnScalarCores(t *testing.T) {
	t.Parallel()
	m := mlperfModel(t, "kws")
	exports := []export{{m, csource.Options{Name: "kws", TestVectors: nettest.Inputs(0, m, 1)}}}
	for core, theirs := range map[board.Core]int{board.M0: 24_900_000, board.RV32: 15_800_000} {
		ours := compare(t, emulated(core), exports)[0].Instructions
		if ours == 0 || ours*4 > theirs*3 {
			t.Errorf("%s: %d instructions, want a quarter fewer than %d", core.Name, ours, theirs)
		}
	}
}

func microExample(t *testing.T, name string) *integer.Model {
	return must(tflite.Read(must(os.ReadFile(oracle.Corpus(t, "tflite/"+name+".tflite")))))
}

func TestMicrosExamples(t *testing.T) {
	t.Parallel()
	var exports []export
	for _, name := range []string{"hello_world", "micro_speech", "mnist_lstm", "person_detect"} {
		exports = append(exports, withVectors(microExample(t, name), name))
	}
	compare(t, sanitized, exports)
	// The LSTM's 28 steps share their weights and their few tables of 128 KiB.
	got := must(csource.Size(exports[2].Model)).Constants
	if got > 512<<10 {
		t.Errorf("the LSTM's constants take %d bytes", got)
	}
}
