package train

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/internal/toy"
)

// A member is a rank that is a goroutine.
type member struct {
	rank    int
	links   [][]chan any // from, to
	pending [][]float32
	buckets int // the most that were under way at once
}

// exchange returns what each rank passed.
func exchange[T any](m *member, value T) (all []T) {
	for _, link := range m.links[m.rank] {
		link <- value
	}
	for _, links := range m.links {
		all = append(all, (<-links[m.rank]).(T))
	}
	return all
}

func combine[T any](m *member, values []T, f func(a, b T) T) {
	all := exchange(m, slices.Clone(values))
	copy(values, all[0])
	for _, others := range all[1:] {
		for i, v := range others {
			values[i] = f(values[i], v)
		}
	}
}

func (m *member) Rank() int                           { return m.rank }
func (m *member) Size() int                           { return len(m.links) }
func (m *member) Sum(v []float64)                     { combine(m, v, func(a, b float64) float64 { return a + b }) }
func (m *member) Max(v []float64)                     { combine(m, v, math.Max) }
func (m *member) StartSum(sums, v []float32)          { m.pending = append(m.pending, sums[:copy(sums, v)]) }
func (m *member) Broadcast(root int, b []byte) []byte { return bytes.Clone(exchange(m, b)[root]) }

func (m *member) Wait() {
	for _, v := range m.pending {
		combine(m, v, func(a, b float32) float32 { return a + b })
	}
	m.pending, m.buckets = nil, max(m.buckets, len(m.pending))
}

// together runs f on each rank of a team, with a model of its own.
func together(t *testing.T, size int, m *layers.Model, f func(team *member, m *layers.Model)) {
	links := make([][]chan any, size)
	for i := range size * size {
		links[i/size] = append(links[i/size], make(chan any, 1))
	}
	var wg sync.WaitGroup
	for rank := range size {
		clone := cloneOf(t, m)
		wg.Go(func() { f(&member{rank: rank, links: links}, clone) })
	}
	wg.Wait()
}

func TestTeamMatchesOneProcess(t *testing.T) {
	// The last batch has one sample, and the wide layer fills a bucket by itself.
	set, start := toy.Data(t, 49), toy.Model(t, 2000)
	o := Options{
		Epochs: 2, BatchSize: 16, Optimizer: SGD{Momentum: 0.5}, LearningRate: 0.02,
		Augment: data.Augmentation{Flip: true, Shift: true}, ClassWeights: []float32{1, 2},
	}
	single := cloneOf(t, start)
	history, err := Fit(t.Context(), single, set, o)
	toy.Check(t, err)
	for _, size := range []int{2, 3, 5} {
		together(t, size, start, func(team *member, m *layers.Model) {
			o := o
			o.Team = team
			got, err := Fit(t.Context(), m, set, o)
			if err != nil {
				t.Error(err)
				return
			}
			all := exchange(team, toy.Bits(t, m, got))
			if all[0] != all[team.rank] {
				t.Errorf("rank %d of %d ends with other bits than rank 0", team.rank, size)
			}
			// Only the order of float32 sums differs. Training moves weights by over 0.1.
			d := toy.Distance(toy.Weights(m), toy.Weights(single))
			if !(d < 1e-5) {
				t.Errorf("%d ranks end %v from one", size, d)
			}
			a, b := got.Epochs[1].Loss, history.Epochs[1].Loss
			if !(math.Abs(a-b) < 1e-5) {
				t.Errorf("%d ranks: want loss %v, got %v", size, b, a)
			}
			if team.buckets < 2 {
				t.Errorf("want several buckets under way, got %d", team.buckets)
			}
		})
	}
}

func TestTeamCalibratesAndScoresAsOneProcess(t *testing.T) {
	set := toy.Data(t, 129)
	start := student(t, set)
	single := cloneOf(t, start)
	toy.Check(t, calibrateRanges(t.Context(), single, set.Train, 16, alone{}, false))
	want, err := Evaluate(t.Context(), single, set.Test)
	toy.Check(t, err)
	together(t, 3, start, func(team *member, m *layers.Model) {
		p, err := NewPredictor(cloneOf(t, single))
		p.Team = team
		got, scoring := p.Evaluate(t.Context(), set.Test, "")
		if err := errors.Join(err, scoring, calibrateRanges(t.Context(), m, set.Train, 16, team, false)); err != nil {
			t.Error(err)
		}
		for name, value := range want {
			if !(math.Abs(got[name]-value) < 1e-12) { // the order of float64 sums
				t.Errorf("%s: want %v, got %v", name, value, got[name])
			}
		}
		for name, s := range single.QuantizerState() {
			a, b := s.Output, m.QuantizerState()[name].Output
			// A sum's scale rises by some 10⁻⁴ until all runtimes agree, and its last bits decide how far.
			if a.Below != b.Below || math.Abs(float64(a.Step/b.Step)-1) > 2e-3 {
				t.Errorf("%s: want the quantizer %+v, got %+v", name, a, b)
			}
		}
	})
}

