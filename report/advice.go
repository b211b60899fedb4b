package report

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
)

// Advice is a change worth trying.
type Advice struct {
	Change string `json:"change"`
	// Why gives the measurement behind it, and How the flags or the configuration.
	Why string `json:"why"`
	How string `json:"how"`
	// Config is the whole configuration with the change, if it is one of widths.
	Config *quantizers.Config `json:"config,omitempty"`
}

const (
	mostAdvice = 3
	// At most mostTrials changes of single layers are tried, each calibrated on trialSamples.
	mostTrials   = 4
	trialSamples = 128
)

// advise looks for accuracy if the model has lost some, and else for bytes.
func (s *study) advise(ctx context.Context, r *Report) ([]Advice, error) {
	if s.atChance {
		return []Advice{{
			Change: "Check the data first", How: "--input-scale 1/255",
			Why: "Even the float model does no better than guessing, so the figures here say little. " +
				"Scale the inputs as in its training, and put the labels in its order.",
		}}, nil
	}
	c, all := *s.model.Quantization(), r.remedies()
	candidates := narrowings(r, c)
	if r.lossy() {
		candidates = widenings(r, c)
	}
	if len(all) < mostAdvice && len(candidates) > 0 {
		tried, err := s.rank(ctx, candidates, r.lossy())
		if err != nil {
			return nil, err
		}
		all = append(all, tried...)
	}
	return all[:min(len(all), mostAdvice)], nil
}

// lossy reports whether quantizing cost more than half a point of accuracy. For other tasks it is
// whether an output is not sound, or the loss is 2% higher.
func (r *Report) lossy() bool {
	if accuracy, ok := r.Integer["accuracy"]; ok {
		return r.Float["accuracy"]-accuracy > 0.005
	}
	unsound := slices.ContainsFunc(r.Outputs, func(f train.Fidelity) bool { return !f.Sound() })
	return unsound || r.Integer["loss"] > 1.02*r.Float["loss"]
}

// remedies returns the changes that leave the widths as they are.
func (r *Report) remedies() []Advice {
	all, trained := []Advice{}, r.History != nil
	stateful := slices.ContainsFunc(r.Layers, func(l *Layer) bool { return l.state })
	clipping := slices.IndexFunc(r.Layers, func(l *Layer) bool {
		suspect := l.OutputBits >= 8 && !trained && !stateful && r.lossy()
		return l.Clipped > 0.01 && (l.Inputs == nil && !l.state || suspect)
	})
	if clipping >= 0 {
		l := r.Layers[clipping]
		all = append(all, Advice{
			Change: "Calibrate on data like this", How: "qat quantize --data … --input-scale …",
			Why: fmt.Sprintf("%s of the values of %q lie outside its range.", percent(l.Clipped), l.Name),
		})
	}
	loss := r.History["loss"]
	switch {
	case !r.lossy(), stateful: // which cannot be trained
	case !trained:
		all = append(all, Advice{
			Change: "Train with quantization", How: "qat train --epochs 5",
			Why: fmt.Sprintf("The model has only been calibrated, and its outputs are off by %s. "+
				"Training lets the weights make up for the rounding.", percent(r.Error)),
		})
	case len(loss) == 1 || len(loss) > 1 && loss[len(loss)-1] < 0.98*loss[len(loss)-2]:
		all = append(all, Advice{
			Change: "Train for longer", How: fmt.Sprint("qat train --epochs ", 3*len(loss)),
			Why: fmt.Sprintf("Training ended after epoch %d, before its loss had levelled off.", len(loss)),
		})
	}
	return all
}

// forLayer returns the advice to set one of a layer's widths. The change is a format
// with one verb, for the layer's name.
func forLayer(change, name string, widths quantizers.LayerConfig, c quantizers.Config) *Advice {
	layer := c.Layers[name]
	c.Layers = maps.Collect(maps.All(c.Layers))
	layer.WeightBits = cmp.Or(widths.WeightBits, layer.WeightBits)
	layer.OutputBits = cmp.Or(widths.OutputBits, layer.OutputBits)
	c.Layers[name] = layer
	text, _ := json.Marshal(quantizers.Config{Layers: c.Layers}) // it holds only strings and numbers
	return &Advice{Change: fmt.Sprintf(change, name), How: "--config FILE, holding " + string(text), Config: &c}
}

// best returns the advice with the highest scores, each change once.
func best(scores map[*Advice]float64) (all []Advice) {
	for _, a := range slices.SortedFunc(maps.Keys(scores), func(a, b *Advice) int {
		return cmp.Or(cmp.Compare(scores[b], scores[a]), cmp.Compare(a.Change, b.Change))
	}) {
		if len(all) < mostTrials && !slices.ContainsFunc(all, func(b Advice) bool { return b.Change == a.Change }) {
			all = append(all, *a)
		}
	}
	return all
}

