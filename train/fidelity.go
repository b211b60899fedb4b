package train

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"github.com/go-qat/qat/train/data"
)

// A Fidelity says how close one output of a model is to that of a reference. Errors are
// root mean squares, as shares of how much the reference varies from sample to sample.
//
// A classifier is judged by its answers. Any other output is judged by its worst part, where the
// parts are each channel of each piece of a concatenation, and the rare highest values of each channel.
type Fidelity struct {
	Output string  `json:"output"`
	Error  float64 `json:"error"`
	// WorstError is that of WorstPart, such as "channel 4". A classifier has neither.
	WorstError float64 `json:"worst_error,omitempty"`
	WorstPart  string  `json:"worst_part,omitempty"`
	// Agreement, for an output that chooses, is the share of its answers that are the reference's.
	Agreement *float64 `json:"agreement,omitempty"`
	// Overlap, for answers of yes and no, is the intersection over union of the two models' yeses.
	Overlap *float64 `json:"overlap,omitempty"`
	// Regret, for a classifier, is the accuracy that it loses if the reference's odds are right.
	Regret *float64 `json:"regret,omitempty"`
}

// An output is sound while it stays within these.
const (
	soundError        = 0.1 // 20 dB
	soundRegret       = 0.01
	soundDisagreement = 0.15
	// lostShortfall is where an output no longer does what the reference does.
	lostShortfall = 4
)

// Shortfall is the output's error as a multiple of the most that a sound one has: 10% in its
// worst part, or for a classifier a regret of one point.
func (f Fidelity) Shortfall() float64 {
	if f.Regret == nil {
		return f.WorstError / soundError
	}
	// Regret goes with the square of the noise. Scores that are nearly flat show none, whatever the answers.
	return max(math.Sqrt(*f.Regret/soundRegret), (1-*f.Agreement)/soundDisagreement)
}

// Sound reports whether the output does what the reference does.
func (f Fidelity) Sound() bool { return f.Shortfall() <= 1 }

// Lost reports whether the output is so far off that the model has lost its function.
func (f Fidelity) Lost() bool { return f.Shortfall() > lostShortfall }

