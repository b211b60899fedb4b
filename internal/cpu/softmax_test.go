package cpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/graph"
)

func TestSoftmaxOfManyRows(t *testing.T) {
	g := new(graph.Graph)
	g.Outputs = []*graph.Value{g.Apply(graph.Softmax{}, g.Input(110, 10))}
	p, err := Compile(graph.NewPlan(g), Options{Batch: 1})
	if err != nil {
		t.Fatal(err)
	}
	x := (&sketch{Rand: rand.New(rand.NewPCG(1, 1))}).fill(p.Inputs[0], 0, 3)
	for _, last := range []float32{0, 300} {
		x[len(x)-1], x[len(x)-2] = last, last-1
		if err := p.Forward(1); err != nil {
			t.Fatal(err)
		}
		for i, got := range p.Outputs[0] {
			sum := 0.0
			for _, logit := range x[i/10*10:][:10] {
				sum += math.Exp(float64(logit - x[i]))
			}
			if math.Abs(float64(got)-1/sum) > 3e-6 { // two exponentials, each good to about 1e-6
				t.Fatalf("with a logit of %v, element %d is %v, want %v", last, i, got, 1/sum)
			}
		}
	}
}

func TestSoftmaxOfLongRows(t *testing.T) {
	s := &sketch{Rand: rand.New(rand.NewPCG(1, 1))}
	for n := 1; n < 700; n += 7 {
		logits, got := s.normal(n), make([]float32, n)
		if n%2 == 0 {
			logits[s.IntN(n)] = 200 // whose exponential overflows unless it is found
		}
		sum := 0.0
		for _, logit := range logits {
			sum += math.Exp(float64(logit))
		}
		// An exponential is good to about 1e-6.
		total, first := Softmax(got, logits), math.Exp(float64(logits[0]))/sum
		if !(math.Abs(total-math.Log(sum)) < 3e-6 && math.Abs(float64(got[0])-first) < 3e-6) {
			t.Fatalf("%d logits give %v and %v, want %v and %v", n, total, got[0], math.Log(sum), first)
		}
		if Softmax(logits, logits); !slices.Equal(logits, got) {
			t.Fatalf("%d logits give other results in place", n)
		}
	}
}
