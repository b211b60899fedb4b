package integer_test

import (
	"slices"
	"testing"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/quantizers"
)

// TestPlanKeepsWhatIsAlive plays a model on an arena whose bytes remember who
// wrote them last.
func TestPlanKeepsWhatIsAlive(t *testing.T) {
	const align = 4
	for seed := range 60 {
		m := nettest.Network(seed, quantizers.Targets()[1], nettest.Options{Steps: 16})
		p := m.PlanMemory(align)
		arena := make([]any, p.Bytes)
		claim := func(writer any, offset, bytes int) {
			if offset%align != 0 {
				t.Fatalf("seed %d: offset %d is not aligned", seed, offset)
			}
			copy(arena[offset:offset+bytes], slices.Repeat([]any{writer}, bytes))
		}
		for _, l := range m.Layers {
			home := p.Home(l.Output)
			if offset, ok := p.Offset[home]; ok && home == l.Output {
				claim(home, offset, home.Bytes())
			}
			for _, x := range append(slices.Clone(l.Inputs), l.Output) {
				x = p.Home(x)
				offset, inside := p.Offset[x]
				outside := x.Constant != nil || slices.Contains(m.Inputs, x) || slices.Contains(m.Outputs, x)
				if inside == outside {
					t.Fatalf("seed %d: tensor %q: in the arena %v, outside it %v", seed, x.Name, inside, outside)
				}
				other := func(writer any) bool { return writer != x }
				if inside && slices.ContainsFunc(arena[offset:][:x.Bytes()], other) {
					t.Fatalf("seed %d: tensor %q is overwritten by layer %q", seed, x.Name, l.Name)
				}
			}
		}
	}
}

func TestPlanReusesMemory(t *testing.T) {
	x := &integer.Tensor{Shape: []int{100}}
	m := &integer.Model{Inputs: []*integer.Tensor{x}}
	for i := range 12 {
		op := []integer.Op{&integer.Table{}, &integer.Reshape{}}[i%2]
		y := &integer.Tensor{Shape: x.Shape}
		m.Layers = append(m.Layers, &integer.Layer{Op: op, Inputs: []*integer.Tensor{x}, Output: y})
		x = y
	}
	m.Outputs = []*integer.Tensor{x}
	p := m.PlanMemory(1)
	if p.Bytes != 200 {
		t.Errorf("a chain of 100-byte tensors takes %d bytes, want 200", p.Bytes)
	}
	if p.Home(m.Layers[10].Output) != x {
		t.Error("the layer before the last reshape does not write into the output")
	}
}
