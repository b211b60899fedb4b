package integer

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/shapes"
)

func ExampleQuantizedConcat() {
	narrow := RangedTensor{Shape: []int{2, 2}, Codes: []uint8{0, 100, 200, 255}, Min: 0, Max: 3}
	wide := RangedTensor{Shape: []int{2, 1}, Codes: []uint8{7, 9}, Min: 0, Max: 15}
	joined, err := QuantizedConcat{Axis: 1}.Apply(narrow, wide)
	if err != nil {
		panic(err)
	}
	fmt.Printf("%+v", joined)
	// Output: {Shape:[2 3] Codes:[0 20 7 40 51 9] Min:0 Max:15}
}

type rangedRecord struct {
	RangedTensor
	Values []int32
}

func (r rangedRecord) tensor(signed bool) RangedTensor {
	r.Codes = r.Values
	if !signed {
		codes := make([]uint8, len(r.Values))
		convert(codes, r.Values)
		r.Codes = codes
	}
	return r.RangedTensor
}

func TestQuantizedConcatEqualsTensorFlow(t *testing.T) {
	var cases []struct {
		Axis   int
		Signed bool
		Inputs []rangedRecord
		Output rangedRecord
	}
	recorded := oracle.Python(t, oracle.TensorFlow, "testdata/quantized_concat.py")
	if err := json.Unmarshal(recorded, &cases); err != nil || len(cases) != 4000 {
		t.Fatalf("got %d cases: %v", len(cases), err)
	}
	defer func(path string) { _ = kernel.Use(path) }(kernel.Path())
	for _, path := range kernel.Paths() {
		if err := kernel.Use(path); err != nil {
			t.Fatal(err)
		}
		var got RangedTensor
		for i, c := range cases {
			var inputs []RangedTensor
			for _, r := range c.Inputs {
				inputs = append(inputs, r.tensor(c.Signed))
			}
			var err error
			got, err = QuantizedConcat{c.Axis}.Reuse(got, inputs...)
			want := c.Output.tensor(c.Signed)
			if err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("%s, case %d: got %.300s, %v; want %.300s", path, i, fmt.Sprint(got), err, fmt.Sprint(want))
			}
		}
	}
}

func TestQuantizedConcatRefuses(t *testing.T) {
	zeros := func(shape ...int) RangedTensor { return RangedTensor{shape, make([]uint8, shapes.Size(shape)), 0, 1} }
	for _, c := range []struct {
		want   string
		axis   int
		inputs []RangedTensor
	}{
		{"at least one", 0, nil},
		{"no axis 2", 2, []RangedTensor{zeros(1, 2)}},
		{"no axis -1", -1, []RangedTensor{zeros(1, 2)}},
		{"[1 2] and [2] differ", 0, []RangedTensor{zeros(1, 2), zeros(2)}},
		{"[1 2] and [0 3] differ", 0, []RangedTensor{zeros(1, 2), zeros(0, 3)}},
		{"got []int8", 0, []RangedTensor{{[]int{1}, []int8{1}, 0, 1}}},
		{"input 1: want a []uint8", 0, []RangedTensor{zeros(1), {[]int{1}, []int32{1}, 0, 1}}},
		{"fills shape [3]", 0, []RangedTensor{{[]int{3}, []uint8{1}, 0, 1}}},
		{"fills shape [-1 -1]", 0, []RangedTensor{{[]int{-1, -1}, []uint8{1}, 0, 1}}},
		{"range 2 to 1", 0, []RangedTensor{{[]int{1}, []uint8{1}, 2, 1}}},
		{"range 0 to NaN", 0, []RangedTensor{{[]int{1}, []uint8{1}, 0, float32(math.NaN())}}},
	} {
		if _, err := (QuantizedConcat{c.axis}).Apply(c.inputs...); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", err, c.want)
		}
	}
}

// A large result is cut into tiles and written around the caches, and a small one
// is what TensorFlow confirmed.
func TestLargeQuantizedConcatEqualsItsRows(t *testing.T) {
	const rows = cachedCodes/100 + 1
	for _, widths := range [][]int{{64, 16, 32}, {16, 3, 61, 32}} {
		var inputs []RangedTensor
		for i, width := range widths {
			codes := make([]int32, rows*width)
			for j := range codes {
				codes[j] = int32(j) * 1234567
			}
			inputs = append(inputs, RangedTensor{[]int{rows, width}, codes, -float32(i + 1), float32(i + 1)})
		}
		whole, err := QuantizedConcat{1}.Apply(inputs...)
		if err != nil {
			t.Fatal(err)
		}
		for row := 0; row < rows; row += 37 {
			parts := slices.Clone(inputs)
			for i, width := range widths {
				parts[i].Shape, parts[i].Codes = []int{width}, parts[i].Codes.([]int32)[row*width:][:width]
			}
			want, err := QuantizedConcat{}.Apply(parts...)
			got := whole.Codes.([]int32)[row*whole.Shape[1]:][:whole.Shape[1]]
			if err != nil || !reflect.DeepEqual(got, want.Codes) {
				t.Fatalf("widths %v, row %d: got %v, want %v, %v", widths, row, got, want.Codes, err)
			}
		}
	}
}
