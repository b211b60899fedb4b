package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/report"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

type reporting struct {
	job
	options        report.Options
	page, original string
}

func reportCommand(c *console) *cobra.Command {
	j := new(reporting)
	cmd := modelCommand(c, &cobra.Command{
		Use:   "report MODEL --data PATH [-o FILE.html]",
		Short: "Show where the quantization error comes from, and what to try; a float model is first quantized",
		Example: `  qat report model.keras --data data.npz --weight-bits 4 -o report.html
  qat report model4.keras --float-model model.keras --data data.npz -o report.html`,
	}, j.report)
	j.console, j.cmd = c, cmd
	cmd.Flags().StringVarP(&j.page, "output", "o", "", "also write the report as a web page, to `FILE`.html")
	j.data.register(cmd)
	cmd.Flags().StringVar(&j.original, "float-model", "",
		"compare a quantized model with the `FILE` that it was made from")
	cmd.Flags().IntVar(&j.options.Samples, "samples", 0,
		"measure the layers on `N` samples (default: 256, or fewer for a large model)")
	j.quantization.register(cmd)
	j.modelFlags.register(cmd)
	registerLoss(cmd, &j.options.Loss)
	require(cmd, "data")
	return cmd
}

func (j *reporting) check(path string) error {
	if j.options.Samples < 1 && j.cmd.Flags().Changed("samples") {
		return usagef("--samples: want a positive number, got %d", j.options.Samples)
	}
	err := refuse(j.cmd, "on a report, which shows the error both before and after a softmax", "logits")
	if err != nil || j.page == "" {
		return err
	}
	if !slices.Contains([]string{".html", ".htm"}, strings.ToLower(filepath.Ext(j.page))) {
		return usagef("-o %s: want the extension .html", j.page)
	}
	inputs := slices.Concat(j.modelFlags.files(path), j.data.files(), []string{j.quantization.file, j.original})
	return checkPaths([]string{j.page}, inputs)
}

// load reads the model, and the float one to compare it with.
func (j *reporting) load(path string) (err error) {
	if j.model, err = j.modelFlags.load(path, &j.data); err != nil {
		return err
	}
	if err := j.model.needLayers("a report"); err != nil {
		return err
	}
	if j.config, j.mustQuantize, err = j.quantization.config(j.model); err != nil {
		return err
	}
	if !j.model.quantized() {
		j.options.Float = j.model.layers
		return refuse(j.cmd, "on a float model", "float-model")
	}
	if j.original == "" {
		return nil
	}
	flags := j.modelFlags
	flags.weights = ""
	original, err := flags.load(j.original, &j.data)
	if err != nil {
		return err
	}
	j.options.Float = original.layers
	if original.quantized() {
		return fmt.Errorf("--float-model: want a float model, but %s is quantized", j.original)
	}
	return nil
}

func (j *reporting) report(ctx context.Context, path string) error {
	if err := j.check(path); err != nil {
		return err
	}
	if err := j.load(path); err != nil {
		return err
	}
	return j.data.use(j.console, j.model, func(set *data.Set) error {
		e := newTestSet(set, "samples", j.options.Loss, &j.data)
		if err := j.prepare(ctx, set, e); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		j.options.Classes, j.options.Progress = set.Classes, j.stages()
		r, err := report.New(ctx, j.model.layers, e.source, j.options)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		return j.present(r)
	})
}

// prepare warns of data that the model does not understand, and quantizes the
// model if that is due.
func (j *reporting) prepare(ctx context.Context, set *data.Set, e testSet) error {
	p, err := j.model.predictor()
	if err != nil {
		return err
	}
	// The report itself shows any error here, such as a lack of labels.
	a, err := p.Assess(ctx, train.Sample(e.source, triedSamples), e.loss)
	if err == nil && !train.Untrained(j.model.layers) {
		hint, _, _ := e.diagnose(ctx, p, a)
		if hint != "" {
			j.note(hint)
		}
	}
	if !j.mustQuantize {
		return nil
	}
	j.progressf("quantizing for %s", configText(j.config))
	if j.model.layers, err = j.quantized(); err != nil {
		return err
	}
	_, err = j.calibrate(ctx, set, nil)
	return err
}

func (j *reporting) present(r *report.Report) error {
	if !j.json {
		j.resultf("%s", strings.TrimSpace(r.String()))
	}
	if j.page != "" {
		if err := convert.WriteFiles(convert.File{Path: j.page, Data: []byte(r.HTML())}); err != nil {
			return err
		}
		j.progressf("wrote %s", j.page)
	}
	return j.finish(r)
}
