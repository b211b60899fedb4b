package train_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/internal/toy"
)

// A slowSource counts the samples that it has been asked for.
type slowSource struct {
	data.Source
	asked atomic.Int64
}

func (s *slowSource) Read(indices []int, x, y [][]float32) error {
	s.asked.Add(int64(len(indices)))
	time.Sleep(3 * time.Millisecond)
	return s.Source.Read(indices, x, y)
}

func TestSlowDataIsReadAheadToTheSameBits(t *testing.T) {
	const batch = 16
	set := toy.Data(t, 100)
	options := train.Options{Epochs: 2, BatchSize: batch, Augment: data.Augmentation{Shift: true}}
	plain := toy.Quantized(t, toy.Model(t, 8))
	want := toy.Bits(t, plain, ok(train.Fit(t.Context(), plain, set, options)))

	slow, before := &slowSource{Source: set.Train}, int64(0)
	options.Callbacks = []train.Callback{func(p *train.Progress) error {
		if p.Step == 0 {
			before = slow.asked.Load()
		}
		// The trainer is held here after one step, so only a reader beside it can ask for a second batch.
		for start := time.Now(); p.Step == 1 && slow.asked.Load() < before+2*batch; time.Sleep(time.Millisecond) {
			if time.Since(start) > time.Minute {
				t.Fatal("the second batch was not read ahead")
			}
		}
		return nil
	}}
	m := toy.Quantized(t, toy.Model(t, 8))
	got := toy.Bits(t, m, ok(train.Fit(t.Context(), m, &data.Set{Train: slow}, options)))
	if got != want {
		t.Error("reading ahead changed the result")
	}
}
