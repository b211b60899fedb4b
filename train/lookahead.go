package train

import (
	"sync"
	"time"

	"github.com/go-qat/qat/train/data"
)

// slowRead is the time to read a batch from which prefetching gains more than its second buffer
// costs. Arrays in memory stay well below it.
const slowRead = 2 * time.Millisecond

// A lookahead reads the next batch while the trainer takes a step.
type lookahead struct {
	*batch
	done  sync.WaitGroup
	first *int // the first index of the batch that was begun, in the epoch's order
	took  time.Duration
	err   error
}

// readAhead reads the batch at indices, a part of the epoch's order. If reading is slow, it also
// starts to read the next batch in the background.
func (r *run) readAhead(indices, next []int, seed uint64) error {
	a := &r.ahead
	a.done.Wait()
	mine := shard(r.Team, r.program, indices)
	if a.first == &indices[0] {
		for i, x := range a.x {
			copy(r.batch.x[i], x)
		}
		r.batch.y, a.y, r.batch.indices = a.y, r.batch.y, mine
	} else {
		a.time(r.batch, mine, r.augmentation(r.progress.Step), seed)
	}
	if err := shareError(r.Team, a.err); err != nil || len(next) == 0 || a.took < slowRead {
		return err
	}
	if a.batch == nil {
		samples := shardSize(r.Team, r.BatchSize)
		a.batch = newBatch(r.batch.source, data.Buffers(r.batch.inputs, samples), samples)
	}
	a.first = &next[0]
	augment := r.augmentation(r.progress.Step + 1)
	a.done.Go(func() { a.time(a.batch, share(r.Team, next), augment, seed) })
	return nil
}

func (a *lookahead) time(b *batch, indices []int, augment *augmenter, seed uint64) {
	start := time.Now()
	a.err = b.read(indices, augment, seed)
	a.took = time.Since(start)
}
