package data

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gorgonia.org/tensor"
)

func dense(backing any, shape ...int) *tensor.Dense {
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(backing))
}

func TestFromTensors(t *testing.T) {
	six := func() *tensor.Dense { return dense([]float64{1, 2, 3, 4, 5, 6}, 2, 3) }
	transposed := six()
	check(t, transposed.T())
	view, err := six().Slice(nil, tensor.S(1, 3))
	check(t, err)
	for want, x := range map[string]tensor.Tensor{
		"[x (3,)] [[1 2 3 4 5 6]] []":   six(),
		"[x (2,)] [[1 4 2 5 3 6]] []":   transposed,
		"[x (2,)] [[2 3 5 6]] []":       view,
		"[x (1,)] [[7]] []":             dense([]int{7}, 1, 1),
		"error: want a slice of sized":  dense([]string{"a", "b"}, 2),
		"error: tensor x has no sample": nil,
	} {
		expect(t, show(FromTensors([]tensor.Tensor{x}, nil)), want)
	}

	s, err := FromTensors([]tensor.Tensor{six()}, []tensor.Tensor{dense([]int{8, 9}, 2)})
	check(t, err)
	expect(t, show(Scaled(Subset(s, []int{1, 1, 0}), 0.5), nil), "[x (3,)] [[2 2.5 3 2 2.5 3 0.5 1 1.5]] [[9 9 8]]")
	expect(t, show(Normalized(s, []float32{2}, []float32{0, -1, -2})), "[x (3,)] [[2 3 4 8 9 10]] [[8 9]]")
	expect(t, show(Normalized(s, []float32{1, 2}, []float32{0})), "error: one for each of its 3 channels")
	expect(t, show(Subset(s, []int{2}), nil), "error: no sample 2 in a source of 2")
	expect(t, show(nil, s.Read([]int{0}, [][]float32{{0}}, nil)), "error: want a buffer of 3 values")
}

func TestMatchShapes(t *testing.T) {
	for _, test := range []struct {
		wanted, found []int
		want          string
	}{
		{[]int{2, 3, 1}, []int{2, 3}, "[in (2, 3, 1)]"},
		{[]int{2, 3}, []int{2, 3, 1}, "[in (2, 3)]"},
		{[]int{2, 1, 3}, []int{1, 2, 3}, "[in (2, 1, 3)]"},
		{[]int{1}, nil, "[in (1,)]"},
		{[]int{0, 0, 1}, []int{1, 3}, "[in (1, 3, 1)]"},
		{[]int{0, 3}, []int{1, 2, 3}, "[in (2, 3)]"},
		{[]int{2, 3, 1}, []int{6}, "[in (2, 3, 1)]"},
		{[]int{6}, []int{2, 3}, "[in (6,)]"},
		{[]int{0, 0, 3}, []int{2, 2, 1}, "error: (0, 0, 3)"},
		{[]int{2, 4}, []int{2, 3}, `error: "in" wants samples of shape (2, 4), but "x" in the data has (2, 3)`},
		{[]int{4, 4, 3}, []int{3, 4, 4}, "error: channels must come last"},
		{[]int{26, 3}, []int{3}, "error: a window of 26"},
	} {
		found := &table{inputs: []Field{{Name: "x", Shape: test.found}}}
		s, err := Match(found, []Field{{Name: "in", Shape: test.wanted}})
		if err != nil {
			expect(t, show(nil, err), test.want)
			continue
		}
		inputs, _ := s.Fields()
		expect(t, fmt.Sprint(inputs), test.want)
	}
}

func TestMatchNames(t *testing.T) {
	inFolder(t, map[string]string{
		"named.npz":    npzFile(t, arrays{"x_left": vector(1), "Right": vector(2), "ids": vector(3)}),
		"numbered.npz": npzFile(t, arrays{"x0": vector(1), "x1": vector(2)}),
	})
	named, numbered := open(t, "named.npz").Train, open(t, "numbered.npz").Train
	pair := []Field{{Name: "right"}, {Name: "left"}}
	expect(t, show(Match(named, pair)), "[right () left ()] [[2] [1]] []")
	expect(t, show(Match(numbered, pair)), "[right () left ()] [[1] [2]] []")
	expect(t, show(Match(numbered, pair[:1])), "error: but the data has [x0 () x1 ()]")
	expect(t, show(Match(named, []Field{{Name: "a"}, {Name: "b"}})), "error: name the arrays after the inputs")
}

func TestChannelsFirst(t *testing.T) {
	s, err := FromTensors([]tensor.Tensor{dense([]float32{1, 2, 3, 4, 5, 6, 7, 8}, 2, 2, 2)}, nil)
	check(t, err)
	s, err = Match(s, []Field{{Name: "in", Shape: []int{2, 2}, ChannelsFirst: true}})
	check(t, err)
	expect(t, show(Normalized(s, []float32{1, 10}, []float32{0, 1})), "[in (2, 2)] [[1 2 31 41 5 6 71 81]] []")
}

