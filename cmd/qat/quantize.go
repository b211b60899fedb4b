package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/go-qat/qat/train/data"
)

func quantizeCommand(c *console) *cobra.Command {
	var j job
	var loss string
	cmd := modelCommand(c, &cobra.Command{
		Use:   "quantize MODEL --data PATH -o FILE",
		Short: "Quantize, calibrate, evaluate and write a model, without training",
		Example: `  qat quantize model.keras --data data.npz -o model.tflite
  qat quantize model.h5 --data data.npz --target micro --activation-bits 16 -o model16.keras`,
	}, func(ctx context.Context, path string) error {
		if err := j.open(path, false); err != nil {
			return err
		}
		if err := j.model.needLayers("quantizing"); err != nil {
			return err
		}
		j.mustQuantize, j.afresh = true, true
		return j.data.use(c, j.model, func(set *data.Set) error {
			return j.run(ctx, set, newTestSet(set, noTestSplit, loss, &j.data), true, j.calibrate)
		})
	})
	j.register(c, cmd)
	registerLoss(cmd, &loss)
	require(cmd, "data")
	return cmd
}
