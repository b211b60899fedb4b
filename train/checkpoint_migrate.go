package train

import (
	"cmp"
	"slices"

	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
)

// migrate completes the origin of a checkpoint of version 1, so that its run goes on as it began.
// Such a run learns from any labels, holds nothing out, and starts from its teacher's weights if it
// has a teacher.
func (was *origin) migrate(c *checkpoint, m *layers.Model, source data.Source) {
	_, targets := source.Fields()
	was.Course = strategy{
		Labels:  len(targets) > 0 || !was.Distilled,
		Teacher: was.Distilled,
		Reason:  "the data has no labels",
	}
	if was.Course.Labels {
		was.Course.Reason, was.Course.Live = "", source.Len() >= statisticsSamples
	}
	was.StartQuantizers, was.PlainOptimizer = was.Quantizers, true
	// Version 1 stored these settings only in part, so they are not compared.
	for _, name := range []string{savedLossSetting, axesSetting} {
		was.Settings = slices.DeleteFunc(was.Settings, func(s setting) bool { return s.Name == name })
		was.Settings.add(name, anyValue)
	}
	if was.Distilled {
		c.arrays["start"] = c.arrays["teacher"]
	} else {
		c.set("start", stateOf(m).Weights)
	}
}

// withPlainOptimizer returns the options as version 1 completed them. It went on with the
// rule and the rate of a saved Adam or SGD, and with nothing else.
func withPlainOptimizer(given Options, m *layers.Model, samples int) (Options, error) {
	saved := m.Compiled.Optimizer
	plain := slices.Contains([]string{"sgd", "adam", "adamw"}, saved.Name)
	if plain && given.Optimizer == nil && plans.Of(m).Target == nil {
		saved.Settings = map[string]any{}
		given.Optimizer, _ = NewOptimizer(saved) // these exist
		given.LearningRate = cmp.Or(given.LearningRate, saved.LearningRate)
	}
	return given.withDefaults(m, layers.Optimizer{}, samples)
}
