package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/quantizeml"
	"github.com/go-qat/qat/report"
	"github.com/go-qat/qat/train"
)

type inspection struct {
	*console
	model        modelFlags
	quantization quantizationFlags
	streaming    streamFlags
	scratch      int
	device       string
}

func inspectCommand(c *console) *cobra.Command {
	j := &inspection{console: c}
	cmd := modelCommand(c, &cobra.Command{
		Use:   "inspect MODEL",
		Short: "List a model's layers and their costs, and what each target would refuse",
		Example: `  qat inspect model.keras
  qat inspect model.h5 --weight-bits 4
  qat inspect model.tflite --scratch 8192 --json`,
	}, j.inspect)
	j.quantization.register(cmd)
	j.model.register(cmd)
	j.streaming.register(cmd)
	cmd.Flags().Var((*byteCount)(&j.scratch), "scratch",
		"count the slices in which weights pass through a fast memory of this `SIZE`")
	devices := strings.Join(convert.Devices(), " or ")
	cmd.Flags().StringVar(&j.device, "device", "", "say which layers the device of this `NAME` would run: "+devices)
	return cmd
}

func (j *inspection) inspect(ctx context.Context, path string) error {
	if j.device != "" && !slices.Contains(convert.Devices(), j.device) {
		return usagef("--device: want one of %s, got %q", strings.Join(convert.Devices(), ", "), j.device)
	}
	if err := j.streaming.check(); err != nil {
		return err
	}
	m, err := j.model.load(path, nil)
	if err != nil {
		return err
	}
	config, mustQuantize, err := j.quantization.config(m)
	if err != nil {
		return err
	}
	// Only our formats show what Akida would take after training.
	mustQuantize = mustQuantize || m.layers != nil && quantizeml.Origin(m.layers) != nil
	result := struct {
		*report.Inspection
		Quantized bool             `json:"quantized"`
		Targets   []report.Verdict `json:"targets"`
		Device    []string         `json:"device,omitempty"`
		Timing    *timing          `json:"streaming,omitempty"`
	}{Quantized: m.quantized()}

	if m.layers != nil {
		j.note(m.layers.Notes()...)
		if result.Targets, err = report.TryTargets(ctx, m.layers, config); err != nil {
			return err
		}
	}
	if !mustQuantize {
		if err := m.freeze(); err != nil {
			return err
		}
	} else if frozen, err := train.Rehearse(ctx, m.layers, config); err == nil { // else the verdict has the reason
		m.setFrozen(frozen)
	} else if j.device != "" || j.streaming.on {
		return err
	}
	if m, result.Timing, err = j.streaming.apply(m); err != nil {
		return err
	}
	if !mustQuantize || j.streaming.on {
		own := report.TryExports(m.frozen)
		result.Targets = slices.DeleteFunc(result.Targets, func(v report.Verdict) bool {
			return v.Target == own.Target || j.streaming.on // the others are for whole windows
		})
		result.Targets = slices.Insert(result.Targets, 0, own)
	}
	if j.device != "" {
		if result.Device, err = convert.Review(m.frozen, j.device); err != nil {
			return err
		}
	}
	if m.frozen != nil {
		if result.Inspection, err = report.Inspect(m.frozen, j.scratch); err != nil {
			return err
		}
	}
	if j.json {
		return j.finish(result)
	}

	if m.layers != nil {
		j.resultf("%s", m.layers.Summary())
	}
	if result.Inspection != nil {
		if mustQuantize {
			j.resultf("Once quantized for %s:", configText(config))
		} else {
			j.resultf("Integer model for the %s target:", m.frozen.Target)
		}
		j.printCosts(result.Inspection, !mustQuantize)
	}
	if result.Timing != nil {
		j.resultf("%s", strings.Join(result.Timing.sentences(m.frozen), " "))
	}
	for _, v := range result.Targets {
		if len(v.Exports) > 0 {
			j.resultf("%s exports %s", v.Target, strings.Join(v.Exports, ", "))
		}
		for _, refusal := range v.Refusals {
			j.resultf("%s refuses %s", v.Target, refusal)
		}
	}
	for _, sentence := range result.Device {
		j.resultf("%s", sentence)
	}
	return nil
}

// printCosts prints the layers and the totals. Scales mean something only if calibrated.
func (j *inspection) printCosts(in *report.Inspection, calibrated bool) {
	rows := "Layer\tOp\tOutput\tBits\tWeights\tBits\tBytes\tMACs\tAccumulator\tM4\tM55"
	if j.scratch > 0 {
		rows += "\tSlices"
	}
	for _, l := range in.Layers {
		rows += fmt.Sprintf("\n%s\t%s\t%s\t%d\t", nameText(l.Name), l.Op, shapeText(l.Shape), l.OutputBits)
		if l.Weights > 0 {
			rows += fmt.Sprintf("%s\t%d\t%s\t%s\t",
				countText(l.Weights), l.WeightBits, countText(l.WeightBytes), countText(l.MACs))
			if l.AccumulatorBits > 0 {
				rows += fmt.Sprint(l.AccumulatorBits, " bits")
			}
			rows += "\t"
		} else {
			rows += "\t\t\t" + strings.TrimPrefix(countText(l.MACs), "0") + "\t\t"
		}
		if l.M4Cycles > 0 {
			rows += countText(l.M4Cycles) + "\t" + countText(l.M55Instructions)
		} else {
			rows += "\t"
		}
		rows += "\t"
		if l.Slices > 0 {
			rows += fmt.Sprint(l.Slices)
		}
	}
	j.table(rows)
	form := "as C on a Cortex-M4"
	if in.Emulated {
		form = "as it is"
	}
	j.resultf("%s weights, %s MACs; %s, %s of flash and %s of peak RAM",
		countText(in.Weights), countText(in.MACs), form, bytesText(in.Flash), bytesText(in.RAM))
	if !in.Emulated {
		j.resultf("About %s cycles on a Cortex-M4, and %s instructions on an M55",
			countText(in.M4Cycles), countText(in.M55Instructions))
	}
	j.resultf("")

	for i, p := range slices.Concat(in.Inputs, in.Outputs) {
		line := fmt.Sprintf("%s %s: %s %s",
			[]string{"input", "output"}[min(i/len(in.Inputs), 1)], nameText(p.Name), shapeText(p.Shape), p.Type)
		if calibrated {
			line += fmt.Sprintf(", scale %v, zero point %d", p.Scale, p.Zero)
		}
		j.resultf("%s", line)
	}
	for _, p := range in.States {
		j.resultf("state %s: %s %s", nameText(p.Name), shapeText(p.Shape), p.Type)
	}
}
