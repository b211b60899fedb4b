package cpu

import (
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

const tangles = 100

// setLimit changes one of the package's limits until the test ends.
func setLimit(t *testing.T, limit *int, to int) {
	usual := *limit
	t.Cleanup(func() { *limit = usual })
	*limit = to
}

// strand applies a random layer to x, or to x and y, which may be one value. All three have one shape.
func (s *sketch) strand(x, y *graph.Value) *graph.Value {
	switch s.IntN(14) {
	case 0:
		return s.conv(x, window(3, 1, 1, x), 1, 4)
	case 1:
		return s.norm(s.conv(x, window(3, 1, 1, x), 4, 4))
	case 2:
		return s.dense(s.Apply(graph.Concat{Axis: 2}, x, y), 4)
	case 3:
		return s.Apply(graph.Dense{Units: 4, Kernel: &graph.Param{Shape: []int{16}, Data: s.normal(16), Frozen: true}}, x)
	case 4:
		return s.norm(x)
	case 5:
		return s.Apply(graph.Clamp{Min: -0.5, Max: 1}, x)
	case 6:
		return swept([]string{"silu", "tanh"}[s.IntN(2)])(s, x)
	case 7:
		return s.Apply(graph.Dropout{Rate: 0.3}, x)
	case 8:
		return s.Apply(graph.Mul{}, x, y)
	case 9:
		return s.Apply(graph.Standardize{Epsilon: 0.1, Gain: 1}, x)
	case 10:
		pool := graph.MaxPool{Window: window(2, 2, 1, x)}
		x = s.move(s.Apply(pool, x), shapes.Take{Axis: 0, Indices: []int{0, 0, 1, 1, 2, 2}})
		return s.move(x, shapes.Take{Axis: 1, Indices: []int{0, 0, 1, 1, 2, 2}})
	case 11:
		return s.move(x, shapes.Transpose{Order: []int{1, 0, 2}})
	}
	return s.Apply(graph.Add{}, x, y)
}

// tangle returns a random plan. Its values have any number of readers, and some of them are also outputs.
func tangle(t *testing.T, seed uint64) *graph.Plan {
	s := &sketch{Rand: rand.New(rand.NewPCG(seed, 1))}
	values := []*graph.Value{s.Input(6, 6, 4)}
	pick := func(latest int) *graph.Value { return values[len(values)-1-s.IntN(min(latest, len(values)))] }
	for range 2 + s.IntN(20) {
		values = append(values, s.strand(pick(2), pick(6)))
	}
	s.Outputs = []*graph.Value{s.dense(pick(1), 2), pick(4), pick(20)}[:1+s.IntN(3)]
	if s.Err() != nil {
		t.Fatal(s.Err())
	}
	return graph.NewPlan(&s.Graph)
}

func compile(t *testing.T, plan *graph.Plan, o Options) *Program {
	p, err := Compile(plan, o)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// trainOnce runs so many random samples, and returns the gradients of the inputs and the variables, and the outputs.
func trainOnce(t *testing.T, p *Program, rows int) (dx, others []float32) {
	s := &sketch{Rand: rand.New(rand.NewPCG(uint64(rows), 2))}
	s.fill(p.Inputs[0], 0, 1)
	err := p.Backward(rows, func(outputs, gradients [][]float32) {
		others = slices.Concat(outputs...)
		for _, dy := range gradients {
			s.fill(dy, 0, 1)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	others = append(others, gradientsOf(p)...)
	if p.InputGradients != nil {
		dx = p.InputGradients[0][:rows*p.plan.Inputs[0].Size()]
	}
	return dx, others
}

// One program has fresh memory for each buffer, and one thread. The other shares its arena, recomputes
// what it can, has run before, and finds NaN wherever it has not written in this run.
func TestSharedMemoryChangesNothing(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	setLimit(t, &leastShort, 0)
	setLimit(t, &routineElements, 50)
	setLimit(t, &largeArena, 0)
	for seed := range uint64(tangles) {
		plan := tangle(t, seed)
		if seed%3 > 0 {
			calibrated(t, plan, quantizers.Config{ActivationBits: 8})
		}
		o := Options{Batch: rows + 2, Train: true, InputGradients: seed%2 == 0}
		mode := Mode{Noise: 7, BatchStatistics: seed%5 > 0}

		largeArena = math.MaxInt
		apart := compile(t, plan, o)
		apart.Mode = mode
		apart.allocate()
		for _, l := range apart.leases {
			l.bind(parallel.Make[byte](l.bytes))
		}
		runtime.GOMAXPROCS(1)
		wantDx, want := trainOnce(t, apart, rows)

		largeArena = 0
		shared := compile(t, plan, o)
		shared.Mode = mode
		runtime.GOMAXPROCS(3)
		trainOnce(t, shared, o.Batch)
		if err := shared.Forward(1); err != nil {
			t.Fatal(err)
		}
		shapes.Fill(shared.arena, 0xff)
		dx, got := trainOnce(t, shared, rows)
		if !slices.Equal(dx, wantDx) || !slices.Equal(got, want) {
			t.Errorf("seed %d: the results differ", seed)
		}
	}
}

// relativeError returns the distance between two vectors, over the length of the second.
func relativeError(got, want []float32) float64 {
	var miss, size float64
	for i, w := range want {
		miss, size = math.Hypot(miss, float64(got[i]-w)), math.Hypot(size, float64(w))
	}
	return miss / max(size, math.SmallestNonzeroFloat32)
}

// A program of Sensitivity has no chains, and each of its stages masks its own gradient.
func TestChainsAndSharesAgreeWithSingleStages(t *testing.T) {
	setLimit(t, &routineElements, 50)
	for seed := range uint64(tangles) {
		plan, o := tangle(t, seed), Options{Batch: rows, Train: true, InputGradients: true}
		got, _ := trainOnce(t, compile(t, plan, o), rows)
		o.Sensitivity = true
		want, _ := trainOnce(t, compile(t, plan, o), rows)
		// Only the order of sums differs.
		miss := relativeError(got, want)
		if !(miss < 1e-5) {
			t.Errorf("seed %d: the input's gradient is off by %v", seed, miss)
		}
	}
}
