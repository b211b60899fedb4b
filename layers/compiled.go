package layers

import (
	"maps"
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

// A Loss is a saved loss. An output that was given none has no Name, and a Weight of [Zero].
type Loss struct {
	// Name is that of Keras's function, such as "mean_squared_error".
	Name           string
	FromLogits     bool
	LabelSmoothing float64
	// Weight is the loss's share of the total. The default is 1; [Zero] is none.
	Weight float64
	// Settings has its other arguments under Keras's names, such as "delta", as
	// encoding/json decodes them.
	Settings map[string]any `json:",omitempty"`
	// Custom says that the loss is the user's own code, whatever its name.
	Custom bool `json:",omitempty"`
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
