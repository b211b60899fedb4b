package train

import (
	"cmp"
	"fmt"
	"math"

	"github.com/go-qat/qat/layers"
)

// A Schedule returns the share of the learning rate to use when so much of the
// training, from 0 to 1, is done.
type Schedule func(done float64) float64

// Cosine falls from the whole rate to zero along half a cosine.
func Cosine(done float64) float64 { return (1 + math.Cos(math.Pi*done)) / 2 }

// Constant keeps the whole rate.
func Constant(float64) float64 { return 1 }

// savedRate returns the learning rate of a saved optimizer by the number of steps that it has taken.
func savedRate(o layers.Optimizer) (func(step float64) float64, error) {
	rate := o.LearningRate
	schedule, _ := o.Settings["learning_rate"].(map[string]any)
	if schedule == nil {
		rate = cmp.Or(rate, optimizers[o.Name].rate)
		decay := settingsOf(o.Settings).number("decay", 0) // of Keras 2
		return func(step float64) float64 { return rate / (1 + decay*step) }, nil
	}
	config, _ := schedule["config"].(map[string]any)
	s := settingsOf(config)
	span, alpha := s.number("decay_steps", 1), s.number("alpha", 0)
	periods := func(step float64) float64 {
		if s["staircase"] == true {
			return math.Floor(step / span)
		}
		return step / span
	}
	switch schedule["class_name"] {
	case "ExponentialDecay":
		return func(step float64) float64 { return rate * math.Pow(s.number("decay_rate", 1), periods(step)) }, nil
	case "InverseTimeDecay":
		return func(step float64) float64 { return rate / (1 + s.number("decay_rate", 0)*periods(step)) }, nil
	case "PolynomialDecay":
		return func(step float64) float64 {
			done, end := min(step/span, 1), s.number("end_learning_rate", 1e-4)
			if s["cycle"] == true {
				done = step / (span * max(math.Ceil(step/span), 1))
			}
			return end + (rate-end)*math.Pow(1-done, s.number("power", 1))
		}, nil
	case "CosineDecay":
		peak, warmup := s.number("warmup_target", rate), 0.0
		if s["warmup_target"] != nil {
			warmup = s.number("warmup_steps", 0)
		}
		return func(step float64) float64 {
			if step < warmup {
				return rate + (peak-rate)*step/warmup
			}
			return peak * (alpha + (1-alpha)*Cosine(min((step-warmup)/span, 1)))
		}, nil
	case "CosineDecayRestarts":
		return func(step float64) float64 {
			done, growth := step/s.number("first_decay_steps", 1), s.number("t_mul", 2)
			restarts := math.Floor(done)
			within := done - restarts
			if growth != 1 {
				restarts = math.Floor(math.Log(1-done*(1-growth))/math.Log(growth) + 1e-9)
				within = (done - (1-math.Pow(growth, restarts))/(1-growth)) / math.Pow(growth, restarts)
			}
			return rate * (alpha + (1-alpha)*math.Pow(s.number("m_mul", 1), restarts)*Cosine(within))
		}, nil
	case "PiecewiseConstantDecay":
		boundaries, _ := s["boundaries"].([]any)
		values, _ := s["values"].([]any)
		if len(values) == len(boundaries)+1 {
			return func(step float64) float64 {
				piece := 0
				for _, boundary := range boundaries {
					last, _ := boundary.(float64)
					if step > last {
						piece++
					}
				}
				rate, _ := values[piece].(float64)
				return rate
			}, nil
		}
	}
	return nil, fmt.Errorf("the saved schedule %q is not one of Keras's: give a learning rate",
		fmt.Sprint(schedule["class_name"]))
}
