package train

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/parallel"
)

// A Team is the processes, or ranks, that train one model together. Package
// [github.com/go-qat/qat/train/mpi] provides one. All ranks make the same calls
// in the same order and get the same bits back. A call that fails ends the job.
type Team interface {
	// Rank counts from 0 to below Size.
	Rank() int
	Size() int
	// Sum and Max replace each value by its sum or maximum over the ranks.
	Sum(values []float64)
	Max(values []float64)
	// StartSum begins to set sums to the sums of values over the ranks. Neither
	// may be touched until Wait has completed all that were begun.
	StartSum(sums, values []float32)
	Wait()
	// Broadcast returns the data that the rank root passed.
	Broadcast(root int, data []byte) []byte
}

// alone is the team of one.
type alone struct{}

func (alone) Rank() int                           { return 0 }
func (alone) Size() int                           { return 1 }
func (alone) Sum([]float64)                       {}
func (alone) Max([]float64)                       {}
func (alone) StartSum(sums, values []float32)     { copy(sums, values) }
func (alone) Wait()                               {}
func (alone) Broadcast(_ int, data []byte) []byte { return data }

func orAlone(t Team) Team {
	if t == nil {
		return alone{}
	}
	return t
}

// shardSize returns the most samples that one rank gets of a batch.
func shardSize(t Team, batchSize int) int { return (batchSize + t.Size() - 1) / t.Size() }

// shard tells a program its part of a batch, and returns the samples to run it on.
func shard(t Team, p *cpu.Program, indices []int) []int {
	if t.Size() == 1 {
		return indices
	}
	lo, hi := parallel.Split(len(indices), t.Size(), t.Rank())
	p.Shard = cpu.Shard{Team: t, First: lo, Rows: hi - lo, Total: len(indices)}
	return share(t, indices)
}

// share returns this rank's samples of a batch, or a stand-in if it has none.
func share(t Team, indices []int) []int {
	lo, hi := parallel.Split(len(indices), t.Size(), t.Rank())
	return indices[lo:max(hi, lo+1)]
}

// shareError returns an error on every rank if any has one, so that none is left
// waiting for another.
func shareError(t Team, err error) error {
	if t.Size() == 1 {
		return err
	}
	failed, message := []float64{0}, ""
	if err != nil {
		failed[0], message = float64(t.Size()-t.Rank()), err.Error()
	}
	t.Max(failed)
	if failed[0] == 0 {
		return nil
	}
	if errors.Is(err, context.Canceled) {
		message = ""
	}
	first := t.Size() - int(failed[0])
	message = string(t.Broadcast(first, []byte(message)))
	switch {
	case err != nil:
		return err
	case message == "":
		return fmt.Errorf("rank %d: %w", first, context.Canceled)
	}
	return fmt.Errorf("rank %d: %s", first, message)
}

// onRankZero runs f on rank 0 alone, and gives every rank what it has left in result.
func onRankZero(t Team, result any, f func() error) error {
	if t.Size() == 1 {
		return f()
	}
	var encoded []byte
	var err error
	if t.Rank() == 0 {
		if err = f(); err == nil {
			encoded, err = encode(result)
		}
	}
	if err := shareError(t, err); err != nil {
		return err
	}
	encoded = t.Broadcast(0, encoded)
	if t.Rank() != 0 {
		err = decode(encoded, result)
	}
	return shareError(t, err)
}

// sumOverRanks replaces each number by its sum over the ranks.
func sumOverRanks(t Team, numbers ...*float64) {
	if t.Size() == 1 {
		return
	}
	sums := make([]float64, len(numbers))
	for i, n := range numbers {
		sums[i] = *n
	}
	t.Sum(sums)
	for i, n := range numbers {
		*n = sums[i]
	}
}

// pool turns the tally of a rank's samples into that of all.
func (t *tally) pool(team Team) {
	sumOverRanks(team, &t.samples, &t.total, &t.seen, &t.right, &t.inTop, &t.soft)
	sumOverRanks(team, &t.sumY, &t.sumT, &t.sumYY, &t.sumTT, &t.sumYT, &t.squares, &t.sizes)
	sumOverRanks(team, &t.scaleGradient, &t.scaleGradientSizes)
	for _, sums := range t.byChannel() {
		team.Sum(*sums)
	}

	// Each rank's scores fill their own stretch of one long sum.
	counts := make([]float64, team.Size())
	counts[team.Rank()] = float64(len(t.ranked))
	team.Sum(counts)
	var all []float64
	for rank, count := range counts {
		if rank != team.Rank() {
			all = append(all, make([]float64, 2*int(count))...)
			continue
		}
		for _, r := range t.ranked {
			all = append(all, float64(r.score), 0)
			if r.positive {
				all[len(all)-1] = 1
			}
		}
	}
	team.Sum(all)
	t.ranked = t.ranked[:0]
	for i := 0; i < len(all); i += 2 {
		t.ranked = append(t.ranked, ranked{float32(all[i]), all[i+1] == 1})
	}
}
