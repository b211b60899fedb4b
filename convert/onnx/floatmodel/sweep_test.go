package floatmodel_test

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert/onnx/floatmodel"
	"github.com/go-qat/qat/convert/onnx/internal/wire"
	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
)

var (
	listRefusals = flag.Bool("refusals", false, "log why each file is refused")
	chains       = flag.Int("chains", 200, "random chains of operators to read")
	damage       = flag.Int("damage", 50, "damaged copies to read of each file that is saved and quantized")
)

// arraysFor returns those of a file's .npz that its model must compute.
func arraysFor(m *layers.Model, path string) map[string]npy.Array {
	arrays := must(npy.ReadFile(path))
	if slices.ContainsFunc(m.Notes(), func(note string) bool { return strings.Contains(note, "a batch of 1") }) {
		for name := range arrays {
			if !strings.HasPrefix(name, "alone_") {
				arrays[name] = arrays["alone_"+name]
			}
		}
	}
	return arrays
}

// agrees returns an error unless the model computes the arrays y0, y1, … from x0, x1, ….
func agrees(m *layers.Model, arrays map[string]npy.Array, tolerance float64) error {
	var inputs []tensor.Tensor
	for i, shape := range m.InputShapes() {
		x := arrays[fmt.Sprint("x", i)].Float32()
		batch := len(x) / tensor.Shape(shape).TotalSize()
		inputs = append(inputs, tensor.New(tensor.WithShape(append([]int{batch}, shape...)...), tensor.WithBacking(x)))
	}
	outputs, err := m.Predict(inputs...)
	for i, y := range outputs {
		want, shape := arrays[fmt.Sprint("y", i)], []int(y.Shape())
		// A sample of one number has an axis, and a result without the batch of 1 gets it back.
		shapes := [][]int{want.Shape, append(slices.Clone(want.Shape), 1), append([]int{1}, want.Shape...), {1, 1}}
		if !slices.ContainsFunc(shapes, func(s []int) bool { return slices.Equal(s, shape) }) ||
			y.Size() != len(want.Float32()) {
			return fmt.Errorf("output %d has shape %v, want %v", i, shape, want.Shape)
		}
		for j, got := range y.(*tensor.Dense).Float32s() {
			w := want.Float32()[j]
			if got != w && !(math.Abs(float64(got-w)) <= tolerance*max(1, math.Abs(float64(w)))) {
				return fmt.Errorf("element %d of output %d is %v, want %v", j, i, got, w)
			}
		}
	}
	return err
}

// checkFolder reads each file, which must compute its arrays or be refused for one of
// the reasons. It returns the models by their files' names.
func checkFolder(t *testing.T, dir string, tolerance float64, reasons []string) map[string]*layers.Model {
	models, paths := map[string]*layers.Model{}, must(filepath.Glob(filepath.Join(dir, "*.onnx")))
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".onnx")
		m, err := floatmodel.Read(must(os.ReadFile(path)), nil)
		switch {
		case err == nil:
			if err := agrees(m, arraysFor(m, filepath.Join(dir, name+".npz")), tolerance); err != nil {
				t.Errorf("%s is misread: %v", name, err)
			}
			models[name] = m
		case !slices.ContainsFunc(reasons, func(reason string) bool { return strings.Contains(err.Error(), reason) }):
			t.Errorf("%s is refused: %v", name, err)
		case *listRefusals:
			t.Logf("%s: %v", name, err)
		}
	}
	t.Logf("%d of %d files are read", len(models), len(paths))
	return models
}

// mixesSamples has the reasons against a file that does not compute each sample alone.
var mixesSamples = []string{
	"along the batch", "the batch to stay the first axis", "flattened alone", "size of the batch",
	"on axis 0 of shape [batch",
	"the same for each sample", "biases for each row",
}

func TestNodeTestsOfONNX(t *testing.T) {
	dir := t.TempDir()
	oracle.Python(t, oracle.Runtimes, "testdata/nodes.py", append([]string{dir}, floatmodel.Operators()...)...)
	// Some results are written to four digits.
	models := checkFolder(t, dir, 1e-4, append([]string{
		"data type", "got uint8", "cast to float32", "cast a constant", "as the others have", "in inference",
		"is output 1 of",
		"want a batch of sequences", "without dilation", "tf_crop_and_resize", "want images", `"mode" is not supported`,
		"depends on the model's inputs", "want a constant", "want matrices", "as the exponent", "want p of 2",
		"cannot round", "cannot compare", "want one scale", "as its reduction",
		"want sequences of all", "want a loop that is", "is one number", "want states and one sequence",
	}, mixesSamples...))
	if len(models) < 900 {
		t.Errorf("want at least 900 files read, got %d", len(models))
	}
	// The tests of Einsum and CumSum are in float64, and ReverseSequence's are ragged: TestEveryAttribute has them.
	// No test's loop is a recurrent layer: package importer has those.
	read := map[string]bool{"Einsum": true, "CumSum": true, "ReverseSequence": true, "Loop": true, "Scan": true}
	for name := range models {
		operator, _, _ := strings.Cut(name, "-")
		read[operator] = true
		checkAdditionsAreRefused(t, name, must(os.ReadFile(filepath.Join(dir, name+".onnx"))))
	}
	for _, operator := range floatmodel.Operators() {
		if !read[operator] {
			t.Errorf("no test of %s was read", operator)
		}
	}
}

