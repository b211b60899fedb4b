package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/go-qat/qat/budget"
	"github.com/go-qat/qat/train/data"
)

// A byteCount is a flag such as 32KiB.
type byteCount int

func (b *byteCount) Type() string   { return "size" }
func (b *byteCount) String() string { return fmt.Sprint(int(*b)) }

func (b *byteCount) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > 1<<40 {
		return fmt.Errorf("want a size such as 700 or 32KiB, got %q", text)
	}
	*b = byteCount(n)
	return nil
}

func registerBudget(cmd *cobra.Command, b *budget.Limits) {
	cmd.Flags().Var((*byteCount)(&b.Flash), "max-flash",
		"choose each layer's weight bits so that the C export fits `SIZE`, as in 32KiB")
	cmd.Flags().Var((*byteCount)(&b.RAM), "max-ram",
		"make the C export compact and choose each layer's activation bits, so that it needs at most `SIZE` of RAM")
}

// holdBudget holds a model that is quantized already to the job's budget.
func (j *job) holdBudget() error {
	if j.budget == (budget.Limits{}) {
		return nil
	}
	if err := j.model.freeze(); err != nil {
		return err
	}
	if err := j.budget.Hold(j.model.frozen); err != nil {
		return fmt.Errorf("%s: %w; give the budget with the float model and --data, to choose narrower ones",
			j.model.path, err)
	}
	j.model.maxRAM = j.budget.RAM
	return nil
}

// fitBudget narrows the job's widths to its budget.
func (j *job) fitBudget(ctx context.Context, set *data.Set) (err error) {
	if j.budget == (budget.Limits{}) {
		return nil
	}
	if !j.mustQuantize {
		return usagef("--max-flash and --max-ram apply when a model is quantized")
	}
	if j.config, err = j.budget.Choose(ctx, j.model.layers, j.config, cmp.Or(set.Train, set.Test)); err != nil {
		return fmt.Errorf("%s: %w", j.model.path, err)
	}
	j.model.maxRAM = j.budget.RAM
	var weights, outputs []string
	for _, name := range slices.Sorted(maps.Keys(j.config.Layers)) {
		layer := j.config.Layers[name]
		if layer.WeightBits != 0 {
			weights = append(weights, fmt.Sprint(nameText(name), " ", layer.WeightBits))
		}
		if layer.OutputBits != 0 {
			outputs = append(outputs, fmt.Sprint(nameText(name), " ", layer.OutputBits))
		}
	}
	if len(weights) > 0 {
		j.progressf("weight bits for the budget of the C export: %s", strings.Join(weights, ", "))
	}
	if j.config.Small {
		j.progressf("the C export is small: its layers share their kernels, which are slower")
	}
	if j.config.Compact {
		j.progressf("the C export is compact, with these output bits for the budget: %s",
			cmp.Or(strings.Join(outputs, ", "), "as configured"))
	}
	return nil
}