// widenings returns more bits for where the most error enters.
func widenings(r *Report, c quantizers.Config) []Advice {
	scores := map[*Advice]float64{}
	for _, l := range r.Layers {
		squared := l.Alone * l.Alone
		if l.learned && l.WeightBits < 8 {
			a := forLayer("Give %q 8-bit weights", l.Name, quantizers.LayerConfig{WeightBits: 8}, c)
			scores[a] = squared * l.WeightShare
		}
		if l.Alone > 0 && l.OutputBits < 8 {
			a := forLayer("Give %q 8-bit outputs", l.Name, quantizers.LayerConfig{OutputBits: 8}, c)
			scores[a] = squared * (1 - l.WeightShare)
		}
	}
	all, wider := best(scores), c
	bits := cmp.Or(c.ActivationBits, 8)
	if bits < 8 {
		wider.ActivationBits = min(bits+2, 8)
		all = append(all, Advice{
			Change: fmt.Sprintf("Use %d-bit activations", wider.ActivationBits),
			How:    fmt.Sprint("--activation-bits ", wider.ActivationBits), Config: &wider,
		})
	} else if c.ActivationBits == 8 && quantizers.RulesOf(c.Target).WideTensors {
		wider.ActivationBits = 0
		all = append(all, Advice{
			Change: "Give 16 bits to the tensors that need them", How: "leave out --activation-bits", Config: &wider,
		})
	} else if bits == 8 {
		wider.Target, wider.ActivationBits = "micro", 16
		all = append(all, Advice{
			Change: "Use 16-bit activations",
			How:    "--target micro --activation-bits 16", Config: &wider,
		})
	}
	if c.PerTensorDense {
		finer := c
		finer.PerTensorDense = false
		all = append(all, Advice{
			Change: "Give dense layers a scale for each channel",
			How:    "--per-tensor-dense=false", Config: &finer,
		})
	}
	return all
}

// narrowings returns half the bits for the largest kernels.
func narrowings(r *Report, c quantizers.Config) []Advice {
	scores := map[*Advice]float64{}
	for _, l := range r.Layers {
		bits := max(l.WeightBits/2, 2)
		if l.learned && bits < l.WeightBits && l.WeightBytes > r.Flash/100 {
			change := fmt.Sprintf("Save flash: give %%q %d-bit weights", bits)
			scores[forLayer(change, l.Name, quantizers.LayerConfig{WeightBits: bits}, c)] = float64(l.WeightBytes)
		}
	}
	return best(scores)
}

// A trial is the outcome of quantizing the float model afresh.
type trial struct {
	Advice
	miss  float64
	flash int
}

// rank tries each change, and returns those that pay, the best first: by the error
// that remains, or else by the bytes saved for the error added.
func (s *study) rank(ctx context.Context, candidates []Advice, forAccuracy bool) ([]Advice, error) {
	ctx, s.float.Progress = train.WithProgress(ctx, nil), nil // the trials are one stage
	base, err := s.try(ctx, Advice{Config: s.model.Quantization()})
	if err != nil {
		return nil, err
	}
	scores := map[*Advice]float64{}
	for i, candidate := range candidates {
		s.Progress("trying changes", i+1, len(candidates)+1)
		t, err := s.try(ctx, candidate)
		if errors.Is(err, train.ErrOutOfMemory) {
			return nil, err
		} else if err != nil {
			continue // the target refuses the change, so it is no advice
		}
		t.Why = fmt.Sprintf("In a trial without training, the output error went from %s to %s, %s.",
			percent(base.miss), percent(t.miss), flashChange(t.flash-base.flash))
		if forAccuracy && t.miss < 0.95*base.miss {
			scores[&t.Advice] = -t.miss
		} else if !forAccuracy && t.flash < base.flash {
			scores[&t.Advice] = float64(base.flash-t.flash) / max(t.miss-base.miss, 1e-3)
		}
	}
	return best(scores), ctx.Err()
}

func flashChange(bytes int) string {
	switch {
	case bytes > 0:
		return fmt.Sprintf("with %s more flash", size(bytes))
	case bytes < 0:
		return fmt.Sprintf("with %s less flash", size(-bytes))
	}
	return "at no cost in flash"
}

func (s *study) try(ctx context.Context, a Advice) (t trial, err error) {
	m, err := layers.Quantize(s.Float, *a.Config)
	if err != nil {
		return t, err
	}
	if err := train.Calibrate(ctx, m, train.Sample(s.probed, trialSamples)); err != nil {
		return t, err
	}
	frozen, err := convert.Freeze(m)
	if err != nil {
		return t, err
	}
	costs, err := Inspect(frozen, 0)
	if err != nil {
		return t, err
	}
	p, err := train.NewFrozenPredictor(frozen)
	if err != nil {
		return t, err
	}
	t.Advice, t.flash = a, costs.Flash
	outputs, err := p.Compare(ctx, s.float, s.probed, s.Loss)
	t.miss = largestError(outputs)
	return t, err
}
