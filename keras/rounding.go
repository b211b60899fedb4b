package keras

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/go-qat/qat/layers"
)

// follow applies a layer to each result of another.
func (d *decoder) follow(l layers.Layer, name string, next layers.Layer) {
	d.followers[l] = append(d.followers[l], layers.Named(name, next))
}

// A rounding puts a weight on the grid that it was trained on, once it is loaded.
type rounding struct {
	layer  layers.Layer
	weight string
	bits   int // 0 if the levels are not evenly spaced
	round  rounder
	ranges int // that round has for the last axis; 0 if it needs none
}

// A rounder rounds the weights at one position of the last axis, and returns their step.
type rounder func(column []float64, position int) (step float64)

func roundTo(g layers.FakeQuant, column []float64) (step float64) {
	for i, x := range column {
		code := math.RoundToEven(float64(float32(x) / float32(g.Step)))
		column[i] = float64(float32(g.Step) * float32(min(max(code, float64(g.Min)), float64(g.Max))))
	}
	return g.Step
}

func (r rounding) apply() error {
	variables := r.layer.Common().Variables()
	i := slices.IndexFunc(variables, func(v *layers.Variable) bool { return v.Name == r.weight })
	if i < 0 {
		i = slices.IndexFunc(variables, func(v *layers.Variable) bool { return "depthwise_"+v.Name == r.weight })
	}
	if i < 0 {
		return nil // as for the bias of a layer without one
	}
	v := variables[i]
	values, steps := v.Values(), make([]float32, v.Shape[len(v.Shape)-1])
	if r.ranges > 1 && r.ranges != len(steps) {
		return fmt.Errorf("layer %q: want 1 or %d ranges for weight %q, got %d",
			r.layer.Common().Name, len(steps), r.weight, r.ranges)
	}
	column := make([]float64, len(values)/len(steps))
	for c := range steps {
		for row := range column {
			column[row] = float64(values[row*len(steps)+c])
		}
		steps[c] = float32(r.round(column, c))
		for row, x := range column {
			values[row*len(steps)+c] = float32(x)
		}
	}
	trained := &r.layer.Common().Trained
	if strings.HasSuffix(r.weight, "kernel") {
		separable := trained.Bits != 0
		if separable || r.bits < 2 {
			steps = nil
		} else if slices.Min(steps) == slices.Max(steps) {
			steps = steps[:1]
		}
		*trained = layers.WeightGrid{Bits: max(r.bits, trained.Bits), Steps: steps}
	}
	return v.SetValues(values)
}
