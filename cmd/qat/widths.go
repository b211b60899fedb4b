package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// tellWidened says which tensors calibration has given 16 bits, and what that costs.
func (j *job) tellWidened(ctx context.Context, object map[string]any) error {
	m := j.model.layers
	names := m.Widened()
	if names == nil || !j.leads() {
		return nil
	}
	wide, err := convert.Freeze(m)
	if err != nil {
		return err
	}
	bytes := *m.Quantization()
	bytes.ActivationBits = 8
	narrow, err := train.Rehearse(ctx, m, bytes)
	if err != nil {
		return err
	}
	all, inWide := countMACs(wide)
	_, wideAnyway := countMACs(narrow)
	slower := float64(inWide-wideAnyway) / float64(max(all, 1))
	c, _ := convert.FormatOf(".c")
	_, ram, err := c.Memory(wide)
	if err != nil {
		return err
	}
	_, narrowRAM, err := c.Memory(narrow)
	if err != nil {
		return err
	}
	object["widened"] = map[string]any{
		"layers": names, "ram_bytes": ram, "ram_bytes_at_8_bits": narrowRAM, "share_of_macs": slower,
	}
	j.resultf("8 bits cannot hold the results of %s, so they have 16: as C, %s of RAM in place of %s, "+
		"and %.0f%% of the multiply-adds are slower",
		someNames(names), bytesText(ram), bytesText(narrowRAM), 100*slower)
	return nil
}

// countMACs returns the multiply-adds of all the layers, and of those that work in int16.
func countMACs(m *integer.Model) (all, wide int) {
	for _, l := range m.Layers {
		all += l.MACs()
		if l.Output.Bits() > 8 {
			wide += l.MACs()
		}
	}
	return all, wide
}

// someNames lists the first few names, and counts the others.
func someNames(names []string) string {
	const most = 6
	var shown []string
	for _, name := range names[:min(len(names), most)] {
		shown = append(shown, nameText(name))
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more layers", strings.Join(shown, ", "), len(names)-most)
	}
	return strings.Join(shown, ", ")
}

// checkFunction fails if an output has lost its function at widths that the user left to us.
// A model that has learned from labels is judged by those.
func (j *job) checkFunction(
	ctx context.Context, worst train.Fidelity, p *train.Predictor, spec reference, e testSet,
) error {
	c := j.config
	given := c.WeightBits != 0 || c.ActivationBits != 0 || c.AccumulatorBits != 0 || len(c.Layers) > 0
	if !worst.Lost() || given || !j.mustQuantize || j.model.learnedFromLabels() {
		return nil
	}
	if lost, err := lostThroughout(ctx, p, spec, e); !lost {
		return err
	}
	cause := "even with 16 bits where they help: its weights need more than 8, " +
		"or these samples are unlike those that it was calibrated on"
	if !quantizers.RulesOf(c.Target).WideTensors {
		cause = "in 8 bits, and it has no more: the portable and micro targets can widen single tensors"
	}
	return fmt.Errorf("%s: output %q has lost its function (%v), so nothing is written. "+
		"The %s target cannot hold it %s. --activation-bits 8 writes the model regardless",
		j.model.path, worst.Output, worst, spelledOut(c).Target, cause)
}

// lostThroughout reports whether an output is lost on each third of the samples, and so not by a few odd ones.
func lostThroughout(ctx context.Context, p *train.Predictor, spec reference, e testSet) (bool, error) {
	const thirds, leastSamples = 3, 5
	n := e.source.Len() / thirds
	if n < leastSamples {
		return false, nil
	}
	for third := range thirds {
		indices := make([]int, n)
		for i := range indices {
			indices[i] = third*n + i
		}
		outputs, err := p.Compare(ctx, spec.Predictor, data.Subset(e.source, indices), e.loss)
		if err != nil || !slices.ContainsFunc(outputs, train.Fidelity.Lost) {
			return false, err
		}
	}
	return true, nil
}
