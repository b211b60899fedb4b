package report

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// A Confusion counts the integer model's answers: Counts[i][j] samples of class i
// were taken for class j. If there are over 20 classes, it has only those that
// take part in the most mistakes.
type Confusion struct {
	Classes []string `json:"classes"`
	Counts  [][]int  `json:"counts"`
	// Totals has the number of samples of each class, and All that of classes.
	Totals []int `json:"totals"`
	All    int   `json:"all_classes"`
}

const mostClasses = 20

// confusion returns nil unless each sample is of one class.
func (s *study) confusion(ctx context.Context, p *train.Predictor) (*Confusion, error) {
	inputs, targets := s.source.Fields()
	shape := s.model.OutputShapes()[0]
	width := shape[len(shape)-1]
	if len(targets) != 1 || (data.Field{Shape: shape}).Size() != width {
		return nil, nil
	}
	threshold := float32(0)
	plan := plans.Of(s.model)
	activation, _ := plan.Activation(plan.Outputs[0])
	if activation != "" {
		threshold = 0.5
	}
	pairs, next, exclusive := map[[2]int]int{}, 0, true
	err := p.Batches(ctx, s.source, func(_, outputs []tensor.Tensor) error {
		indices := make([]int, outputs[0].Shape()[0])
		for i := range indices {
			indices[i], next = next, next+1
		}
		labels, answers := data.Buffers(targets, len(indices)), floats(outputs)[0]
		if err := s.source.Read(indices, data.Buffers(inputs, len(indices)), labels); err != nil {
			return err
		}
		for i, label := range slices.Collect(slices.Chunk(labels[0], targets[0].Size())) {
			class := int(label[0] + 0.5)
			if len(label) > 1 {
				class = choice(label, 0)
				exclusive = exclusive && isSet(label[class]) && !slices.ContainsFunc(label[class+1:], isSet)
			}
			pairs[[2]int{class, choice(answers[i*width:][:width], threshold)}]++
		}
		return nil
	})
	if err != nil || !exclusive {
		return nil, err
	}
	return newConfusion(pairs, max(width, 2), s.Classes), nil
}

func isSet(label float32) bool { return label > 0.5 }

// choice returns the class with the highest score. A lone score picks class 1 if
// it is above the threshold.
func choice(scores []float32, threshold float32) int {
	if len(scores) == 1 && scores[0] > threshold {
		return 1
	}
	return slices.Index(scores, slices.Max(scores))
}

func newConfusion(pairs map[[2]int]int, classes int, names []string) *Confusion {
	totals, mistakes := map[int]int{}, map[int]int{}
	for pair, n := range pairs {
		totals[pair[0]] += n
		if pair[0] != pair[1] {
			mistakes[pair[0]], mistakes[pair[1]] = mistakes[pair[0]]+n, mistakes[pair[1]]+n
		}
	}
	shown := make([]int, classes)
	for i := range shown {
		shown[i] = i
	}
	slices.SortStableFunc(shown, func(a, b int) int { return cmp.Compare(mistakes[b], mistakes[a]) })
	shown = shown[:min(classes, mostClasses)]
	slices.Sort(shown)

	c := &Confusion{All: classes}
	for _, class := range shown {
		name, row := strconv.Itoa(class), make([]int, len(shown))
		if class < len(names) {
			name = names[class]
		}
		for j, answer := range shown {
			row[j] = pairs[[2]int{class, answer}]
		}
		c.Classes, c.Counts = append(c.Classes, name), append(c.Counts, row)
		c.Totals = append(c.Totals, totals[class])
	}
	return c
}
