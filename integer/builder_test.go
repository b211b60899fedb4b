package integer_test

import (
	"slices"
	"testing"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

func TestBuilder(t *testing.T) {
	x := &integer.Tensor{Name: "x", Shape: []int{3, 2}, Format: quantizers.Format{Scale: 1, Min: -128, Max: 127}}
	b := integer.Builder{Model: &integer.Model{Inputs: []*integer.Tensor{x}}, Numbered: true}
	not := integer.NewTable("not", integer.Int8, func(code int32) int32 { return ^code })
	y := b.Add("not", not, x.Like(x.Shape), b.Reshape("same", x, x.Shape))
	y = b.Reshape("flat", y, []int{6})
	b.Output("y", y)
	b.Output("again", y)
	b.Output("echo", x)
	if err := b.Model.Validate(); err != nil {
		t.Fatal(err)
	}
	names := []string{x.Name}
	for _, l := range b.Model.Layers {
		names = append(names, l.Output.Name)
	}
	want := []string{"x", "not:0", "y", "again", "echo"}
	if !slices.Equal(names, want) {
		t.Errorf("got the tensors %q, want %q", names, want)
	}
	first, last := not.Codes[0], not.Codes[255]
	if first != 127 || last != -128 {
		t.Errorf("the table runs from %d to %d, want 127 to -128", first, last)
	}
}

func TestLikeRepeatsScales(t *testing.T) {
	x := &integer.Tensor{Shape: []int{2, 2}, Scales: []float32{1, 2}}
	got, want := x.Like([]int{4}).Scales, []float32{1, 2, 1, 2}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
