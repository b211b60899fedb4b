package train

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/go-qat/qat/layers"
)

// settingsOf is the settings of a saved optimizer or schedule.
type settingsOf map[string]any

func (s settingsOf) number(key string, byDefault float64) float64 {
	if n, ok := s[key].(float64); ok {
		return n
	}
	return byDefault
}

// optimizers makes Keras's, by their classes in lower case. Each has its default rate.
var optimizers = map[string]struct {
	rate float64
	make func(o layers.Optimizer, s settingsOf) Optimizer
}{
	"sgd": {0.01, func(o layers.Optimizer, _ settingsOf) Optimizer {
		return SGD{o.Momentum, o.Nesterov, o.WeightDecay}
	}},
	"adam":     {0.001, newAdam},
	"adamw":    {0.001, newAdam},
	"rmsprop":  {0.001, newRMSprop},
	"nadam":    {0.001, newNadam},
	"adamax":   {0.001, newAdamax},
	"adagrad":  {0.001, newAdagrad},
	"adadelta": {0.001, newAdadelta},
	"lion":     {0.001, newLion},
	"ftrl":     {0.001, newFtrl},
	"lamb": {0.001, func(o layers.Optimizer, _ settingsOf) Optimizer {
		return lamb{newMoments(o), o.WeightDecay}
	}},
	"adafactor": {0.001, newAdafactor},
}

// OptimizerNames lists those that [NewOptimizer] makes.
func OptimizerNames() []string { return slices.Sorted(maps.Keys(optimizers)) }

// NewOptimizer returns Keras's optimizer of that name, with those settings. Its rate,
// schedule and clipping belong to [Options].
func NewOptimizer(o layers.Optimizer) (Optimizer, error) {
	class, ok := optimizers[strings.ToLower(o.Name)]
	if !ok {
		return nil, fmt.Errorf("unknown optimizer %q: want %s", o.Name, strings.Join(OptimizerNames(), ", "))
	}
	if o.Settings == nil && strings.EqualFold(o.Name, "adamw") {
		o.WeightDecay = cmp.Or(o.WeightDecay, 0.004)
	}
	return class.make(o, o.Settings), nil
}

// An elementRule is an optimizer that is given by what it does to one element.
type elementRule struct {
	saved layers.Optimizer
	slots int
	// at returns the rule for a step, from 1.
	at func(rate, step float64) elementStep
}

// An elementStep returns the new value of w, whose gradient is g, and changes its slots.
type elementStep func(w, g float64, slots *[3]float64) float64

func (r *elementRule) Slots() int { return r.slots }

func (r *elementRule) Update(w *Update) {
	decay(w, r.saved.WeightDecay)
	step := r.at(w.Rate, float64(w.Step))
	var state [3]float64
	for i, g := range w.Gradient {
		for k, slot := range w.Slots[:r.slots] {
			state[k] = float64(slot[i])
		}
		w.Values[i] = float32(step(float64(w.Values[i]), float64(g), &state))
		for k, slot := range w.Slots[:r.slots] {
			slot[i] = float32(state[k])
		}
	}
}

// moments are the settings of the optimizers that descend from Adam.
type moments struct{ beta1, beta2, epsilon float64 }

func newMoments(o layers.Optimizer) moments {
	return moments{cmp.Or(o.Beta1, 0.9), cmp.Or(o.Beta2, 0.999), epsilonOf(o)}
}

func epsilonOf(o layers.Optimizer) float64 { return cmp.Or(o.Epsilon, 1e-7) }

// average moves a mean towards x, and keeps a share of it.
func average(mean, x, share float64) float64 { return mean + (x-mean)*(1-share) }

// corrections returns what the means of a gradient and of its square are divided by at a step.
func (m moments) corrections(step float64) (first, second float64) {
	return 1 - math.Pow(m.beta1, step), 1 - math.Pow(m.beta2, step)
}

func newAdam(o layers.Optimizer, s settingsOf) Optimizer {
	if s["amsgrad"] != true {
		return Adam{o.Beta1, o.Beta2, o.Epsilon, o.WeightDecay}
	}
	m := newMoments(o)
	return &elementRule{o, 3, func(rate, step float64) elementStep {
		first, second := m.corrections(step)
		return func(w, g float64, s *[3]float64) float64 {
			s[0], s[1] = average(s[0], g, m.beta1), average(s[1], g*g, m.beta2)
			s[2] = max(s[2], s[1])
			return w - rate*math.Sqrt(second)/first*s[0]/(math.Sqrt(s[2])+m.epsilon)
		}
	}}
}

