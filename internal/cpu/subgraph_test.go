package cpu

import (
	"runtime"
	"slices"
	"testing"
	"weak"

	"github.com/go-qat/qat/internal/graph"
)

// The chain doubles x and halves it again, so any depth gives x and a gradient of 1.
func TestDeepGraphsRunInSubgraphs(t *testing.T) {
	for _, depth := range []int{2, subgraphNodes} {
		g := new(graph.Graph)
		y := g.Input(2)
		for range depth {
			// With statistics, the norm is a node of its own.
			zero, one := &graph.Param{Data: []float32{0, 0}}, &graph.Param{Data: []float32{1, 1}}
			half := &graph.Param{Data: []float32{0.5, 0.5}}
			doubled := g.Apply(graph.Add{}, y, y)
			halved := g.Apply(graph.Norm{Gamma: half, Mean: zero, Variance: one}, doubled)
			y = g.Apply(graph.Add{Subtract: true}, doubled, halved)
		}
		g.Outputs = []*graph.Value{y}
		p, err := Compile(graph.NewPlan(g), Options{Batch: 1, Train: true, InputGradients: true})
		if err != nil {
			t.Fatal(err)
		}
		if (len(p.subgraphs) > 1) != (depth == subgraphNodes) {
			t.Errorf("depth %d runs in %d subgraphs", depth, len(p.subgraphs))
		}
		for _, x := range [][]float32{{3, -5}, {1, 2}} {
			copy(p.Inputs[0], x)
			if err := p.Backward(1, func(y, dy [][]float32) { copy(dy[0], y[0]) }); err != nil {
				t.Fatal(err)
			}
			y, dx, dw := p.Outputs[0], p.InputGradients[0], p.Variables[0].Grad
			want := []float32{-2 * x[0] * x[0], -2 * x[1] * x[1]}
			if !slices.Equal(y, x) || !slices.Equal(dx, x) || !slices.Equal(dw, want) {
				t.Errorf("depth %d: from %v got %v, and the gradients %v and %v", depth, x, y, dx, dw)
			}
		}
	}
}

// Every subgraph reads the input and gives an output, so values and gradients cross many borders.
func TestDistantSubgraphsShareValues(t *testing.T) {
	g := new(graph.Graph)
	x := g.Input(1)
	const length = 3 * subgraphNodes
	y := x
	for range length {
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
	last, dx := p.Outputs[length-1][0], p.InputGradients[0][0]
	if err != nil || last != 3*(length+1) || dx != length*(length+3)/2 {
		t.Errorf("got %v with the gradient %v, and %v", last, dx, err)
	}
}

// Inference reuses memory well only if gorgonia keeps the plan's order.
func TestBlocksRunInOrder(t *testing.T) {
	g := new(graph.Graph)
	x := g.Input(2)
	a, b := x, x
	for range 4 {
		a, b = g.Apply(tanh, a), g.Apply(graph.Softmax{}, b)
	}
	g.Outputs = []*graph.Value{g.Apply(graph.Add{}, b, a)}
	plan := graph.NewPlan(g)
	p, err := Compile(plan, Options{Batch: 1})
	if err != nil {
		t.Fatal(err)
	}
	var ran []*graph.Block
	p.Observe = func(b *graph.Block, _ []float32) { ran = append(ran, b) }
	if err := p.Forward(1); err != nil || !slices.Equal(ran, plan.Blocks) {
		t.Errorf("ran the blocks %v, want %v; the error is %v", ran, plan.Blocks, err)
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
	runtime.GC()
	if memory.Value() != nil {
		t.Error("a program that is out of use keeps its memory")
	}
}
