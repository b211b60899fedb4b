package tflite_test

import (
	"bytes"
	"encoding/binary"
	"errors"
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
)

// inputsFor returns random codes, from faint to full strength, since a real
// model saturates on loud noise.
func inputsFor(file []byte, batch int) []tensor.Tensor {
	m := must(tflite.Read(file))
	inputs := nettest.Inputs(1, m, batch)
	for i, x := range inputs {
		if codes, ok := x.Data().([]int8); ok {
			zero := int(m.Inputs[i].Zero)
			for j, code := range codes {
				codes[j] = int8(zero + (int(code)-zero)/(1+j/m.Inputs[i].Size()%4))
			}
		}
	}
	return inputs
}

// matchMicro checks that every output of each file is TFLite Micro's.
func matchMicro(t *testing.T, paths []string, batch int) {
	t.Helper()
	var jobs []lite.Job
	for _, path := range paths {
		file := must(os.ReadFile(path))
		if _, err := tflite.Read(file); err != nil {
			t.Fatalf("%s: %v", filepath.Base(path), err)
		}
		jobs = append(jobs, lite.Job{File: file, Inputs: inputsFor(file, batch), Runtimes: []string{lite.Micro}})
	}
	for i, results := range lite.Run(t, jobs...) {
		outputs := run(must(tflite.Read(jobs[i].File)), jobs[i].Inputs)
		if err := compare(results[lite.Micro], outputs); err != nil {
			t.Errorf("%s: TFLite Micro: %v", filepath.Base(paths[i]), err)
		}
		if nettest.Liveliness(outputs[0]) == 0 {
			t.Errorf("%s: the output does not depend on the input", filepath.Base(paths[i]))
		}
	}
}

func TestReadCorpus(t *testing.T) {
	paths := slices.Concat(
		must(filepath.Glob(filepath.Join(oracle.Corpus(t, "mlperf-tiny"), "*_int8.tflite"))),
		must(filepath.Glob(filepath.Join(oracle.Corpus(t, "tflite"), "*.tflite"))))
	if len(paths) < 9 {
		t.Fatalf("found only %v", paths)
	}
	matchMicro(t, paths, 32)
}

func TestReadBack(t *testing.T) {
	for i, m := range slices.Concat(random("portable"), random("micro"), awkward("ethos-u")[:*networks]) {
		back, err := tflite.Read(written(t, m, tflite.Options{FloatIO: i%2 == 1}))
		if err != nil {
			t.Errorf("%s %s: %v", m.Target, m.Name, err)
			continue
		}
		inputs := nettest.Inputs(i, m, 8)
		if err := compare(lite.Result{Outputs: run(back, inputs)}, run(m, inputs)); err != nil {
			t.Errorf("%s %s: %v", m.Target, m.Name, err)
		}
		for j, y := range back.Outputs {
			want := m.Outputs[j]
			if y.Name != want.Name || y.Scale != want.Scale || y.Zero != want.Zero || !slices.Equal(y.Shape, want.Shape) {
				t.Errorf("%s %s: got output %v, want %v", m.Target, m.Name, y, want)
			}
		}
	}
}

func TestWhatIsReadBackCanBeWrittenAgain(t *testing.T) {
	for i, m := range sequences("micro") {
		back := must(tflite.Read(written(t, m, tflite.Options{})))
		if slices.ContainsFunc(back.Layers, func(l *integer.Layer) bool { return l.Name == "" }) {
			t.Errorf("%s %s: a layer has no name", m.Target, m.Name)
		}
		var file bytes.Buffer
		if err := tflite.Write(&file, back, tflite.Options{}); err != nil {
			t.Errorf("%s %s: %.200v", m.Target, m.Name, err)
			continue
		}
		inputs := nettest.Inputs(i, m, 8)
		again := must(tflite.Read(file.Bytes()))
		if err := compare(lite.Result{Outputs: run(again, inputs)}, run(m, inputs)); err != nil {
			t.Errorf("%s %s: %v", m.Target, m.Name, err)
		}
	}
}

func TestReadConverted(t *testing.T) {
	matchMicro(t, must(filepath.Glob("testdata/*_int*.tflite")), 64)
}

