package floatmodel_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/onnx/floatmodel"
	"github.com/go-qat/qat/convert/onnx/internal/wire"
	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestPyTorchModels(t *testing.T) {
	dir := t.TempDir()
	oracle.Python(t, oracle.Torch, "testdata/export.py", dir)
	oracle.Python(t, oracle.Runtimes, "testdata/run.py", dir)
	for _, name := range []string{"resnet18", "mobilenet_v2", "mobilenet_v3", "medley", "shuffled"} {
		t.Run(name, func(t *testing.T) {
			opened, err := convert.Open(filepath.Join(dir, name+".onnx"))
			if err != nil {
				t.Fatal(err)
			}
			arrays := must(npy.ReadFile(filepath.Join(dir, name+".npz")))
			x := tensor.New(tensor.WithShape(arrays["x0"].Shape...), tensor.WithBacking(arrays["x0"].Data))
			for i, y := range must(opened.Model.Predict(x)) {
				want := arrays[fmt.Sprint("y", i)]
				if !slices.Equal(y.Shape(), want.Shape) {
					t.Fatalf("output %d has shape %v, want %v", i, y.Shape(), want.Shape)
				}
				// Sums in float32 depend on their order.
				tolerance := 1e-4 * float64(slices.Max(want.Float32())-slices.Min(want.Float32()))
				for j, got := range y.Data().([]float32) {
					if !(math.Abs(float64(got-want.Float32()[j])) <= tolerance) {
						t.Fatalf("element %d of output %d is %v, want %v", j, i, got, want.Float32()[j])
					}
				}
			}
			for _, target := range quantizers.Targets()[:2] {
				config := quantizers.Config{Target: target.Name()}
				if _, err := train.Rehearse(t.Context(), opened.Model, config); err != nil {
					t.Errorf("%s: %v", target.Name(), err)
				}
			}
		})
	}
	t.Run("damaged", func(t *testing.T) {
		file := must(os.ReadFile(filepath.Join(dir, "medley.onnx")))
		for want, data := range map[string][]byte{
			"truncated":        file[:len(file)/2],
			`["Erf1"]`:         []byte(strings.ReplaceAll(string(file), "Tanh", "Erf1")),
			"medley.onnx.data": file,
		} {
			if _, err := floatmodel.Read(data, os.DirFS(t.TempDir())); err == nil ||
				!strings.Contains(err.Error(), want) {
				t.Errorf("got error %v, want one with %s", err, want)
			}
		}
	})
}

// FuzzRead passes if a file is refused, or else gives a model with a plan.
func FuzzRead(f *testing.F) {
	f.Add(must(os.ReadFile("testdata/tiny.onnx")))
	f.Fuzz(func(t *testing.T, data []byte) {
		defer oracle.Frugal(t)()
		if m, err := floatmodel.Read(data, nil); err == nil && len(plans.Of(m).Outputs) == 0 {
			t.Error("the model has no output")
		}
	})
}

// tiny returns a model with an input x of shape [1 4], the nodes, and the output y.
func tiny(nodes ...wire.Message) []byte {
	dim := func(n int) wire.Message { return wire.Message{}.AddInts(wire.DimValue, n) }
	tensorType := wire.Message{}.AddInts(wire.TensorTypeElemType, int(wire.Float)).
		Add(wire.TensorTypeShape, wire.Message{}.Add(wire.ShapeDim, dim(1), dim(4)))
	input := wire.Message{}.AddText(wire.ValueInfoName, "x").
		Add(wire.ValueInfoType, wire.Message{}.Add(wire.TypeTensorType, tensorType))
	g := wire.Message{}.Add(wire.GraphNode, nodes...).Add(wire.GraphInput, input).
		Add(wire.GraphOutput, wire.Message{}.AddText(wire.ValueInfoName, "y"))
	return wire.Message{}.Add(wire.ModelGraph, g)
}

func newNode(op, output string, inputs ...string) wire.Message {
	return wire.Message{}.AddText(wire.NodeOpType, op).AddText(wire.NodeInput, inputs...).AddText(wire.NodeOutput, output)
}

func TestRefusalNamesTheOutputsBeforeIt(t *testing.T) {
	file := tiny(
		newNode("Relu", "boxes", "x"), newNode("Sigmoid", "scores", "x"), newNode("Loop", "unused", "x"),
		newNode("NonMaxSuppression", "kept", "scores"), newNode("Gather", "y", "boxes", "kept"))
	const want = `got ["NonMaxSuppression"]; to end the model before that, give --outputs "scores,boxes"`
	if _, err := floatmodel.Read(file, nil); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %s", err, want)
	}
	outputs := []string{"scores", "boxes"}
	got := must(floatmodel.Read(file, nil, floatmodel.Options{Outputs: outputs})).OutputNames()
	if !slices.Equal(got, outputs) {
		t.Errorf("got the outputs %q, want %q", got, outputs)
	}
}

func TestRoundingTwiceToOneGridIsOneLayer(t *testing.T) {
	two := wire.Message{}.AddText(wire.AttributeName, "value_int").AddInts(wire.AttributeInt, 2)
	m := must(floatmodel.Read(tiny(
		newNode("Constant", "step").Add(wire.NodeAttribute, two),
		newNode("QuantizeLinear", "a", "x", "step"), newNode("DequantizeLinear", "b", "a", "step"),
		newNode("Flatten", "c", "b"),
		newNode("QuantizeLinear", "d", "c", "step"), newNode("DequantizeLinear", "y", "d", "step")), nil))
	all := m.Layers() // between the input and the output's name
	grid, ok := all[1].(*layers.FakeQuant)
	if len(all) != 3 || !ok || grid.Step != 2 || grid.Min != 0 || grid.Max != 255 {
		t.Errorf("got %d layers, the second %+v; want 3, and a grid of 0 to 255 steps of 2", len(all), all[1])
	}
}