// field returns the encoding of a field of bytes.
func field(number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), value)
}

// edited returns a message with each occurrence of a field passed through f.
func edited(m []byte, number protowire.Number, f func(value []byte) []byte) (result []byte) {
	for len(m) > 0 {
		found, _, n := protowire.ConsumeField(m)
		encoding := m[:n]
		if found == number {
			value, _ := protowire.ConsumeBytes(encoding[protowire.SizeTag(number):])
			encoding = field(number, f(slices.Clone(value)))
		}
		result, m = append(result, encoding...), m[n:]
	}
	return result
}

// checkAdditionsAreRefused gives each node in turn an attribute, or an input, that no operator has yet.
func checkAdditionsAreRefused(t *testing.T, name string, file []byte) {
	attribute := field(wire.NodeAttribute, field(wire.AttributeName, []byte("novel")))
	input := append(slices.Repeat(field(wire.NodeInput, nil), 5), field(wire.NodeInput, []byte("novel"))...)
	for _, addition := range [][]byte{attribute, input} {
		for at, nodes := 0, 1; at < nodes; at++ {
			nodes = 0
			changed := edited(file, wire.ModelGraph, func(graph []byte) []byte {
				return edited(graph, wire.GraphNode, func(node []byte) []byte {
					nodes++
					if nodes == at+1 {
						return append(node, addition...)
					}
					return node
				})
			})
			// An operator that takes any number of inputs objects to the absent ones first.
			if _, err := floatmodel.Read(changed, nil); err == nil ||
				!strings.Contains(err.Error(), "novel") && !strings.Contains(err.Error(), "want an operand") {
				t.Errorf("%s, with more in node %d: got error %v, want one that names it", name, at, err)
			}
		}
	}
}

func TestEveryAttribute(t *testing.T) {
	dir := t.TempDir()
	oracle.Python(t, oracle.Runtimes, "testdata/sweep.py", dir, fmt.Sprint(*chains))
	// Short sums in float32 depend on their order, and curves on their approximation.
	const tolerance = 2e-5
	reasons := []string{"runtimes differ", "in inference", "antialias", "a size of 1"}
	models := checkFolder(t, dir, tolerance, append(reasons, mixesSamples...))
	if len(models) < 3300 {
		t.Errorf("want at least 3,300 files read, got %d", len(models))
	}

	for _, path := range must(filepath.Glob(filepath.Join(dir, "constants-*.onnx"))) {
		name := strings.TrimSuffix(filepath.Base(path), ".onnx")
		if models[name] == nil {
			t.Errorf("%s is refused", name)
			continue
		}
		for _, b := range plans.Float(models[name]).Blocks {
			if _, offset := b.Affine(0); offset < -1e9 {
				t.Errorf("%s: %s adds %g, which no quantizer holds", name, b.Name(), offset)
			}
		}
	}

	// What is read can be saved and quantized. Every tenth model is quick to try.
	saved := filepath.Join(dir, "saved.keras")
	for names := range slices.Chunk(slices.Sorted(maps.Keys(models)), 10) {
		name, m := names[0], models[names[0]]
		if _, err := train.Rehearse(t.Context(), m, quantizers.Config{Target: "micro"}); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		checkDamage(t, must(os.ReadFile(filepath.Join(dir, name+".onnx"))))
		if err := keras.Save(m, saved); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		arrays := arraysFor(m, filepath.Join(dir, name+".npz"))
		if err := agrees(must(keras.Load(saved)), arrays, tolerance); err != nil {
			t.Errorf("%s, once saved: %v", name, err)
		}
	}
}

// checkDamage changes bytes of a file, which must then be refused or give a model.
func checkDamage(t *testing.T, file []byte) {
	rng := rand.New(rand.NewPCG(uint64(len(file)), 1))
	for range *damage {
		damaged := slices.Clone(file)
		for range 1 + rng.IntN(2) {
			damaged[rng.IntN(len(file))] = byte(rng.IntN(1 << (1 + rng.IntN(8))))
		}
		if m, err := floatmodel.Read(damaged, nil); err == nil && len(plans.Of(m).Outputs) == 0 {
			t.Error("the model has no output")
		}
	}
}