// TestTeamOnRealModels holds every op that real files bring to the gradient of
// the whole batch, by one step of plain descent.
func TestTeamOnRealModels(t *testing.T) {
	const samples = 5
	paths, _ := filepath.Glob(filepath.Join(oracle.Corpus(t, "keras"), "*"))
	tried, slow := 0, func(b *graph.Block) bool { return b.MACs() > 1<<24 }
	for _, path := range paths {
		start, err := keras.Load(path)
		if err != nil || plans.Of(start).Target != nil || slices.ContainsFunc(plans.Of(start).Blocks, slow) {
			continue
		}
		inputs := inputsOf(start)
		outputs := fields(start.OutputNames(), start.OutputShapes())
		rng := rand.New(rand.NewPCG(1, 1))
		x := noise(inputs, samples, rng)
		for _, values := range x {
			for i, v := range values {
				values[i] = float32(math.Round(math.Abs(float64(v)))) // as embeddings need
			}
		}
		y := noise(outputs, samples, rng)
		source, err := data.FromTensors(tensors(x, inputs, samples), tensors(y, outputs, samples))
		toy.Check(t, err)
		step := func(m *layers.Model, team Team) []float32 {
			_, err := Fit(t.Context(), m, &data.Set{Train: source}, Options{
				Loss:         "mse",
				Optimizer:    SGD{},
				LearningRate: 1,
				Team:         team,
			})
			if err != nil {
				t.Errorf("%s: %v", path, err)
			}
			return toy.Weights(m)
		}
		want := step(cloneOf(t, start), nil)
		moved := toy.Distance(want, toy.Weights(start))
		together(t, 2, start, func(team *member, m *layers.Model) {
			// Rounding can tip a ReLU or a maximum, which a batch so small does not average out.
			d := toy.Distance(step(m, team), want)
			if !(d <= moved/1000) {
				t.Errorf("%s: a step of %v ends %v from one process's", filepath.Base(path), moved, d)
			}
		})
		if moved > 0 {
			tried++
		}
	}
	if tried < 6 {
		t.Errorf("only %d models took a step", tried)
	}
}

// A flaky source fails after so many reads.
type flaky struct {
	data.Source
	reads *int
}

func (f flaky) Read(indices []int, x, y [][]float32) error {
	*f.reads--
	if *f.reads < 0 {
		return errors.New("the disk is gone")
	}
	return f.Source.Read(indices, x, y)
}

func TestTeamStopsTogether(t *testing.T) {
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	set := toy.Data(t, 90)
	type job struct {
		Options
		ctx context.Context
		set data.Set
	}
	for words, spoil := range map[string]func(*job){
		"context canceled":                       func(j *job) { j.ctx = canceled },
		"the disk is gone":                       func(j *job) { j.set.Train = flaky{set.Train, new(5)} },
		"seed differs: 0 in rank 0, 1 in rank 1": func(j *job) { j.Seed = 1 },
	} {
		together(t, 3, toy.Model(t, 8), func(team *member, m *layers.Model) {
			j := job{Options{BatchSize: 16, Team: team}, t.Context(), *set}
			j.Callbacks = []Callback{func(*Progress) error { return fmt.Errorf("called on rank %d", team.rank) }}
			if team.rank == 0 {
				j.Callbacks = nil
			}
			if team.rank == 1 {
				spoil(&j)
			}
			_, err := Fit(j.ctx, m, &j.set, j.Options)
			wantFailure(t, err, words)
		})
	}
}

func TestOneRanksFailedStepReachesAll(t *testing.T) {
	// One index lies past the table, and falls to one rank.
	m, err := layers.Sequential(layers.Input(1),
		&layers.Embedding{InputDim: 4, OutputDim: 2}, &layers.Flatten{}, &layers.Dense{Units: 1})
	toy.Check(t, err)
	x := []float32{0, 1, 2, 3, 9, 1}
	source, err := data.FromTensors(tensors([][]float32{x}, inputsOf(m), 6), tensors([][]float32{x}, inputsOf(m), 6))
	toy.Check(t, err)
	for _, m := range []*layers.Model{m, toy.Quantized(t, m)} {
		together(t, 3, m, func(team *member, m *layers.Model) {
			o := Options{Team: team}
			_, err := newRun(t.Context(), m, &data.Set{Train: source}, o, new(checkpointer), &strategy{Labels: true})
			if err == nil {
				_, err = Fit(t.Context(), m, &data.Set{Train: source}, Options{Team: team})
			}
			wantFailure(t, err, "embedding")
		})
	}
}

func TestTeamEndsWithOneGuardedModel(t *testing.T) {
	set := toy.Data(t, 200)
	together(t, 3, student(t, set), func(team *member, m *layers.Model) {
		stop := func(p *Progress) error {
			if p.Step == 4 {
				return ErrStop
			}
			return nil
		}
		history, err := Fit(t.Context(), m, set, Options{Epochs: 2, Team: team, Callbacks: []Callback{stop}})
		all := exchange(team, toy.Bits(t, m, history))
		if err != nil || all[0] != all[team.rank] || len(history.Epochs) != 1 {
			t.Errorf("rank %d: got the error %v, or other bits than rank 0, in %+v", team.rank, err, history)
		}
	})
}
