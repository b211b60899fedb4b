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
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
)

// refusals has, by operator, why some of its settings may be refused.
var refusals = map[string]string{
	"RESIZE_BILINEAR-int8": "can only resize by powers of two",
	"newer-float32":        "field 6 of its options",
}

// computed returns what a file's model gives for one sample of each input.
func computed(o convert.Opened, arrays map[string]npy.Array) ([]tensor.Tensor, error) {
	batch := func(shape []int, data any) tensor.Tensor {
		return tensor.New(tensor.WithShape(append([]int{1}, shape...)...), tensor.WithBacking(data))
	}
	var x []tensor.Tensor
	if o.Model != nil {
		for i, shape := range o.Model.InputShapes() {
			x = append(x, batch(shape, arrays[fmt.Sprint("x", i)].Float32()))
		}
		return o.Model.Predict(x...)
	}
	for i, in := range o.Frozen.Inputs {
		x = append(x, batch(in.Shape, arrays[fmt.Sprint("x", i)].Data))
	}
	return must(integer.NewEngine(o.Frozen)).Run(x...)
}

func compare(path string) error {
	o, err := convert.Open(path)
	if err != nil {
		return err
	}
	arrays := must(npy.ReadFile(strings.TrimSuffix(path, "tflite") + "npz"))
	outputs, err := computed(o, arrays)
	for i, y := range outputs {
		got, want := npy.Array{Data: y.Data()}.Float32(), arrays[fmt.Sprint("y", i)].Float32()
		// Sums of up to 120 float32 terms in another order. Codes must be equal.
		if !slices.EqualFunc(got, want, func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-4 }) {
			return fmt.Errorf("output %d is %v, want %v", i, got[:min(len(got), 8)], want[:min(len(want), 8)])
		}
	}
	return err
}

// TestEveryOption holds both readers to the runtimes, one operator at a time.
func TestEveryOption(t *testing.T) {
	dir := t.TempDir()
	oracle.Python(t, oracle.Runtimes, "testdata/sweep.py", dir)
	paths, refused := must(filepath.Glob(filepath.Join(dir, "*.tflite"))), 0
	for _, path := range paths {
		name := filepath.Base(path)
		switch err, reason := compare(path), refusals[name[:strings.LastIndex(name, "-")]]; {
		case err == nil && !strings.HasPrefix(name, "newer"):
		case err != nil && reason != "" && strings.Contains(err.Error(), reason):
			refused++
		default:
			t.Errorf("%s: %v", name, err)
		}
	}
	t.Logf("%d files, of which %d are refused", len(paths), refused)
	if len(paths) < 900 || refused > 25 {
		t.Error("want 900 files, and at most 25 refused")
	}

	t.Run("unread", func(t *testing.T) {
		for _, c := range unread {
			for _, kind := range []string{"float32", "int8"} {
				path := filepath.Join(dir, c.operator+"-"+kind+"-1.tflite")
				file := must(schema.Decode(must(os.ReadFile(path))))
				c.edit(&file.Graphs[0], &file.Graphs[0].Operators[0])
				edited := filepath.Join(t.TempDir(), "edited.tflite")
				if err := os.WriteFile(edited, schema.Encode(file), 0o600); err != nil {
					t.Fatal(err)
				}
				if _, err := convert.Open(edited); err == nil || !strings.Contains(err.Error(), c.want) {
					t.Errorf("%s of %s: got error %v, want one with %q", c.operator, kind, err, c.want)
				}
			}
		}
	})
}

// unread has files that say what a reader does not use.
var unread = []struct {
	operator, want string
	edit           func(*schema.Graph, *schema.Operator)
}{
	{"PAD", `its operand "t0"`, func(_ *schema.Graph, op *schema.Operator) { op.Inputs = append(op.Inputs, 0) }},
	{"SOFTMAX", "want 1 output", func(_ *schema.Graph, op *schema.Operator) { op.Outputs = append(op.Outputs, 0) }},
	{"FULLY_CONNECTED", "shuffled", func(_ *schema.Graph, op *schema.Operator) { op.Shuffled = true }},
	{"GATHER", "batch_dims", func(_ *schema.Graph, op *schema.Operator) { op.BatchDims = 1 }},
	{"DEPTHWISE_CONV_2D", "depth multiplier of 3", func(_ *schema.Graph, op *schema.Operator) { op.DepthMultiplier = 3 }},
	{"MAXIMUM", "another operator", func(_ *schema.Graph, op *schema.Operator) {
		op.Options = schema.Options{Kind: schema.AddOptions, Activation: schema.FusedRelu}
	}},
	{"SLICE", "states the sizes [-1 2 -1 3]", shrinkOutput},
	{"RESIZE_NEAREST_NEIGHBOR", "states the sizes [10 12]", shrinkOutput},
	{"TRANSPOSE_CONV", "states the sizes", shrinkOutput},
	{"RESIZE_NEAREST_NEIGHBOR", "only known at run time", func(g *schema.Graph, op *schema.Operator) {
		size, y := &g.Tensors[op.Inputs[1]], &g.Tensors[op.Outputs[0]]
		size.Buffer, y.Shape, y.Signature = 0, []int32{1, 1, 1, 4}, []int32{-1, -1, -1, 4}
	}},
}

func shrinkOutput(g *schema.Graph, op *schema.Operator) { g.Tensors[op.Outputs[0]].Shape[1]-- }
