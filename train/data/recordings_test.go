package data

import (
	"fmt"
	"testing"

	"github.com/go-qat/qat/internal/npy"
)

func TestRecordings(t *testing.T) {
	four, stacked := vector(1, 2, 3, 4), npy.Array{Shape: []int{2, 3}, Data: []float32{1, 2, 3, 4, 5, 6}}
	long := npy.Array{Shape: []int{2, 4}, Data: []float32{1, 2, 3, 4, 5, 6, 7, 8}}
	inFolder(t, map[string]string{
		"one.npz":      npzFile(t, arrays{"x": four}),
		"numbered.npz": npzFile(t, arrays{"x": four, "recording": vector(7, 7, 7, 2)}),
		"states.npz":   npzFile(t, arrays{"x0": stacked, "x1": vector(8, 9)}),
		"mixed.npz":    npzFile(t, arrays{"x": four, "recording": vector(1, 2, 1, 1)}),
		"short.npz":    npzFile(t, arrays{"x": four, "recording": vector(1, 2)}),
		"steps.npz":    npzFile(t, arrays{"x": stacked, "y": stacked}),
		"long.npz":     npzFile(t, arrays{"x": long, "y": long}),
		"ends.npz":     npzFile(t, arrays{"x": stacked, "y": vector(8, 9), "sample_weight": vector(1, 2)}),
		"wav/a/1.wav":  wavFile(8000, 1, 0.5, 0.25, -0.5),
		"wav/b/1.wav":  wavFile(8000, 1, -0.25),
		"csv/a/1.csv":  "v\n1\n2\n3\n",
		"csv/b/1.csv":  "v\n4\n5\n",
	})
	describe := func(path string, size int) string {
		set, err := Open(path, Options{Inputs: taking(size), Stateful: true})
		if err != nil {
			return show(nil, err)
		}
		defer func() { check(t, set.Close()) }()
		s, err := Recordings(set.Train, taking(size))
		if err != nil {
			return show(nil, err)
		}
		return fmt.Sprint(show(s, nil), " from ", TimelineOf(s).Starts, " scored ", TimelineOf(Labelled(s)).Places)
	}
	for _, c := range []struct {
		path string
		size int
		want string
	}{
		{"one.npz", 1, "[in (1,)] [[1 2 3 4]] [] from [0] scored [0 1 2 3]"},
		{"numbered.npz", 1, "[in (1,)] [[1 2 3 4]] [] from [0 3] scored [0 1 2 3]"},
		{"states.npz", 1, "[in (1,)] [[8 9]] [] from [0] scored [0 1]"},
		{"mixed.npz", 1, "error: want the steps of recording 1 together"},
		{"short.npz", 1, "error: for each of 4 samples, got 2"},
		{"steps.npz", 1, "[in (1,)] [[1 2 3 4 5 6]] [[1 2 3 4 5 6]] from [0 3] scored [0 1 2 3 4 5]"},
		{"steps.npz", 2, "error: a whole number of steps"},
		{"long.npz", 2, "[in (2,)] [[1 2 3 4 5 6 7 8]] [[1 2 3 4 5 6 7 8]] from [0 2] scored [0 1 2 3]"},
		{"ends.npz", 1, "[in (1,)] [[1 2 3 4 5 6]] [[8 8 8 9 9 9]] weights [1 1 1 2 2 2] from [0 3] scored [2 5]"},
		{"wav", 2, "[in (2,)] [[0.5 0.25 -0.5 0 -0.25 0]] [[0 0 1]] from [0 2] scored [1 2]"},
		{"csv", 1, "[in (1,)] [[1 2 3 4 5]] [[0 0 0 1 1]] from [0 3] scored [2 4]"},
	} {
		expect(t, describe(c.path, c.size), c.want)
	}
}
