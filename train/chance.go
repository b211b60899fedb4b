package train

import (
	"context"
	"errors"
	"slices"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
)

// ChanceSkill is the [Predictor.Skill] below which a model is as good as guessing.
const ChanceSkill = 0.1

// Sample returns up to n samples of the source, drawn at random but always the same.
func Sample(source data.Source, n int) data.Source {
	return data.Subset(source, draw(source.Len(), n))
}

// Untrained reports whether the model's last bias or batch-norm offset is as an
// initializer leaves it, as in a new model or a new head on a trained one.
func Untrained(m *layers.Model) bool {
	for _, v := range slices.Backward(layers.Variables(m)) {
		if len(v.Shape) == 1 && !v.Statistic {
			return asInitialized(v)
		}
	}
	return false
}

// isBlank reports whether every bias and offset is as an initializer leaves it, so that no part of
// the model has been trained.
func isBlank(m *layers.Model) bool {
	return Untrained(m) && !slices.ContainsFunc(layers.Variables(m), func(v *layers.Variable) bool {
		return len(v.Shape) == 1 && !v.Statistic && !asInitialized(v)
	})
}

func asInitialized(v *layers.Variable) bool {
	values := v.Values()
	constant := len(values) > 1 && slices.Min(values) == slices.Max(values)
	return constant || !slices.ContainsFunc(values, func(x float32) bool { return x != 0 && x != 1 })
}

// BestScale returns the factor for the source's inputs, of those given, at which
// the model has the most [Predictor.Skill], and that skill. It is 1 and 0 if the
// model has no skill at any.
func (p *Predictor) BestScale(
	ctx context.Context, source data.Source, loss string, factors ...float32,
) (best float32, most float64, err error) {
	best = 1
	for _, factor := range factors {
		skill, err := p.Skill(ctx, data.Scaled(source, factor), loss)
		if err != nil && !errors.Is(err, ErrNoLabels) { // an autoencoder is one only at the right scale
			return 0, 0, err
		}
		if skill > most {
			best, most = factor, skill
		}
	}
	return best, most, nil
}