func TestMatchTargets(t *testing.T) {
	a, b, c := vector(1), vector(2), vector(3)
	outputs := []Field{{Name: "temperature"}, {Name: "humidity"}}
	for name, test := range map[string]struct {
		arrays arrays
		want   string
	}{
		"named":      {arrays{"x": a, "y_temperature": b, "y_humidity": c, "y_wind": a}, "[x ()] [[1]] [[2] [3]]"},
		"numbered":   {arrays{"x": a, "y1": b, "y0": c}, "[x ()] [[1]] [[3] [2]]"},
		"unlabelled": {arrays{"x": a}, "[x ()] [[1]] []"},
		"other names": {
			arrays{"x": a, "y_heat": b, "y_wetness": c},
			`error: ["y_heat" "y_wetness"] is for which of the outputs`,
		},
		"too few": {arrays{"x": a, "y": b}, "error: want labels for 2 outputs"},
	} {
		t.Run(name, func(t *testing.T) {
			inFolder(t, map[string]string{"d.npz": npzFile(t, test.arrays)})
			s, err := MatchTargets(Scaled(Subset(open(t, "d.npz").Train, []int{0}), 1), outputs)
			expect(t, show(s, err), test.want)
			if err == nil {
				expect(t, show(MatchTargets(s, outputs)), test.want)
				expect(t, show(MatchTargets(s, []Field{{Name: "a"}, {Name: "b"}})), test.want)
			}
		})
	}
}

func TestWeights(t *testing.T) {
	plain, err := FromTensors([]tensor.Tensor{dense([]int{1, 2, 3}, 3)}, []tensor.Tensor{dense([]int{4, 5, 6}, 3)})
	check(t, err)
	expect(t, show(Weighted(plain, []float32{1, 2})), "error: want a weight for each of 3 samples, got 2")
	expect(t, show(Weighted(plain, []float32{1, -2, 3})), "error: sample 1 has the weight -2")
	expect(t, show(Weighted(plain, []float32{1, 2, float32(math.NaN())})), "error: sample 2 has the weight NaN")
	expect(t, show(Weighted(plain, []float32{0, 0, 0})), "error: all 3 weights are 0")
	s, err := Weighted(plain, []float32{0, 0.5, 7})
	check(t, err)
	s, err = Match(Scaled(Subset(s, []int{2, 0, 2}), 2), []Field{{Name: "in"}})
	check(t, err)
	expect(t, show(MatchTargets(s, []Field{{Name: "out"}})), "[in ()] [[6 2 6]] [[6 4 6]] weights [7 0 7]")
}

// Each augmented sample must be one of the allowed moves, and each move must occur.
func TestAugmentation(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	both, err := ParseAugmentation("flip, shift")
	check(t, err)
	for _, test := range []struct {
		Augmentation
		shape              []int
		down, across, flip int
	}{
		{both, []int{32, 12, 3}, 3, 1, 1},
		{Augmentation{Flip: true}, []int{12, 11, 1}, 0, 0, 1},
		{Augmentation{Shift: true}, []int{4, 20, 2}, 0, 2, 0},
		{both, []int{26, 3}, 3, 0, 0},
	} {
		height, channels := test.shape[0], test.shape[len(test.shape)-1]
		width := Field{Shape: test.shape}.Size() / height / channels
		moved := func(dy, dx, flip int) (sample []float32) {
			for i := range height * width * channels {
				y, x := min(max(i/channels/width-dy, 0), height-1), min(max(i/channels%width-dx, 0), width-1)
				sample = append(sample, float32((y*width+x+flip*(width-1-2*x))*channels+i%channels))
			}
			return sample
		}
		var moves [][]float32
		for dy := -test.down; dy <= test.down; dy++ {
			for dx := -test.across; dx <= test.across; dx++ {
				for flip := range test.flip + 1 {
					moves = append(moves, moved(dy, dx, flip))
				}
			}
		}
		seen := map[int]bool{}
		for range 500 {
			sample := moved(0, 0, 0)
			test.Apply(sample, test.shape, rng)
			seen[slices.IndexFunc(moves, func(m []float32) bool { return slices.Equal(m, sample) })] = true
		}
		if seen[-1] || len(seen) != len(moves) {
			t.Errorf("%v: saw moves %v of %d", test, seen, len(moves))
		}
		n := testing.AllocsPerRun(10, func() { test.Apply(moves[0], test.shape, rng) })
		if n > 0 {
			t.Errorf("%v: %v allocations", test, n)
		}
	}
	if _, err := ParseAugmentation("flip,rotate"); err == nil {
		t.Error("accepted rotate")
	}
}

func BenchmarkAugment(b *testing.B) {
	sample, shape, rng := make([]float32, 32*32*3), []int{32, 32, 3}, rand.New(rand.NewPCG(1, 2))
	for b.Loop() {
		Augmentation{Flip: true, Shift: true}.Apply(sample, shape, rng)
	}
}
