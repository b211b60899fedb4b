package quantizeml_test

import (
	"flag"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/onnx"
	"github.com/go-qat/qat/convert/quantizeml"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

var rounds = flag.Int("rounds", 1, "times to draw the formats of each of QuantizeML's layers")

// numbered returns the batches x0, x1, ... or y0, y1, ...
func numbered(arrays map[string]npy.Array, prefix string) (batches []tensor.Tensor) {
	for i := 0; arrays[fmt.Sprint(prefix, i)].Data != nil; i++ {
		batches = append(batches, batch(arrays[fmt.Sprint(prefix, i)]))
	}
	return batches
}

// TestEveryLayer runs on files whose script fails unless they hold every quantized class.
func TestEveryLayer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	oracle.Python(t, oracle.TensorFlow, "testdata/layers.py", dir, fmt.Sprint(*rounds))
	var cases []nettest.Case
	for _, path := range must(filepath.Glob(filepath.Join(dir, "*.h5"))) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			arrays := must(npy.ReadFile(strings.TrimSuffix(path, "h5") + "npz"))
			x, want := numbered(arrays, "x"), numbered(arrays, "y")
			var o keras.Options
			for _, input := range x {
				o.InputShapes = append(o.InputShapes, input.Shape()[1:])
			}
			m, err := keras.Load(path, o)
			if err != nil {
				t.Fatal(err)
			}
			// The float layers differ from QuantizeML's only in the order of their sums.
			f := arrays["f0"]
			if f.Data != nil && !(distance(must(cpu.Predict(plans.Float(m), x...))[0], f) < 1e-5) {
				t.Error("the float model differs from QuantizeML's")
			}
			if want == nil {
				return
			}
			frozen, err := convert.Freeze(m)
			if err != nil {
				t.Fatal(err)
			}
			for i, y := range must(must(integer.NewEngine(frozen)).Predict(x...)) {
				if !y.Shape().Eq(want[i].Shape()) || !slices.Equal(y.Data().([]float32), want[i].Data().([]float32)) {
					t.Errorf("%s gives\n%.9v, want\n%.9v", frozen.Outputs[i].Name, y.Data(), want[i].Data())
				}
			}
			checkRescales(t, frozen, arrays)
			if !strings.Contains(path, "sequences") { // whose recurrence is emulated
				write := func(w io.Writer, m *integer.Model) error { return onnx.Write(w, m, onnx.Options{}) }
				cases = append(cases, nettest.NewCase(t, frozen, 4, write))
			}

			set := &data.Set{Train: must(data.FromTensors(x, want))}
			must(train.Fit(t.Context(), m, set, train.Options{Epochs: 1, Loss: "mse"}))
			if _, err := convert.Freeze(m); err != nil || quantizeml.Origin(m) != nil {
				t.Errorf("after training: error %v, or the model is as in the file", err)
			}
		})
	}
	nettest.Agree(t, "../onnx/testdata/run.py", cases)
}

// checkRescales compares the multiplier and the shift that end each layer with
// those that QuantizeML recorded.
func checkRescales(t *testing.T, m *integer.Model, records map[string]npy.Array) {
	t.Helper()
	last := map[string]*integer.Weights{}
	for _, l := range m.Layers {
		w := l.Weights()
		if w != nil && records[l.Name+".shift"].Data != nil && !strings.Contains(l.Name, "recurrent") {
			last[l.Name] = w
		}
	}
	for name, w := range last {
		shifts, multipliers := records[name+".shift"].Float32(), []float32{1}
		a := records[name+".multiplier"]
		if a.Data != nil {
			multipliers = a.Float32()
		}
		for c, channel := range w.Channels {
			// The device has no left shift, which goes into its multiplier.
			shift, multiplier := int(shifts[c%len(shifts)]), uint32(multipliers[c%len(multipliers)])
			r := channel.Rescale
			if r.Shift != max(-shift, 0) || uint32(r.Multiplier) != multiplier<<max(shift, 0) {
				t.Errorf("%s, channel %d: got %+v, want %d shifted left by %d", name, c, r, multiplier, shift)
			}
		}
	}
}
