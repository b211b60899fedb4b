package train

import (
	"context"
	"math"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/plans"
)

// mostMargins bounds the choices of one channel that keepThresholds looks at.
const mostMargins = 1 << 20

// margins are the scores of one choice between two classes, each above 0 for a yes.
type margins struct {
	student, teacher []float32
}

// keepThresholds moves the last biases of a trained student until it says yes as often as its
// teacher. Noise makes a student hedge towards the common class, which costs the rare one its recall.
func (r *run) keepThresholds(ctx context.Context) error {
	plan := plans.Of(r.model)
	_, logits := planOutputs(plan)
	blocks, all := make([]*graph.Block, len(r.objectives)), make([][]margins, len(r.objectives))
	for i := range r.objectives {
		o, b := &r.objectives[i], plan.Producer(logits[i])
		_, bias := b.Kernel()
		switch {
		case bias == nil || bias.Frozen || b.Out.Channels() != o.width || o.needsTranspose():
		case o.probabilities() == "sigmoid":
			blocks[i], all[i] = b, make([]margins, o.width)
		case o.probabilities() == "softmax" && o.width == 2:
			blocks[i], all[i] = b, make([]margins, 1)
		}
	}
	if !slices.ContainsFunc(blocks, func(b *graph.Block) bool { return b != nil }) {
		return nil
	}
	if err := r.gatherMargins(ctx, all); err != nil {
		return err
	}
	for i, b := range blocks {
		for c, m := range all[i] {
			c += b.Out.Channels() - len(all[i]) // of two classes, the second
			_, bias := b.Kernel()
			gain, _ := b.Affine(c)
			if gain != 0 {
				bias.Data[c] += float32(m.shift(float64(b.Output.Step)) / gain)
			}
		}
	}
	return nil
}

// gatherMargins fills the margins of each output that has some, on training samples.
func (r *run) gatherMargins(ctx context.Context, all [][]margins) error {
	student, err := NewPredictor(r.model)
	if err != nil {
		return err
	}
	teacher, err := referenceModel(r.start)
	if err != nil {
		return err
	}
	samples := affordable(plans.Of(r.model), plentySamples)
	for i := range r.objectives {
		samples = min(samples, max(mostMargins/r.objectives[i].Size(), leastSamples))
	}
	sample := Sample(subsetInOrder(r.source, r.samples), samples)
	return student.runBoth(ctx, teacher, sample, func(_ *batch, got, want [][]float32) error {
		for i, channels := range all {
			o := &r.objectives[i]
			ours, theirs := o.scores(got), o.scores(want)
			for at := 0; channels != nil && at < len(ours); at += o.width {
				for c := range channels {
					a, b := ours[at+c], theirs[at+c]
					if len(channels) < o.width {
						a, b = ours[at+1]-a, theirs[at+1]-b
					}
					channels[c].student = append(channels[c].student, a)
					channels[c].teacher = append(channels[c].teacher, b)
				}
			}
		}
		return nil
	})
}

// shift returns the offset that makes as many of the student's margins positive as the teacher's.
// The student's are multiples of step. It is 0 if chance explains the difference.
func (m margins) shift(step float64) float64 {
	var wanted, gained, lost int
	for i, v := range m.teacher {
		switch predicted := m.student[i] > 0; {
		case v > 0 && !predicted:
			wanted, lost = wanted+1, lost+1
		case v > 0:
			wanted++
		case predicted:
			gained++
		}
	}
	byChance := math.Abs(float64(gained-lost)) <= significant*math.Sqrt(float64(gained+lost))
	if wanted == 0 || wanted == len(m.teacher) || byChance {
		return 0
	}
	slices.Sort(m.student)
	// Several margins may share the code at the boundary, and only some of them should become positive.
	place := len(m.student) - wanted
	last := m.student[place]
	first, _ := slices.BinarySearch(m.student, last-float32(step/2))
	end, _ := slices.BinarySearch(m.student, last+float32(step/2))
	return step*float64(end-place)/float64(max(end-first, 1)) - float64(last)
}
