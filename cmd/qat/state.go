package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

func parseStates(pairs []string) (states []layers.State, err error) {
	for _, pair := range pairs {
		input, output, _ := strings.Cut(pair, "=")
		if input == "" || output == "" {
			return nil, usagef("--state: want an input and an output, as in state=next_state, got %q", pair)
		}
		states = append(states, layers.State{Input: input, Output: output})
	}
	return states, nil
}

func parseConstants(pairs []string) (map[string]float64, error) {
	constants := map[string]float64{}
	for _, pair := range pairs {
		name, text, _ := strings.Cut(pair, "=")
		value, err := strconv.ParseFloat(text, 64)
		if err != nil || !(math.Abs(value) <= math.MaxFloat32) {
			return nil, usagef("--fix-input: want an input and a number, as in sr=16000, got %q", pair)
		}
		if _, ok := constants[name]; ok {
			return nil, usagef("--fix-input: want one number for %q, got several", name)
		}
		constants[name] = value
	}
	return constants, nil
}

// keep gives the model the states of --state. One that is quantized already is frozen for that.
func (m *model) keep(states []layers.State) (err error) {
	switch {
	case states == nil:
		return nil
	case !m.quantized():
		m.layers, err = m.layers.WithStates(states...)
	default:
		if err := m.freeze(); err != nil {
			return err
		}
		m.layers = nil
		m.frozen, err = convert.WithStates(m.frozen, states...)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", m.path, err)
	}
	return nil
}

// noteStateData says so if the data has more inputs than a model that keeps state takes.
func noteStateData(c *console, source data.Source, inputs []data.Field) {
	found, _ := source.Fields()
	if len(found) > len(inputs) {
		c.note(fmt.Sprintf("the model computes its states itself, so of the data's %v it reads only what is for %v",
			found, inputs))
	}
}

// announceRecordings says how the data has been read for a model that keeps state.
func announceRecordings(c *console, set *data.Set) {
	text := func(source data.Source) string {
		n := len(data.TimelineOf(source).Starts)
		return fmt.Sprintf("%s steps in %s %s", countText(source.Len()), countText(n), english.PluralWord(n, "recording", ""))
	}
	line := text(cmp.Or(set.Train, set.Test))
	if set.Train != nil && set.Test != nil {
		line += ", and to test " + text(set.Test)
	}
	c.progressf("the model keeps state: %s", line)
}

// firstSteps returns the codes of the first n steps of the recordings behind a source.
func firstSteps(ctx context.Context, m *integer.Model, source data.Source, n int) ([]tensor.Tensor, error) {
	steps := data.TimelineOf(source).Steps
	if steps.Len() < n {
		return nil, fmt.Errorf("--test-vectors: want at most the %d steps of the data, got %d", steps.Len(), n)
	}
	indices := make([]int, n)
	for i := range indices {
		indices[i] = i
	}
	return train.InputCodes(ctx, m, data.Subset(steps, indices))
}

// noteUnpairedStates points to --state if an output has the shape of a later input, and not of the first.
func (j *job) noteUnpairedStates() {
	ports := j.model.ports()
	if ports.Stateful || len(ports.Outputs) < 2 {
		return
	}
	for _, in := range ports.Inputs[1:] {
		for _, out := range ports.Outputs {
			if slices.Equal(in.Shape, out.Shape) && !slices.Equal(in.Shape, ports.Inputs[0].Shape) {
				j.note("an output that is fed back into an input must have its format: if this model has such a pair, " +
					"name it, as in --state " + nameText(in.Name+"="+out.Name))
				return
			}
		}
	}
}
