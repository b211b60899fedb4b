package importer_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/layers"
)

// The readers' tests hold each operator's numbers to ONNX Runtime and LiteRT. These check the layers that it becomes.

func ones(shape ...int) *importer.Constant {
	one := &importer.Constant{Values: []float32{1}}
	return &importer.Constant{Shape: shape, Values: one.Broadcast(shape)}
}

// classes returns those of the layers of the model that ends with y.
func classes(t *testing.T, b *importer.Builder, y importer.Value) string {
	t.Helper()
	b.Output(y)
	m, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	var all []string
	for _, l := range m.Layers() {
		all = append(all, layers.Class(l))
	}
	return strings.Join(slices.DeleteFunc(all, func(class string) bool { return class == "InputLayer" }), " ")
}

func TestOnlyTheInputIsTransposed(t *testing.T) {
	const body = "Conv2D Activation MaxPooling2D Conv2D GlobalAveragePooling2D"
	for _, c := range []struct {
		channelsLast  bool
		shape, pixels []int
		want          string
	}{
		{true, []int{1, 8, 8, 3}, []int{1, 2}, body},
		{false, []int{1, 3, 8, 8}, []int{2, 3}, "Permute " + body},
	} {
		b := importer.New(importer.File{Batch: 1, ChannelsLast: c.channelsLast})
		x := b.Conv(b.Input("x", c.shape), ones(3, 3, 3, 4), nil, importer.Window{Same: importer.After}, 1)
		x = b.Combine(importer.Mul, x, b.Activation("sigmoid", x)) // one SiLU
		x = b.MaxPool(x, importer.Pool{Window: importer.Window{Size: []int{2, 2}}})
		x = b.Conv(x, ones(1, 1, 4, 2), nil, importer.Window{}, 1)
		got := classes(t, b, b.Reduce(importer.Mean, x, c.pixels, false))
		if got != c.want {
			t.Errorf("shape %v: got %s, want %s", c.shape, got, c.want)
		}
	}
}

func TestNamingLeavesEarlierLayersAlone(t *testing.T) {
	b := importer.New(importer.File{Batch: 1})
	x := b.Input("x", []int{1, 4})
	for _, name := range []string{"negated", "restored"} { // the second node is x again
		b.Begin("")
		x = b.Named(name, b.Scale(x, -1, 0))
		b.Output(x)
	}
	m, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	got, want := slices.Concat(m.InputNames(), m.OutputNames()), []string{"x", "negated", "restored"}
	if !slices.Equal(got, want) {
		t.Errorf("got the names %q, want %q", got, want)
	}
}
