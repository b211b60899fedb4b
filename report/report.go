package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/internal/freeze"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// Options are the settings of [New].
type Options struct {
	// Float is the model that was quantized. Without it the float side is the
	// quantized model's own weights, which calibration and training have moved.
	Float *layers.Model
	// Classes names each class number.
	Classes []string
	// Loss is chosen as in [train.Options].
	Loss string
	// Samples is how many samples the layers are measured on. The default is 256,
	// or as few as 4 for a model that computes over a million values from each.
	Samples int
	// Progress, if not nil, is told how far each stage has come.
	Progress func(stage string, done, total int)
}

// A Report compares a quantized model's integers with floats, on some data.
type Report struct {
	Name   string `json:"name"`
	Target string `json:"target"`
	// Samples were scored, and Probed of them measured layer by layer.
	Samples int `json:"samples"`
	Probed  int `json:"probed_samples"`
	// Float and Integer are nil if the data has no labels.
	Float   train.Metrics `json:"float"`
	Integer train.Metrics `json:"integer"`
	// Outputs says how close each output is to the float model's, and Error is the largest error of any part.
	Outputs []train.Fidelity `json:"outputs"`
	Error   float64          `json:"output_error"`
	// Flash and RAM are as in an [Inspection].
	Flash int `json:"flash_bytes"`
	RAM   int `json:"peak_ram_bytes"`
	MACs  int `json:"macs"`
	csource.Time

	Layers    []*Layer             `json:"layers"`
	Confusion *Confusion           `json:"confusion,omitempty"`
	History   map[string][]float64 `json:"history,omitempty"`
	// Advice has up to three changes, the most promising first.
	Advice []Advice `json:"advice"`
	Notes  []string `json:"notes,omitempty"`
}

// probedElements is how many values the layers compute from the default samples.
const probedElements = 1 << 28

// A study is what a report is made from.
type study struct {
	Options
	model    *layers.Model
	source   data.Source
	probed   data.Source
	atChance bool // the float model does no better than guessing
	float    *train.Predictor
}

// New measures a quantized, calibrated model on a source, which needs no labels.
// It changes neither model, and takes at most one Options.
func New(ctx context.Context, m *layers.Model, source data.Source, options ...Options) (*Report, error) {
	if len(options) > 1 {
		return nil, fmt.Errorf("want at most one Options, got %d", len(options))
	}
	s := &study{Options: append(options, Options{})[0], model: m, source: source}
	switch {
	case source == nil || source.Len() == 0:
		return nil, errors.New("the data has no samples")
	case s.Samples < 0:
		return nil, fmt.Errorf("want a positive number of samples, got %d", s.Samples)
	case s.Progress == nil:
		s.Progress = func(string, int, int) {}
	}
	frozen, err := freeze.Model(m) // with every channel, to compare with the float model's
	if err != nil {
		return nil, err
	}
	costs, err := Inspect(freeze.Prune(frozen), 0)
	if err != nil {
		return nil, err
	}
	_, computed := plans.Of(m).Elements()
	s.probed = train.Sample(source, cmp.Or(s.Samples, min(max(probedElements/computed, 4), 256)))
	r := &Report{
		Name: m.Name, Target: frozen.Target, Samples: source.Len(), Probed: s.probed.Len(),
		Flash: costs.Flash, RAM: costs.RAM, MACs: costs.MACs, Time: costs.Time, History: m.History,
	}
	if s.Float == nil {
		s.Float = m
		r.Notes = append(r.Notes,
			"The float side is this model's own weights, which calibration and training have moved, "+
				"so what rounding them cost does not show. Give the original float model to see it.")
	} else if m.History != nil {
		r.Notes = append(r.Notes, "Training has moved the weights, so each layer is compared with its own float form, "+
			"and only the outputs with the original model.")
	}
	if r.Layers, err = s.measureLayers(ctx, frozen, costs); err != nil {
		return nil, err
	}
	if err := s.score(ctx, r); err != nil {
		return nil, err
	}
	r.Advice, err = s.advise(ctx, r)
	if errors.Is(err, train.ErrOutOfMemory) {
		r.Advice, r.Notes = r.remedies(), append(r.Notes, "Other widths were not tried: "+err.Error()+".")
	} else if err != nil {
		return nil, err
	}
	return r, nil
}

// score fills in what concerns the outputs.
func (s *study) score(ctx context.Context, r *Report) error {
	float, err := train.NewFloatPredictor(s.Float)
	if err != nil {
		return err
	}
	integer, err := train.NewPredictor(s.model)
	if err != nil {
		return err
	}
	s.float = float
	if r.Outputs, err = integer.Compare(ctx, float, s.probed, s.Loss); err != nil {
		return err
	}
	r.Error = largestError(r.Outputs)
	var skill float64
	r.Float, skill, err = s.evaluate(ctx, "scoring in float", float)
	if errors.Is(err, train.ErrNoLabels) {
		r.Notes = append(r.Notes, "The data has no labels, so nothing is scored.")
		return nil
	}
	if err != nil {
		return err
	}
	s.atChance = skill < train.ChanceSkill
	if r.Integer, _, err = s.evaluate(ctx, "scoring in integers", integer); err != nil {
		return err
	}
	if _, ok := r.Integer["accuracy"]; ok {
		integer.Progress = func(done, total int) { s.Progress("counting confusions", done, total) }
		r.Confusion, err = s.confusion(ctx, integer)
	}
	return err
}

// evaluate returns a predictor's metrics and its skill. It leaves out metrics that are
// not finite, which JSON cannot hold.
func (s *study) evaluate(ctx context.Context, stage string, p *train.Predictor) (train.Metrics, float64, error) {
	p.Progress = func(done, total int) { s.Progress(stage, done, total) }
	metrics, skill, err := p.Score(ctx, s.source, s.Loss)
	maps.DeleteFunc(metrics, func(_ string, v float64) bool { return math.IsNaN(v * 0) })
	return metrics, skill, err
}

func largestError(outputs []train.Fidelity) (largest float64) {
	for _, f := range outputs {
		largest = max(largest, f.Error, f.WorstError)
	}
	return largest
}

// A score is one metric of both models.
type score struct {
	Name           string
	Float, Integer float64
}

func (r *Report) scores() (all []score) {
	for _, name := range r.Integer.Headlines() {
		if float, ok := r.Float[name]; ok {
			all = append(all, score{name, float, r.Integer[name]})
		}
	}
	return all
}
