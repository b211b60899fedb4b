package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// runFlags are those of the commands that run a model on data.
type runFlags struct {
	model modelFlags
	data  dataFlags
	float bool
}

func (f *runFlags) register(cmd *cobra.Command) {
	f.data.register(cmd)
	f.model.register(cmd)
	cmd.Flags().BoolVar(&f.float, "float", false, "run a quantized Keras model's float weights, without its quantizers")
	cmd.Flags().String("config", "", "JSON `FILE` with substitutes for custom layers")
	require(cmd, "data")
}

// use loads the model and the data, and calls work with a predictor and the name of its arithmetic.
// The predictor's memory is allocated only once the data is known to fit the model.
func (f *runFlags) use(
	c *console, path string, work func(m *model, p *train.Predictor, kind string, set *data.Set) error,
) error {
	if err := refuseQuantization(f.model.cmd, "here, unless it has only substitutes"); err != nil {
		return err
	}
	m, err := f.model.load(path, &f.data)
	if err == nil && f.float {
		err = m.needLayers("--float")
	}
	if err != nil {
		return err
	}
	return f.data.use(c, m, func(set *data.Set) (err error) {
		var p *train.Predictor
		kind := m.kind()
		if f.float {
			kind = "float"
			p, err = m.applyLogits(train.NewFloatPredictor(m.layers))
		} else {
			p, err = m.predictor()
		}
		if err != nil {
			return err
		}
		return work(m, p, kind, set)
	})
}

func evalCommand(c *console) *cobra.Command {
	var f runFlags
	var loss string
	cmd := modelCommand(c, &cobra.Command{
		Use:   "eval MODEL --data PATH",
		Short: "Score a model on the test split",
		Example: `  qat eval model.keras --data data.npz
  qat eval model.tflite --data photos/ --input-scale 1/255 --json`,
	}, func(ctx context.Context, path string) error {
		return f.use(c, path, func(m *model, p *train.Predictor, kind string, set *data.Set) error {
			e := newTestSet(set, "samples", loss, &f.data)
			s, err := e.score(ctx, c, kind, p)
			if err != nil {
				return fmt.Errorf("%s: %w", f.data.path, err)
			}
			if m.layers == nil || !train.Untrained(m.layers) {
				if hint, _, err := e.diagnose(ctx, p, s); err != nil {
					return err
				} else if hint != "" {
					c.note(hint)
				}
			}
			return c.finish(e.describe(metricsObject(s.Metrics)))
		})
	})
	f.register(cmd)
	registerLoss(cmd, &loss)
	return cmd
}
