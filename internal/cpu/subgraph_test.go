package cpu

import (
	"runtime"
	"slices"
	"testing"
	"weak"

	"github.com/go-qat/qat/internal/graph"
)

// The chain doubles x and halves it again, so any depth gives x and a gradient of 1.
func TestDeepGraphsRunInParts(t *testing.T) {
	for _, depth := range []int{2, partNodes} {
		g := new(graph.Graph)
		y := g.Input(2)
		for range depth {
			// With statistics, the norm is a node of its own.
			zero, one := &graph.Param{Data: []float32{0, 0}}, &graph.Param{Data: []float32{1, 1}}
			half := &graph.Param{Data: []float32{0.5, 0.5}}
			doubled := g.Apply(graph.Add{}, y, y)
			y = g.Apply(graph.Add{Subtract: true}, doubled, g.Apply(graph.Norm{Gamma: half, Mean: zero, Variance: one}, doubled))
		}
		g.Outputs = []*graph.Value{y}
		p, err := Compile(graph.NewPlan(g), Options{Batch: 1, Train: true, InputGradients: true})
		if err != nil {
			t.Fatal(err)
		}
		if (len(p.parts) > 1) != (depth == partNodes) {
			t.Errorf("depth %d runs in %d parts", depth, len(p.parts))
		}
		for _, x := range [][]float32{{3, -5}, {1, 2}} {
			copy(p.Inputs[0], x)
			if err := p.Backward(1, func(y, dy [][]float32) { copy(dy[0], y[0]) }); err != nil {
				t.Fatal(err)
			}
			if want := []float32{-2 * x[0] * x[0], -2 * x[1] * x[1]}; !slices.Equal(p.Outputs[0], x) || !slices.Equal(p.InputGradients[0], x) || !slices.Equal(p.Variables[0].Grad, want) {
				t.Errorf("depth %d: from %v got %v, and the gradients %v and %v", depth, x, p.Outputs[0], p.InputGradients[0], p.Variables[0].Grad)
			}
		}
	}
}

// Every part reads the input and gives an output, so values and gradients cross many borders.
func TestDistantPartsShareValues(t *testing.T) {
	g := new(graph.Graph)
	x := g.Input(1)
	y := x
	for range partNodes {
		y = g.Apply(graph.Add{}, y, x)
		g.Outputs = append(g.Outputs, y)
	}
	p, err := Compile(graph.NewPlan(g), Options{Batch: 1, Train: true, InputGradients: true})
	if err != nil {
		t.Fatal(err)
	}
	p.Inputs[0][0] = 3
	err = p.Backward(1, func(_, dy [][]float32) {
		for _, grad := range dy {
			grad[0] = 1
		}
	})
	// Output i is (i + 2) x.
	if y, dx := p.Outputs[partNodes-1][0], p.InputGradients[0][0]; err != nil || y != 3*(partNodes+1) || dx != partNodes*(partNodes+3)/2 {
		t.Errorf("got %v with the gradient %v, and %v", y, dx, err)
	}
}

func TestProgramsAreCollected(t *testing.T) {
	g := new(graph.Graph)
	g.Outputs = []*graph.Value{g.Apply(graph.Norm{Gamma: &graph.Param{Data: []float32{2}}}, g.Input(1))}
	p, err := Compile(graph.NewPlan(g), Options{Batch: 1, Train: true})
	if err != nil {
		t.Fatal(err)
	}
	memory := weak.Make(&p.Inputs[0][0])
	if runtime.GC(); memory.Value() != nil {
		t.Error("a program that is out of use keeps its memory")
	}
}
