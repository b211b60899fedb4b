package train

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/go-qat/qat/train/data"
)

// A Fidelity says how close one output of a model is to that of a reference. Errors are
// root mean squares, as shares of how much the reference varies from sample to sample.
type Fidelity struct {
	Output string  `json:"output"`
	Error  float64 `json:"error"`
	// WorstError is that of WorstChannel, the one with the most. A classifier has neither.
	WorstError   float64 `json:"worst_channel_error,omitempty"`
	WorstChannel *int    `json:"worst_channel,omitempty"`
	// Agreement, for a classifier, is the share of its answers that are the reference's.
	Agreement *float64 `json:"agreement,omitempty"`
	// Overlap, for answers of yes and no, is the intersection over union of the two models' yeses.
	Overlap *float64 `json:"overlap,omitempty"`
}

// Compare runs the model and a reference on a source, which needs no labels. Any labels, and the
// loss, only serve to recognize a classifier that ends in logits. The loss is chosen as
// [Options.Loss] is.
func (p *Predictor) Compare(
	ctx context.Context, reference *Predictor, source data.Source, loss string,
) ([]Fidelity, error) {
	source, err := reference.match(source)
	if err != nil {
		return nil, err
	}
	objectives, err := newObjectives(reference.outputs, source, request{loss: loss, predictor: reference.self})
	if err != nil {
		return nil, err
	}
	all := make([]comparison, len(objectives))
	for i := range all {
		all[i] = comparison{
			objective: &objectives[i],
			spread:    newSpread(objectives[i].rows),
			squares:   make([]float64, objectives[i].width),
		}
	}
	err = p.runBoth(ctx, reference, source, func(_ *batch, got, want [][]float32) error {
		for i := range all {
			all[i].add(all[i].channelsLast(nil, got[i]), all[i].channelsLast(nil, want[i]))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	fidelities := make([]Fidelity, len(all))
	for i := range all {
		fidelities[i] = all[i].fidelity()
	}
	return fidelities, nil
}

// runBoth runs two models on a matched source, and calls f with each batch and the results of both.
func (p *Predictor) runBoth(
	ctx context.Context, other *Predictor, source data.Source, f func(b *batch, ours, theirs [][]float32) error,
) error {
	fields := slices.Repeat(fieldsOf(p.outputs), 2)
	if !slices.EqualFunc(p.outputs, other.outputs, func(a, b output) bool { return a.Size() == b.Size() }) {
		return errors.New("the two models have different outputs")
	}
	smaller := *p
	smaller.size = min(p.size, other.size)
	return smaller.each(ctx, source, nil, func(b *batch, ours [][]float32) error {
		n := len(b.indices)
		for i, x := range rowsOf(b.x, b.inputs, 0, n) {
			copy(other.x[i], x)
		}
		theirs, err := other.run(n)
		if err != nil {
			return err
		}
		return f(b, rowsOf(ours, fields, 0, n), rowsOf(theirs, fields, 0, n))
	})
}

// A comparison sums the differences of one output.
type comparison struct {
	*objective
	spread
	squares                   []float64 // of each channel's error
	pairs, same, both, either float64
}

func (c *comparison) add(got, want []float32) {
	c.spread.add(want)
	for at := 0; at < len(got); at += c.width {
		a, b := got[at:][:c.width], want[at:][:c.width]
		for i, v := range a {
			c.squares[i] += float64(v-b[i]) * float64(v-b[i])
		}
		switch c.kind() {
		case oneClass:
			c.countPair(true, classOf(a) == classOf(b))
		case yesOrNo:
			for i, v := range a {
				c.countPair(v > c.threshold(), b[i] > c.threshold())
			}
		}
	}
}

// kind is how the output is read. A sigmoid decides, unless the labels say otherwise.
func (c *comparison) kind() answerKind {
	if c.labels == firstInput && c.activation == "sigmoid" {
		return yesOrNo
	}
	return c.answers
}

// countPair counts a pair of answers.
func (c *comparison) countPair(a, b bool) {
	c.pairs++
	if a == b {
		c.same++
	}
	if a && b {
		c.both++
	}
	if a || b {
		c.either++
	}
}

func (c *comparison) fidelity() Fidelity {
	variances := c.variances()
	// relative is an error as a share of a variance, which may be none.
	relative := func(squares, variance float64) float64 {
		meanSquare := squares / (c.samples * float64(c.count))
		return min(math.Sqrt(meanSquare/cmp.Or(variance, math.SmallestNonzeroFloat32)), mostError)
	}
	f := Fidelity{Output: c.Name, Error: relative(floats.Sum(c.squares), floats.Sum(variances))}
	if c.pairs > 0 {
		f.Agreement = new(c.same / c.pairs)
	}
	if c.kind() == yesOrNo && c.either > 0 {
		f.Overlap = new(c.both / c.either)
	}
	for channel, squares := range c.squares {
		e := relative(squares, variances[channel])
		if c.pairs == 0 && c.width > 1 && variances[channel] > 0 && e >= f.WorstError {
			f.WorstError, f.WorstChannel = e, &channel
		}
	}
	return f
}

// mostError stands for any error of an output that does not vary.
const mostError = 100

// A spread measures how much each channel of an output varies from sample to sample.
type spread struct {
	samples float64
	means   []float64 // of each element
	sums    []float64 // of each channel's squares about those
}

func newSpread(r rows) spread {
	return spread{means: make([]float64, r.count*r.width), sums: make([]float64, r.width)}
}

// add takes samples with their channels last.
func (s *spread) add(values []float32) {
	for sample := range slices.Chunk(values, len(s.means)) {
		s.samples++
		for at := 0; at < len(sample); at += len(s.sums) {
			for c, v := range sample[at:][:len(s.sums)] {
				miss := float64(v) - s.means[at+c]
				s.means[at+c] += miss / s.samples
				s.sums[c] += miss * (float64(v) - s.means[at+c])
			}
		}
	}
}

// variances returns that of each channel. A lone sample's is its mean square.
func (s *spread) variances() []float64 {
	all := slices.Clone(s.sums)
	for i, mean := range s.means {
		if s.samples == 1 {
			all[i%len(all)] += mean * mean
		}
	}
	floats.Scale(float64(len(all))/(s.samples*float64(len(s.means))), all)
	return all
}
