package train

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/go-qat/qat/train/data"
)

// Skill returns how much of the gap between the best constant answer and a
// perfect one the model closes on some samples of the source, for its worst
// output. A classifier is judged by its accuracy or by the mean of its classes' recalls,
// whichever shows it better. A model at chance scores about 0 or less, and a
// perfect one 1. It is NaN if the labels are all alike.
func (p *Predictor) Skill(ctx context.Context, source data.Source, loss string) (float64, error) {
	source, err := p.match(data.Labelled(source))
	if err != nil {
		return 0, err
	}
	a, err := p.Assess(ctx, Sample(source, calibrationSamples), loss)
	return a.Skill, err
}

func (t *tally) skill() float64 {
	if t.answers == opaque {
		return math.NaN()
	}
	if t.answers == numbers {
		// One constant for all elements: on samples that are much alike, such as the
		// windows of one recording, a constant for each would beat a good model.
		return 1 - t.squares/(t.sumTT-t.sumT*t.sumT/(t.seen*float64(t.width)))
	}
	var constant, recalls, present float64
	for c, actual := range t.actual {
		switch rest := t.seen - actual; {
		case t.answers == yesOrNo:
			constant += max(actual, rest) / float64(t.width)
			if actual > 0 && rest > 0 {
				recalls, present = recalls+t.hits[c]/actual+1-(t.predicted[c]-t.hits[c])/rest, present+2
			}
		case actual > 0:
			constant, recalls, present = max(constant, actual), recalls+t.hits[c]/actual, present+1
		}
	}
	guess := 1 / present
	if t.answers == yesOrNo {
		guess = 0.5
	}
	return max((t.right-constant)/(t.seen-constant), (recalls/present-guess)/(1-guess))
}

// association returns how closely the output follows the labels: by the order of its scores
// for two classes, by Cohen's kappa for more, and by correlation for numbers. It also reports
// whether that is as little as chance gives, on samples enough to have shown more.
func (t *tally) association() (strength float64, unrelated bool) {
	var noise float64
	least := ChanceSkill
	switch {
	case t.answers == opaque:
		return math.NaN(), false
	case t.answers == numbers:
		n := t.seen * float64(t.width)
		spread := math.Sqrt((t.sumYY - t.sumY*t.sumY/n) * (t.sumTT - t.sumT*t.sumT/n))
		noise = 1 / math.Sqrt(n)
		if spread > 0 {
			strength = (t.sumYT - t.sumY*t.sumT/n) / spread
		}
	case len(t.ranked) > 0:
		area, deviation := areaUnderCurve(t.ranked)
		strength, noise = 2*area-1, 2*deviation
	default:
		if slices.Max(t.actual) == t.seen {
			return math.NaN(), false
		}
		luck := floats.Dot(t.actual, t.predicted) / (t.seen * t.seen)
		strength, noise = (t.right/t.seen-luck)/(1-luck), math.Sqrt(luck/(1-luck)/t.seen)
		least = min(least, luck/(1-luck)) // among many classes, twice the luck is no accident
	}
	return strength, strength < max(least, 2*noise) && strength+2*noise < 0.5 && !(t.skill() >= ChanceSkill+2*noise)
}

// reproduces reports whether an output is near enough to the input to be an autoencoder's.
func (t *tally) reproduces() bool { return t.skill() > 0.5 }

// imbalance returns the share of the loss's gradient by the output's biases that does not cancel
// over the samples. It is 0 for a model that was trained to the end on this loss and such data, and
// 1/3 if one of two classes then weighed twice as much. worst is the largest share of a single
// channel, less what chance explains.
func (t *tally) imbalance() (overall, worst float64) {
	for c, gradientSizes := range t.gradientSizes {
		overall += math.Abs(t.gradientSums[c])
		if gradientSizes > 0 {
			worst = max(worst, (math.Abs(t.gradientSums[c])-2*math.Sqrt(t.gradientSquares[c]))/gradientSizes)
		}
	}
	return overall / (floats.Sum(t.gradientSizes) + math.SmallestNonzeroFloat64), worst
}

// classesSeen returns how many of a classifier's classes occur in the labels, how many would be
// expected to if all were equally likely, and how many there are.
func (t *tally) classesSeen() (seen, expected, all int) {
	counts := t.classCounts()
	for _, n := range counts {
		if n > 0 {
			seen++
		}
	}
	all = len(counts)
	return seen, int(math.Round(float64(all) * -math.Expm1(-floats.Sum(counts)/float64(all)))), all
}

// hasRareClass reports whether a class has under a fifth of an even share, beyond what chance explains.
func (t *tally) hasRareClass() bool {
	counts := t.classCounts()
	least := slices.Min(counts)
	return least+2*math.Sqrt(least+1) < floats.Sum(counts)/float64(len(counts))/5
}

// classCounts returns how often the labels have each class. A lone score has two.
func (t *tally) classCounts() []float64 {
	if t.width == 1 {
		return []float64{t.actual[0], t.seen - t.actual[0]}
	}
	ignored := t.form.IgnoreClass
	if ignored != nil && *ignored >= 0 && *ignored < t.width {
		return slices.Delete(slices.Clone(t.actual), *ignored, *ignored+1)
	}
	return t.actual
}

// slope returns the factor on the output that would fit the labels best.
func (t *tally) slope() float64 {
	n := t.seen * float64(t.width)
	return (t.sumYT - t.sumY*t.sumT/n) / (t.sumYY - t.sumY*t.sumY/n)
}

// missesAClass reports whether a classifier that is well above chance is hardly ever right about some class.
func (t *tally) missesAClass() bool {
	if !t.chooses() || t.count > 1 || t.skill() < 2*ChanceSkill {
		return false
	}
	for c, actual := range t.actual {
		if actual >= 20 && t.hits[c] < actual/10 {
			return true
		}
	}
	return false
}
