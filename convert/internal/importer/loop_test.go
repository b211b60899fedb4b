package importer_test

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/layers"
)

// The files are from testdata/make_loops.py.
func TestLoops(t *testing.T) {
	cells := map[string]int{"GRU": 3, "LSTM": 1, "SimpleRNN": 1}
	want := map[string]map[string]int{
		"keras2_cells.onnx": cells, "keras2_cells.tflite": cells,
		"keras3_cells.onnx": cells, "keras3_cells.tflite": cells,
		"scan.onnx":       {"SimpleRNN": 1},
		"stateful.tflite": {"LSTM": 1, "GRU": 1}, // whose samples are one sequence, here and in LiteRT
	}
	var paths []string
	for name := range want {
		paths = append(paths, filepath.Join("testdata", "loops", name))
	}
	for _, c := range openAll(t, paths) {
		name := filepath.Base(c.path)
		t.Run(name, func(t *testing.T) {
			c.checkFloat(t, c.model)
			got := map[string]int{}
			for _, l := range c.model.Layers() {
				class := layers.Class(l)
				if cells[class] > 0 || class == "Dense" {
					got[class]++
				}
			}
			if !maps.Equal(got, want[name]) || c.model.Stateful() != (name == "stateful.tflite") {
				t.Errorf("got the layers %v, want %v; stateful: %t", got, want[name], c.model.Stateful())
			}
		})
	}
}

// Each file has one kind of operator exchanged for another, so that its loops are no longer cells.
func TestOtherLoopsAreRefused(t *testing.T) {
	const opType = "\x22" // the field of a node, before the length of its text
	for _, c := range [][3]string{
		{"keras3_cells.onnx", "\x03Sub", "\x03Add"},
		{"keras3_cells.onnx", "\x03Mul", "\x03Add"},
		{"keras2_cells.onnx", "\x03Mul", "\x03Max"},
		{"scan.onnx", "\x04Relu", "\x04Sqrt"},
		{"scan.onnx", "\x03Add", "\x03Mul"},
	} {
		file := must(os.ReadFile(filepath.Join("testdata", "loops", c[0])))
		path := filepath.Join(t.TempDir(), c[0])
		must(0, os.WriteFile(path, bytes.ReplaceAll(file, []byte(opType+c[1]), []byte(opType+c[2])), 0o600))
		_, err := convert.Open(path)
		if err == nil || !strings.Contains(err.Error(), "want a loop that is") {
			t.Errorf("%q: got error %v", c, err)
		}
	}
}
