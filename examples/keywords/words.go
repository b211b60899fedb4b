package main

import (
	"math"
	"math/rand/v2"

	"github.com/go-qat/qat/train/data"
)

// words is a [data.Source] that makes each clip when it is read. A word is a tone
// that starts in some band and rises or falls, at a random time, in noise.
type words struct {
	classes, clips int
	seed           uint64
}

func (w words) Len() int { return w.clips }

func (words) Fields() (inputs, targets []data.Field) {
	return []data.Field{{Name: "clip", Shape: []int{frames, features, 1}}}, []data.Field{{Name: "word"}}
}

func (w words) Read(indices []int, x, y [][]float32) error {
	const length = 24 // frames
	for row, index := range indices {
		rng, word := rand.New(rand.NewPCG(w.seed, uint64(index))), index%w.classes
		middle := features * (float64(word/2*2) + 1) / float64(w.classes+1)
		slope, start := float64(word%2*2-1)/6, rng.IntN(frames-length)
		for i := range frames * features {
			value := rng.NormFloat64() / 4
			t := i/features - start
			if t >= 0 && t < length {
				off := float64(i%features) - middle - slope*float64(t-length/2)
				value += math.Exp(-off * off)
			}
			x[0][row*frames*features+i] = float32(value)
		}
		if y != nil {
			y[0][row] = float32(word)
		}
	}
	return nil
}