// String gives the figures in words.
func (f Fidelity) String() string {
	var parts []string
	if f.Agreement != nil {
		parts = append(parts, fmt.Sprintf("same answers %.2f%%", 100**f.Agreement))
	}
	if f.Overlap != nil {
		parts = append(parts, fmt.Sprintf("overlap %.3f", *f.Overlap))
	}
	text := fmt.Sprintf("error %.1f%%", 100*f.Error)
	if f.WorstPart != "" && f.WorstError > f.Error {
		text += fmt.Sprintf(" (%.1f%% in %s)", 100*f.WorstError, f.WorstPart)
	}
	return strings.Join(append(parts, text), ", ")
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
	first, err := reference.outputsOn(ctx, Sample(source, floorSamples))
	if err != nil {
		return nil, err
	}
	all := newComparisons(objectives, floorsOf(objectives, first), source.Len())
	err = p.runBoth(ctx, reference, source, func(b *batch, got, want [][]float32) error {
		for i, c := range all {
			c.add(b, got[i], want[i])
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	fidelities := make([]Fidelity, len(all))
	for i, c := range all {
		fidelities[i] = c.fidelity()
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
	runOther, err := other.runner(ctx, source)
	if err != nil {
		return err
	}
	smaller := *p
	smaller.size = min(p.size, other.size)
	return smaller.each(ctx, source, nil, func(b *batch, ours [][]float32) error {
		n := len(b.indices)
		for i, x := range rowsOf(b.x, b.inputs, 0, n) {
			copy(other.x[i], x)
		}
		theirs, err := runOther(b.indices)
		if err != nil {
			return err
		}
		return f(b, rowsOf(ours, fields, 0, n), rowsOf(theirs, fields, 0, n))
	})
}

// A comparison sums the differences of one output from the reference's.
type comparison struct {
	*objective
	spread         spread
	squares        []float64 // of each element's error
	floors         []float32 // of each channel, or nil
	reconstruction reconstruction
	highest        []highest // of each channel, if the output has many rows

	pairs, same, both, either float64 // of answers
	regret                    float64
}

// newComparisons prepares for so many samples, given the floors of each output.
func newComparisons(objectives []objective, floors [][]float32, samples int) (all []*comparison) {
	for i := range objectives {
		o := &objectives[i]
		all = append(all, &comparison{
			objective: o, spread: newSpread(o.Size()), squares: make([]float64, o.Size()),
			highest: newHighest(o.rows, samples), floors: floors[i],
		})
	}
	return all
}

// add takes a batch, with its output and the reference's.
func (c *comparison) add(b *batch, got, want []float32) {
	if c.labels == firstInput {
		c.reconstruction.add(want, b.x[0])
	}
	got, want = c.channelsLast(nil, got), c.channelsLast(nil, want)
	if c.floors != nil {
		got, want = raised(got, c.floors), raised(want, c.floors)
	}
	c.spread.add(want)
	for at := 0; at < len(got); at += c.width {
		a, b, squares := got[at:][:c.width], want[at:][:c.width], c.squares[at%len(c.squares):]
		for i, v := range a {
			squares[i] += float64(v-b[i]) * float64(v-b[i])
		}
		for i := range c.highest {
			c.highest[i].add(a[i], b[i])
		}
		c.addAnswers(a, b)
	}
}

func (c *comparison) addAnswers(got, want []float32) {
	switch c.kind() {
	case oneClass:
		ours, theirs := classOf(got), classOf(want)
		c.countPair(true, ours == theirs)
		if c.classifies() {
			c.regret += math.Tanh(c.logOdds(want, theirs, ours) / 2)
		}
	case yesOrNo:
		for i, v := range got {
			c.countPair(v > c.threshold(), want[i] > c.threshold())
		}
	}
}

// kind is how the output is read. A sigmoid decides, unless the labels say otherwise.
func (o *objective) kind() answerKind {
	if o.labels == firstInput && o.activation == "sigmoid" {
		return yesOrNo
	}
	return o.answers
}

// classifies reports whether the output chooses one class for each sample.
func (o *objective) classifies() bool { return o.kind() == oneClass && o.count == 1 && o.width > 1 }

// logOdds returns the logarithm of the odds that a classifier's output gives class a against class b.
func (o *objective) logOdds(row []float32, a, b int) float64 {
	if o.activation == "" || o.cut {
		return float64(row[a] - row[b])
	}
	const least = math.SmallestNonzeroFloat32
	return math.Log(max(float64(row[a]), least) / max(float64(row[b]), least))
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

// variance returns the sum of those of the reference's elements.
func (c *comparison) variance() (sum float64) {
	for i := range c.squares {
		sum += c.spread.variance(i)
	}
	return sum
}

func (c *comparison) wholeError() float64 {
	return relativeError(floats.Sum(c.squares)/c.spread.samples, c.variance())
}

func (c *comparison) fidelity() Fidelity {
	f := Fidelity{Output: c.Name, Error: c.wholeError()}
	if c.pairs > 0 {
		f.Agreement = new(c.same / c.pairs)
	}
	if c.kind() == yesOrNo && c.either > 0 {
		f.Overlap = new(c.both / c.either)
	}
	if c.classifies() {
		f.Regret = new(c.regret / c.pairs)
		return f
	}
	for _, p := range c.parts() {
		if p.error > f.WorstError {
			f.WorstError, f.WorstPart = p.error, c.describe(p)
		}
	}
	return f
}

// relativeError returns the root of a mean square as a share of that of a variance, which may be none.
func relativeError(meanSquare, variance float64) float64 {
	const most = 100
	if meanSquare == 0 {
		return 0
	}
	share := math.Sqrt(meanSquare / variance)
	if !(share < most) {
		return most
	}
	return share
}
