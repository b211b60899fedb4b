package main

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/report"
	"github.com/go-qat/qat/train"
)

type benchmark struct {
	*console
	cmd                  *cobra.Command
	model                modelFlags
	quantization         quantizationFlags
	streaming            streamFlags
	train, float, layers bool
	batchSize            int
	duration             time.Duration
	running              *integer.Session
}

func benchCommand(c *console) *cobra.Command {
	j := &benchmark{console: c}
	j.cmd = modelCommand(c, &cobra.Command{
		Use:   "bench MODEL",
		Short: "Time inference or training, on random inputs",
		Example: `  qat bench model.tflite --threads 1 --layers
  qat bench model.keras --train --batch-size 64 --weight-bits 4 --json`,
	}, j.bench)
	flags := j.cmd.Flags()
	flags.BoolVar(&j.train, "train", false, "time training steps, and not inference")
	flags.BoolVar(&j.float, "float", false, "time the model in float; otherwise a float model is quantized first")
	flags.BoolVar(&j.layers, "layers", false, "also time each layer, beside the processor's peak and bandwidth")
	flags.IntVar(&j.batchSize, "batch-size", 64, "take `N` samples a training step")
	flags.DurationVar(&j.duration, "time", 3*time.Second, "measure for this `DURATION`")
	j.quantization.register(j.cmd)
	j.model.register(j.cmd)
	j.streaming.register(j.cmd)
	return j.cmd
}

func (j *benchmark) bench(ctx context.Context, path string) error {
	switch {
	case j.batchSize < 1:
		return usagef("--batch-size: want at least 1, got %d", j.batchSize)
	case !j.train && j.batchSize > 1 && j.cmd.Flags().Changed("batch-size"):
		return usagef("--batch-size has no effect without --train: latency is that of one sample")
	case j.layers && j.float && !j.train:
		return usagef("--layers times integer inference or training, so with --float it needs --train")
	case j.model.logits && (j.train || j.float):
		return usagef("--logits has no effect with --train or --float")
	case j.streaming.on && (j.train || j.float):
		return usagef("--streaming has no effect with --train or --float")
	}
	if err := j.streaming.check(); err != nil {
		return err
	}
	m, err := j.model.load(path, nil)
	if err != nil {
		return err
	}
	step, arithmetic, err := j.prepare(ctx, m)
	if err != nil {
		return err
	}
	seconds, err := medianSeconds(ctx, step, j.duration)
	if err != nil {
		return err
	}
	peak, err := peakMemory()
	if err != nil {
		return err
	}
	kernels, _ := integer.Kernels() // checked at the start
	threads := runtime.GOMAXPROCS(0)
	object := map[string]any{
		"peak_mib":   float64(peak) / (1 << 20),
		"kernels":    kernels,
		"threads":    threads,
		"arithmetic": arithmetic,
	}
	figure := fmt.Sprintf("inference: %.1f µs a sample", seconds*1e6)
	if j.train {
		rate := float64(j.batchSize) / seconds
		object["samples_per_second"], object["batch_size"] = rate, j.batchSize
		decimals := max(2-int(math.Floor(math.Log10(rate))), 0) // for three digits
		figure = fmt.Sprintf("training: %.*f samples a second at batch %d", decimals, rate, j.batchSize)
	} else {
		object["latency_us"] = seconds * 1e6
	}
	if j.layers {
		roofline, err := j.roofline(ctx, m)
		if err != nil {
			return err
		}
		object["roofline"] = roofline
		j.printRoofline(roofline)
	}
	j.resultf("%s %s; peak memory %s; %s kernels, threads: %d", arithmetic, figure, bytesText(peak), kernels, threads)
	return j.finish(object)
}

func (j *benchmark) roofline(ctx context.Context, m *model) (*report.Roofline, error) {
	if j.train {
		return report.MeasureTraining(ctx, m.layers, j.batchSize, j.duration)
	}
	return report.MeasureRoofline(ctx, m.frozen, j.running, j.duration)
}

