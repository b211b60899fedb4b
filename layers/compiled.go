package layers

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
)

// Compiled is what Keras's compile was given. Its zero value is nothing.
type Compiled struct {
	// Losses has one for each output, or is empty.
	Losses    []Loss
	Optimizer Optimizer
	// OutputKeys has the key of each output, if the model returns a dict.
	OutputKeys []string
}

// A Loss is a saved loss. An output that was given none has no Name, and a Weight of 0.
type Loss struct {
	// Name is that of Keras's function, such as "mean_squared_error".
	Name           string
	FromLogits     bool
	LabelSmoothing float64
	// Weight is the loss's share of the total. The default is 1.
	Weight Number
	// Settings has its other arguments under Keras's names, such as "delta", as
	// encoding/json decodes them.
	Settings map[string]any `json:",omitempty"`
	// Custom says that the loss is the user's own code, whatever its name.
	Custom bool `json:",omitempty"`
}

// Share returns Weight as a float64: 1 if it is nil, and NaN if it is no number.
func (l Loss) Share() float64 {
	if l.Weight == nil {
		return 1
	}
	share, err := floatOf(l.Weight)
	if err != nil {
		return math.NaN()
	}
	return share
}

// A storedLoss is a loss in a model file or a checkpoint. There a Weight of 0
// stands for the default, and one of [Zero] for 0.
type storedLoss Loss

// MarshalJSON implements [json.Marshaler].
func (l Loss) MarshalJSON() ([]byte, error) {
	if l.Weight == nil {
		l.Weight = 0
	} else {
		l.Weight = cmp.Or(l.Share(), Zero)
	}
	return json.Marshal(storedLoss(l))
}

// UnmarshalJSON implements [json.Unmarshaler].
func (l *Loss) UnmarshalJSON(text []byte) error {
	if err := json.Unmarshal(text, (*storedLoss)(l)); err != nil {
		return err
	}
	if l.Weight == nil || l.Weight == 0.0 {
		l.Weight = nil
		return nil
	}
	share, err := floatOf(l.Weight)
	l.Weight = share
	return err
}

// An Optimizer is a saved optimizer. What the file does not say is zero.
type Optimizer struct {
	// Name is the class in lower case, such as "adam".
	Name string
	// LearningRate is the first of a schedule, if there is one.
	LearningRate          float64
	Momentum, WeightDecay float64
	Nesterov              bool
	Beta1, Beta2, Epsilon float64
	// Settings has its other arguments under Keras's names, such as "clipnorm", as
	// encoding/json decodes them. A schedule is there as "learning_rate".
	Settings map[string]any
	// Iterations is the number of steps that it has taken, which a schedule goes by.
	Iterations int
}

func (c Compiled) clone() Compiled {
	c.Losses, c.OutputKeys = slices.Clone(c.Losses), slices.Clone(c.OutputKeys)
	for i := range c.Losses {
		c.Losses[i].Settings = maps.Clone(c.Losses[i].Settings)
	}
	c.Optimizer.Settings = maps.Clone(c.Optimizer.Settings)
	return c
}
