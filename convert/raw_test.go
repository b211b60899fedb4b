package convert_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/convert/onnx"
	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/oracle/lite"
)

// rawCases exports each way to fold a scaling, with the inputs as the device gives them.
func rawCases(t *testing.T, write func(io.Writer, *integer.Model) error) (cases []nettest.Case) {
	t.Helper()
	for _, raw := range nettest.RawCases() {
		m := must(raw.Model.WithRawInputs(raw.Type))
		c := nettest.NewCase(t, m, 64, write)
		if m.Inputs[0].Unsigned {
			c.Inputs[0] = integer.Unsign(c.Inputs[0])
		}
		cases = append(cases, c)
	}
	return cases
}

func TestRawInputsInONNXRuntime(t *testing.T) {
	t.Parallel()
	write := func(w io.Writer, m *integer.Model) error { return onnx.Write(w, m, onnx.Options{}) }
	nettest.Agree(t, "onnx/testdata/run.py", rawCases(t, write))
}

func TestRawInputsInTFLite(t *testing.T) {
	t.Parallel()
	cases := rawCases(t, func(w io.Writer, m *integer.Model) error { return tflite.Write(w, m, tflite.Options{}) })
	var jobs []lite.Job
	for _, c := range cases {
		runtimes := []string{lite.Micro, lite.Reference, lite.Default}
		jobs = append(jobs, lite.Job{File: c.File, Inputs: c.Inputs, Runtimes: runtimes})
		if _, err := tflite.Read(c.File); err != nil {
			t.Errorf("%s: %v", c.Name, err)
		}
	}
	for i, results := range lite.Run(t, jobs...) {
		for runtime, got := range results {
			if got.Err != nil || !slices.Equal(nettest.Codes(got.Outputs[0]), nettest.Codes(cases[i].Want[0])) {
				t.Errorf("%s differs on %s: %v", cases[i].Name, runtime, got.Err)
			}
		}
	}
}

// The example of a library is what runs them here, under the strictest warnings.
func TestRawInputsInC(t *testing.T) {
	t.Parallel()
	for _, raw := range nettest.RawCases() {
		m, dir := must(raw.Model.WithRawInputs(raw.Type)), filepath.Join(t.TempDir(), "raw")
		if err := convert.ExportLibrary(m, dir, convert.Options{TestVectors: nettest.Inputs(0, m, 64)}); err != nil {
			t.Fatal(err)
		}
		if !bytes.Contains(must(os.ReadFile(dir+"/src/raw.h")), []byte("raw_run(const "+raw.Type+"_t *input")) {
			t.Errorf("%s: the header does not take %s", m.Name, raw.Type)
		}
		constants := must(csource.Size(m)).Constants
		if constants > 10<<10 {
			t.Errorf("%s: its tables take %d bytes", m.Name, constants)
		}
		oracle.Run(t, "gcc", "-std=c99", "-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror",
			"-I", dir+"/src", dir+"/src/raw.c", dir+"/examples/main.c", "-o", dir+"/self_test")
		oracle.Run(t, dir+"/self_test")
	}
}

func TestFilesKeepTheScaling(t *testing.T) {
	for _, raw := range nettest.RawCases() {
		for _, name := range []string{"m.npz", "m.tflite"} {
			path := filepath.Join(t.TempDir(), name)
			if err := convert.Export(raw.Model, path); err != nil {
				t.Fatal(err)
			}
			got := must(convert.Open(path)).Frozen.InputScaling
			if !reflect.DeepEqual(got, raw.Model.InputScaling) {
				t.Errorf("%s: want %v, got %v", name, raw.Model.InputScaling, got)
			}
		}
	}
}

func TestFailureLeavesNoFolder(t *testing.T) {
	root := t.TempDir()
	library := must(convert.PlanLibrary(filepath.Join(root, "libraries", "net")))
	unwritable := convert.File{Path: filepath.Join(root, "absent", "net.c")}
	if convert.WriteFiles(library.Files([]convert.File{unwritable})...) == nil {
		t.Fatal("a file was written into no folder")
	}
	left := must(os.ReadDir(root))
	if len(left) > 0 {
		t.Errorf("left behind %v", left)
	}
}