func (j *benchmark) printRoofline(r *report.Roofline) {
	rows := "Layer\tOp\tOutput\tµs\tMACs\tOf peak\tBytes\tOf bandwidth"
	for _, l := range append(slices.Clip(r.Layers), r.Total) {
		rows += fmt.Sprintf("\n%s\t%s\t%s\t%.2f\t%s\t%.0f%%\t%s\t%.0f%%",
			nameText(l.Name), l.Op, shapeText(l.Shape), l.Microseconds,
			countText(l.MACs), 100*l.OfPeak, countText(l.Bytes), 100*l.OfBandwidth)
	}
	j.table(rows)
	j.resultf("peak: %.0f G multiply-adds a second; bandwidth: %.0f GB a second", r.Peak/1e9, r.Bandwidth/1e9)
}

// prepare returns the step to time, and the word for its arithmetic.
func (j *benchmark) prepare(ctx context.Context, m *model) (step func() error, arithmetic string, err error) {
	if j.train || j.float {
		if err := m.needLayers("--train or --float"); err != nil {
			return nil, "", err
		}
	}
	if j.float {
		switch err = refuseQuantization(j.cmd, "with --float"); {
		case err != nil:
		case !j.train:
			step, err = train.Runner(m.layers)
		case m.quantized():
			err = fmt.Errorf("%s is quantized: --float needs the float model that it was made from", m.path)
		default:
			step, err = train.Stepper(ctx, m.layers, j.batchSize)
		}
		return step, "float", err
	}
	config, mustQuantize, err := j.quantization.config(m)
	if err != nil {
		return nil, "", err
	}
	if j.train {
		if mustQuantize {
			m.layers, err = layers.Quantize(m.layers, config)
		}
		if err == nil {
			step, err = train.Stepper(ctx, m.layers, j.batchSize)
		}
		return step, "quantized", err
	}
	if mustQuantize {
		var frozen *integer.Model
		if frozen, err = train.Rehearse(ctx, m.layers, config); err == nil {
			m.setFrozen(frozen)
		}
	} else {
		err = m.freeze()
	}
	if err != nil {
		return nil, "", err
	}
	running, _, err := j.streaming.apply(m)
	if err == nil {
		*m = *running
		step, err = j.session(m.frozen)
	}
	return step, "integer", err
}

// session returns a step that runs one random sample through the engine.
func (j *benchmark) session(m *integer.Model) (func() error, error) {
	engine, err := integer.NewEngine(m)
	if err != nil {
		return nil, err
	}
	codes, err := convert.RandomCodes(m, 1, j.seed)
	j.running = engine.NewSession()
	for i, batch := range codes {
		copy(j.running.Inputs[i], batch.(*tensor.Dense).Raw)
	}
	return func() error { j.running.Run(); return nil }, err
}

// medianSeconds returns the median time of a step, over at least five steps and
// the given duration, after three to warm up. Steps that are too short for the
// clock are timed in groups. Steps of over a second are timed twice, after one.
func medianSeconds(ctx context.Context, step func() error, duration time.Duration) (float64, error) {
	const shortest, long = 20 * time.Microsecond, time.Second
	warmUp, least := 3, 5
	var times []float64
	var end time.Time
	for i, group := 0, 1; len(times) < least || time.Now().Before(end); i++ {
		start := time.Now()
		for range group {
			if err := step(); err != nil {
				return 0, err
			}
		}
		took := time.Since(start)
		if took > long && i > 0 {
			warmUp, least = 1, 2
		}
		switch {
		case ctx.Err() != nil:
			return 0, ctx.Err()
		case took < shortest:
			group *= 2
		case i >= warmUp:
			times = append(times, took.Seconds()/float64(group))
			if len(times) == 1 {
				end = start.Add(duration)
			}
		}
	}
	slices.Sort(times)
	return (times[(len(times)-1)/2] + times[len(times)/2]) / 2, nil
}
