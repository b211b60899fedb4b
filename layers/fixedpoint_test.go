package layers_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
)

// A fixedPointCase is an operation with QuantizeML's result.
type fixedPointCase struct {
	Op                         string
	A, B                       quantizers.FixedPoint
	X                          quantizers.QFloat
	Reals, Range               []float32
	N, Bits                    int
	Signed, Average, PerTensor bool
	fixedPointResult
}

type fixedPointResult struct {
	Y      quantizers.FixedPoint
	Z      quantizers.QFloat
	Shifts [2][]int
}

func (c *fixedPointCase) run() (r fixedPointResult, err error) {
	var out *quantizers.OutputQuantizer
	if c.Range != nil {
		out = quantizers.NewOutputQuantizer(c.Bits, c.Signed, c.Range...)
	}
	switch c.Op {
	case "quantize":
		r.Y, err = quantizers.NewFixedPoint(c.Reals, c.A.Shape, c.A.ValueBits, c.A.FracBits...)
	case "shift":
		r.Y = c.A.Shift(c.N)
	case "mul":
		r.Y, err = c.A.Mul(c.B)
	case "align":
		r.Y, r.Shifts[0], err = c.A.Align(c.B, c.N)
	case "expand":
		r.Y, r.Shifts[0], err = c.A.Expand(c.N)
	case "rescale":
		r.Y, r.Shifts[0], err = c.A.Rescale(c.B.ValueBits, c.B.FracBits...)
	case "add":
		add := layers.QuantizedAdd{Add: layers.Add{Average: c.Average}, BufferBits: c.N, OutputQuantizer: out}
		if r.Y, err = add.Call(c.A, c.B); err == nil {
			r.Shifts = [2][]int{add.AShift.Value(), add.BShift.Value()}
		}
	case "concatenate":
		r.Y, err = (&layers.QuantizedConcatenate{Concatenate: layers.Concatenate{Axis: c.N}}).Call(c.A, c.B)
	case "output":
		if r.Y, _, err = c.X.ToFixedPoint(c.N); err == nil {
			r.Y, r.Shifts[0], err = out.Call(r.Y)
		}
	case "weights":
		r.Z, err = (&quantizers.WeightQuantizer{Bits: c.Bits, PerTensor: c.PerTensor}).Call(c.Reals, c.A.Shape)
	case "aligned":
		r.Z, r.Shifts[0], err = quantizers.AlignedWeightQuantizer{Bits: c.Bits, Unsigned: !c.Signed}.Call(c.Reals, c.X)
	}
	return r, err
}

func checkFixedPointCases(t *testing.T, lines []byte) {
	t.Helper()
	for line := range bytes.SplitSeq(bytes.TrimSpace(lines), []byte("\n")) {
		var c fixedPointCase
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		got, err := c.run()
		diff := cmp.Diff(c.fixedPointResult, got)
		if err != nil || diff != "" {
			t.Errorf("%s\nerror %v; -QuantizeML +ours:\n%s", line, err, diff)
		}
	}
}

func TestFixedPointGoldens(t *testing.T) {
	lines, err := os.ReadFile("testdata/fixedpoint.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	checkFixedPointCases(t, lines)
}

func TestFixedPointMatchesQuantizeML(t *testing.T) {
	checkFixedPointCases(t, oracle.Python(t, oracle.TensorFlow, "testdata/fixedpoint.py", "60"))
}

func TestFixedPointLayersRefuse(t *testing.T) {
	x := quantizers.FixedPoint{Values: []int64{127, 1}, Shape: []int{1, 2}, FracBits: []int{0}, ValueBits: 7}
	float := quantizers.FixedPoint{Values: x.Values, Shape: x.Shape}
	add := &layers.QuantizedAdd{Add: layers.Add{Base: layers.Base{Name: "sum"}}, BufferBits: 12}
	rows := &layers.QuantizedConcatenate{Concatenate: layers.Concatenate{Axis: -2}}
	for _, c := range []struct {
		call func(a, b quantizers.FixedPoint) (quantizers.FixedPoint, error)
		b    quantizers.FixedPoint
		want string
	}{
		{add.Call, float, `layer "sum": QuantizedAdd only accepts FixedPoint inputs`},
		{rows.Call, float, "QuantizedConcatenate only accepts FixedPoint inputs"},
		{rows.Call, x.ShiftPoint(1), "want aligned tensors"},
		{add.Call, x.ShiftPoint(5), `layer "sum": fixed-point overflow: 127 shifted by 5`},
		{add.Call, x.ShiftPoint(4), `layer "sum": fixed-point overflow: 2159 does not fit`},
	} {
		_, err := c.call(x, c.b)
		overflows := strings.Contains(c.want, "overflow")
		if err == nil || !strings.Contains(err.Error(), c.want) || errors.Is(err, quantizers.ErrOverflow) != overflows {
			t.Errorf("got error %v, want %q", err, c.want)
		}
	}
	if !slices.Equal(x.Values, []int64{127, 1}) {
		t.Errorf("the input became %v", x.Values)
	}
}

func ExampleQuantizedAdd_Call() {
	a, _ := quantizers.NewFixedPoint([]float32{1.5, -2.25}, []int{1, 2}, 7, 2)
	b, _ := quantizers.NewFixedPoint([]float32{0.125, 0.5}, []int{1, 2}, 7, 5)
	add := layers.QuantizedAdd{Add: layers.Add{Average: true}}
	mean, err := add.Call(a, b)
	fmt.Println(mean.Float32(), add.AShift.Value(), add.BShift.Value(), err)

	add.OutputQuantizer = quantizers.NewOutputQuantizer(4, true, 2)
	mean, err = add.Call(a, b)
	fmt.Println(mean.Values, mean.FracBits, err)
	// Output:
	// [0.8125 -0.875] [3] [0] <nil>
	// [3 -3] [2] <nil>
}