func TestReadEdges(t *testing.T) {
	floats, bytes := must(os.ReadFile("testdata/float_edges.tflite")), must(os.ReadFile("testdata/uint8_edges.tflite"))
	m := must(tflite.Read(floats))
	if m.Inputs[0].Name != "image" || m.Outputs[0].Name != "scores" {
		t.Errorf("got input %q and output %q, want image and scores", m.Inputs[0].Name, m.Outputs[0].Name)
	}
	codes := inputsFor(floats, 32)
	var unsigned []uint8
	for _, code := range nettest.Codes(codes[0]) {
		unsigned = append(unsigned, uint8(code+128))
	}
	results := lite.Run(t,
		lite.Job{File: floats, Inputs: []tensor.Tensor{m.Inputs[0].Real(codes[0])}, Runtimes: []string{lite.Micro}},
		lite.Job{
			File:     bytes,
			Inputs:   []tensor.Tensor{tensor.New(tensor.WithShape(codes[0].Shape()...), tensor.WithBacking(unsigned))},
			Runtimes: []string{lite.Micro},
		})
	if err := errors.Join(results[0][lite.Micro].Err, results[1][lite.Micro].Err); err != nil {
		t.Fatal(err)
	}
	reals, wantReals := m.Outputs[0].Real(run(m, codes)[0]), results[0][lite.Micro].Outputs[0]
	if !reals.Eq(wantReals) {
		t.Errorf("float32 edges: got %v, want %v", reals, wantReals)
	}
	want := results[1][lite.Micro].Outputs[0].Data().([]uint8)
	for i, code := range nettest.Codes(run(must(tflite.Read(bytes)), codes)[0]) {
		if code+128 != int32(want[i]) {
			t.Fatalf("uint8 edges: code %d is %d, want %d less 128", i, code, want[i])
		}
	}
}

func TestReadRefuses(t *testing.T) {
	for name, wants := range map[string][]string{
		"hybrid.tflite":      {"hybrid CONV_2D"},
		"unsupported.tflite": {"FLOOR", "and 1 more", "ARG_MAX", "L2_NORMALIZATION"},
		"open_batch.tflite":  {"batch size of 1"},
		"make_models.py":     {"not a TFLite model"},
	} {
		_, err := tflite.Read(must(os.ReadFile(filepath.Join("testdata", name))))
		for _, want := range wants {
			if err == nil || errors.Is(err, tflite.ErrFloat) || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got error %v, want one with %q", name, err, want)
			}
		}
	}
	for _, name := range []string{"testdata/classifier_float32.tflite", "testdata/classifier_float16.tflite"} {
		if _, err := tflite.Read(must(os.ReadFile(name))); !errors.Is(err, tflite.ErrFloat) {
			t.Errorf("%s: got error %v, want ErrFloat", name, err)
		}
	}
}

func seeds(t testing.TB) [][]byte {
	files := [][]byte{
		written(t, nettest.Network(3, target("micro"), nettest.Options{Steps: 20}), tflite.Options{FloatIO: true}),
	}
	models := []*integer.Model{
		sequences("micro")[4], softmax("micro", 0.1, 600),
		nettest.Network(5, target("ethos-u"), nettest.Options{Steps: 20, Coarse: true}),
	}
	for _, m := range models {
		files = append(files, written(t, m, tflite.Options{}))
	}
	for _, path := range must(filepath.Glob("testdata/*.tflite")) {
		files = append(files, must(os.ReadFile(path)))
	}
	return files
}

func readsSafely(t *testing.T, file []byte) {
	if m, err := tflite.Read(file); err == nil {
		if err := m.Validate(); err != nil {
			t.Errorf("read an invalid model: %v", err)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, file := range seeds(f) {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		defer oracle.Frugal(t)()
		readsSafely(t, file)
	})
}

// Small numbers in place of others pass the decoder, and reach the operators.
func TestReadDamaged(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, file := range seeds(t) {
		if _, err := tflite.Read(file[:len(file)/2]); err == nil {
			t.Error("read half a file")
		}
		for range 5 * *networks {
			damaged := slices.Clone(file)
			for range 1 + r.IntN(3) {
				value := []int{r.IntN(8) - 2, r.IntN(128), 1 << r.IntN(32)}[r.IntN(3)]
				binary.LittleEndian.PutUint32(damaged[r.IntN(len(file)/4)*4:], uint32(value))
			}
			readsSafely(t, damaged)
		}
	}
}