func newRMSprop(o layers.Optimizer, s settingsOf) Optimizer {
	rho, centred, epsilon := s.number("rho", 0.9), s["centered"] == true, epsilonOf(o)
	return &elementRule{o, 3, func(rate, _ float64) elementStep {
		return func(w, g float64, s *[3]float64) float64 {
			s[0] = average(s[0], g*g, rho)
			if centred {
				s[1] = average(s[1], g, rho)
			}
			s[2] = o.Momentum*s[2] + rate*g/math.Sqrt(max(s[0]-s[1]*s[1], 0)+epsilon)
			return w - s[2]
		}
	}}
}

func newNadam(o layers.Optimizer, _ settingsOf) Optimizer {
	m := newMoments(o)
	momentum := func(step float64) float64 { return m.beta1 * (1 - 0.5*math.Pow(0.96, step)) }
	return &elementRule{o, 2, func(rate, step float64) elementStep {
		product := 1.0
		for t := 1.0; t <= step && product > 0x1p-60; t++ {
			product *= momentum(t)
		}
		now, next := momentum(step), momentum(step+1)
		_, second := m.corrections(step)
		return func(w, g float64, s *[3]float64) float64 {
			s[0], s[1] = average(s[0], g, m.beta1), average(s[1], g*g, m.beta2)
			ahead := next*s[0]/(1-product*next) + (1-now)*g/(1-product)
			return w - rate*ahead/(math.Sqrt(s[1]/second)+m.epsilon)
		}
	}}
}

func newAdamax(o layers.Optimizer, _ settingsOf) Optimizer {
	m := newMoments(o)
	return &elementRule{o, 2, func(rate, step float64) elementStep {
		first, _ := m.corrections(step)
		return func(w, g float64, s *[3]float64) float64 {
			s[0], s[1] = average(s[0], g, m.beta1), max(m.beta2*s[1], math.Abs(g))
			return w - rate*s[0]/(first*(s[1]+m.epsilon))
		}
	}}
}

func newAdagrad(o layers.Optimizer, s settingsOf) Optimizer {
	floor := s.number("initial_accumulator_value", 0.1) + epsilonOf(o)
	return &elementRule{o, 1, func(rate, _ float64) elementStep {
		return func(w, g float64, s *[3]float64) float64 {
			s[0] += g * g
			return w - rate*g/math.Sqrt(s[0]+floor)
		}
	}}
}

func newAdadelta(o layers.Optimizer, s settingsOf) Optimizer {
	rho, epsilon := s.number("rho", 0.95), epsilonOf(o)
	return &elementRule{o, 2, func(rate, _ float64) elementStep {
		return func(w, g float64, s *[3]float64) float64 {
			s[0] = average(s[0], g*g, rho)
			change := g * math.Sqrt((s[1]+epsilon)/(s[0]+epsilon))
			s[1] = average(s[1], change*change, rho)
			return w - rate*change
		}
	}}
}

func newLion(o layers.Optimizer, _ settingsOf) Optimizer {
	beta1, beta2 := cmp.Or(o.Beta1, 0.9), cmp.Or(o.Beta2, 0.99)
	return &elementRule{o, 1, func(rate, _ float64) elementStep {
		return func(w, g float64, s *[3]float64) float64 {
			direction := float64(cmp.Compare(average(s[0], g, beta1), 0))
			s[0] = average(s[0], g, beta2)
			return w - rate*direction
		}
	}}
}

func newFtrl(o layers.Optimizer, s settingsOf) Optimizer {
	power := -s.number("learning_rate_power", -0.5)
	start := s.number("initial_accumulator_value", 0.1)
	beta := s.number("beta", 0)
	l1, l2 := s.number("l1_regularization_strength", 0), s.number("l2_regularization_strength", 0)
	shrinkage := s.number("l2_shrinkage_regularization_strength", 0)
	return &elementRule{o, 2, func(rate, _ float64) elementStep {
		return func(w, g float64, s *[3]float64) float64 {
			before := math.Pow(start+s[0], power)
			s[0] += g * g
			after := math.Pow(start+s[0], power)
			s[1] += g + 2*shrinkage*w - (after-before)/rate*w
			return (min(max(s[1], -l1), l1) - s[1]) / ((after+beta)/rate + 2*l2)
		}
	}}
}
