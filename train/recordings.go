package train

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
)

// ErrStateful is what [Fit] returns for a model that keeps state.
var ErrStateful = errors.New("a model that keeps state can be quantized, but not trained: " +
	"train it on whole sequences without --state, or with --reset-states for stateful layers")

// A player runs a model that keeps state.
type player struct {
	x     [][]float32 // room for size samples
	size  int
	reset func()
	run   func(rows int) error // from where the last rows left off
}

// play runs the recordings of a matched source as far as its samples lie. After running
// the row that has a sample it calls visit, with the sample's index in the source.
func (p player) play(ctx context.Context, source data.Source, visit func(index, row int)) error {
	t := data.TimelineOf(source)
	due := upTo(source.Len())
	slices.SortFunc(due, func(a, b int) int { return cmp.Compare(t.Places[a], t.Places[b]) })
	b := newBatch(data.Unlabelled(t.Steps), p.x, p.size)
	for len(due) > 0 {
		recording, last := t.Recording(t.Places[due[0]]), 0
		for last+1 < len(due) && t.Recording(t.Places[due[last+1]]) == recording {
			last++
		}
		p.reset()
		for steps := range slices.Chunk(between(t.Starts[recording], t.Places[due[last]]+1), p.size) {
			if err := errors.Join(ctx.Err(), b.read(steps, nil, 0)); err != nil {
				return err
			}
			if err := p.run(len(steps)); err != nil {
				return err
			}
			for ; len(due) > 0 && t.Places[due[0]] <= steps[len(steps)-1]; due = due[1:] {
				visit(due[0], t.Places[due[0]]-steps[0])
			}
		}
	}
	return nil
}

// between returns the indices from lo to below hi.
func between(lo, hi int) []int {
	indices := upTo(hi - lo)
	for i := range indices {
		indices[i] += lo
	}
	return indices
}

// runner returns what gives the results for consecutive samples of a matched source, once they are in p.x.
// A model that keeps state is run on all of them beforehand, since they may come in any order.
func (p *Predictor) runner(ctx context.Context, source data.Source) (func(indices []int) ([][]float32, error), error) {
	if p.reset == nil {
		return func(indices []int) ([][]float32, error) { return p.run(len(indices)) }, nil
	}
	fields := slices.Repeat(fieldsOf(p.outputs), 2)
	all := data.Buffers(fields, source.Len())
	var results [][]float32
	run := func(rows int) (err error) {
		results, err = p.run(rows)
		return err
	}
	err := player{p.x, p.size, p.reset, run}.play(ctx, source, func(index, row int) {
		copyRow(all, index, results, row, fields)
	})
	return func(indices []int) ([][]float32, error) {
		return rowsOf(all, fields, indices[0], indices[0]+len(indices)), nil
	}, err
}

// copyRow copies one sample of each field.
func copyRow(to [][]float32, toRow int, from [][]float32, fromRow int, fields []data.Field) {
	for i, f := range fields {
		copy(to[i][toRow*f.Size():], from[i][fromRow*f.Size():][:f.Size()])
	}
}

// tracedSteps is the most steps that are run to find the states of some.
const tracedSteps = 1 << 15

// SampleWithStates is [Sample] for running a model one step at a time, in any order. If the model
// keeps state, the samples have no labels. Their inputs are the model's, and then its states as
// they are there in float.
func SampleWithStates(ctx context.Context, m *layers.Model, source data.Source, n int) (data.Source, error) {
	if !m.Stateful() {
		return Sample(source, n), nil
	}
	source, err := match(source, inputsOf(m))
	if err != nil {
		return nil, err
	}
	plan := plans.Float(m)
	source = Sample(excerpt(source, affordable(plan, tracedSteps)), n)
	stream, err := cpu.NewStream(plan, 1)
	if err != nil {
		return nil, err
	}
	var fields []data.Field
	for _, v := range plan.Inputs {
		fields = append(fields, data.Field{Name: v.Name, Shape: v.Shape})
	}
	all, given := data.Buffers(fields, source.Len()), data.Buffers(fields, 1)
	run := func(rows int) error {
		copyRow(given, 0, slices.Concat(stream.Inputs, stream.States), 0, fields)
		return stream.Forward(rows)
	}
	err = player{stream.Inputs, 1, stream.Reset, run}.play(ctx, source, func(index, _ int) {
		copyRow(all, index, given, 0, fields)
	})
	if err != nil {
		return nil, err
	}
	traced, err := data.FromTensors(tensors(all, fields, source.Len()), nil)
	if err != nil {
		return nil, err
	}
	return data.Match(traced, fields)
}

// traceStates gives the calibration the samples of a model that keeps state.
func (c *calibration) traceStates(ctx context.Context) (err error) {
	if c.model.Stateful() {
		c.source, err = SampleWithStates(ctx, c.model, c.given, calibrationSamples)
	}
	return err
}

// excerpt returns up to so many steps from the starts of some of a source's recordings, none past its samples.
func excerpt(source data.Source, steps int) data.Source {
	const leastRecordings = 4
	t := data.TimelineOf(source)
	ends := make([]int, len(t.Starts))
	for _, step := range t.Places {
		ends[t.Recording(step)] = max(ends[t.Recording(step)], step+1)
	}
	present := slices.DeleteFunc(draw(len(ends), len(ends)), func(recording int) bool { return ends[recording] == 0 })
	var chosen []int
	for i, recording := range present {
		room := (steps - len(chosen)) / max(min(len(present), leastRecordings)-i, 1)
		start := t.Starts[recording]
		chosen = append(chosen, between(start, min(ends[recording], start+room))...)
	}
	return data.Subset(t.Steps, chosen)
}

// holdOutRecordings is [HoldOut] for steps, of which those that follow each other are much alike.
func holdOutRecordings(source data.Source) (fit, held data.Source) {
	t := data.TimelineOf(source)
	samples := make([][]int, len(t.Starts)) // of each recording
	for i, step := range t.Places {
		samples[t.Recording(step)] = append(samples[t.Recording(step)], i)
	}
	var fitted, others []int
	_, heldRecordings := holdOut(len(samples))
	for recording, own := range samples {
		// One stretch, such as the end, may be all speech or all silence, and so say nothing of the rest.
		const stretches = 16
		whole, stretch := slices.Contains(heldRecordings, recording), max(len(own)/(stretches*heldShare), 1)
		for i, sample := range own {
			if whole || len(heldRecordings) == 0 && (i/stretch+1)%heldShare == 0 {
				others = append(others, sample)
			} else {
				fitted = append(fitted, sample)
			}
		}
	}
	if len(others) == 0 || len(fitted) == 0 {
		return source, nil
	}
	return data.Subset(source, fitted), data.Subset(source, others)
}
