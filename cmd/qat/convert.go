package main

import (
	"cmp"
	"context"
	"fmt"
	"reflect"

	"github.com/spf13/cobra"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// quickSamples is how many samples convert scores a model on.
const quickSamples = 256

func convertCommand(c *console) *cobra.Command {
	j := new(job)
	cmd := modelCommand(c, &cobra.Command{
		Use:   "convert MODEL -o FILE",
		Short: "Freeze a model and export it; a float model is first quantized, on --data",
		Example: `  qat convert quantized.keras -o model.tflite -o model.onnx
  qat convert float.h5 --data data.npz -o model.tflite
  qat convert model.tflite -o model.c --test-vectors 4`,
	}, j.convert)
	j.register(c, cmd)
	return cmd
}

func (j *job) convert(ctx context.Context, path string) error {
	if err := j.open(path, false); err != nil {
		return err
	}
	switch {
	case j.data.path != "":
	case !j.model.quantized():
		return fmt.Errorf("%s is a float model: give --data to calibrate it on, or use \"qat train\"", path)
	default:
		if err := refuse(j.cmd, "without --data", dataFlagNames...); err != nil {
			return err
		}
		if err := j.retarget(); err != nil {
			return err
		}
		return j.export(ctx, nil)
	}
	return j.data.use(j.console, j.model, func(set *data.Set) error {
		if !j.mustQuantize {
			if j.outputs.vectors == 0 {
				j.note(path + " is quantized already, so its ranges stay; \"qat quantize\" sets them anew")
			}
			return j.export(ctx, cmp.Or(set.Test, set.Train))
		}
		// The split that calibration reads anyway is the quickest to score.
		e := testSet{
			source: train.Sample(data.Labelled(cmp.Or(set.Train, set.Test)), max(quickSamples, j.outputs.vectors)),
			kind:   "calibration samples",
			raw:    data.Labelled(cmp.Or(j.data.raw.Train, j.data.raw.Test)),
		}
		return j.run(ctx, set, e, true, j.calibrate)
	})
}

// retarget gives a quantized model the job's settings, if they differ from its own and need no data.
// A change to the fixedpoint target does need data: its steps are powers of two, so the model must
// be scored again.
func (j *job) retarget() error {
	if !j.mustQuantize {
		return nil
	}
	q, err := layers.Requantize(j.model.layers, j.config)
	if err != nil {
		return fmt.Errorf("%s: %w", j.model.path, err)
	}
	was, now := spelledOut(*j.model.layers.Quantization()), spelledOut(j.config)
	was.Target = now.Target
	if !reflect.DeepEqual(was, now) || !q.Calibrated() || now.Target == "fixedpoint" {
		return fmt.Errorf("%s is quantized for %s: other settings need --data",
			j.model.path, configText(*j.model.layers.Quantization()))
	}
	j.model.layers = q
	return nil
}

// export writes a model that is quantized already.
func (j *job) export(ctx context.Context, vectors data.Source) error {
	if err := j.holdBudget(); err != nil {
		return err
	}
	outputs, err := j.encode(ctx, vectors)
	if err != nil {
		return err
	}
	return j.deliver(outputs, map[string]any{})
}
