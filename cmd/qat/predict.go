package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

type prediction struct {
	runFlags
	*console
	output string
	codes  bool
}

func predictCommand(c *console) *cobra.Command {
	j := &prediction{console: c}
	cmd := modelCommand(c, &cobra.Command{
		Use:   "predict MODEL --data PATH -o FILE.npz",
		Short: "Write a model's outputs on the test split",
		Example: `  qat predict model.keras --data data.npz -o y.npz
  qat predict model.tflite --data data.npz --codes -o y.npz`,
	}, j.predict)
	cmd.Flags().StringVarP(&j.output, "output", "o", "",
		"write the float32 array y, or y0, y1 and so on, to `FILE`.npz")
	cmd.Flags().BoolVar(&j.codes, "codes", false, "also write the device's integers, as x_codes and y_codes")
	j.register(cmd)
	require(cmd, "output")
	return cmd
}

func (j *prediction) predict(ctx context.Context, path string) error {
	if !strings.EqualFold(filepath.Ext(j.output), ".npz") {
		return usagef("-o %s: want the extension .npz", j.output)
	}
	j.data.outputs = []string{j.output}
	if err := checkPaths(j.data.outputs, slices.Concat(j.model.files(path), j.data.files())); err != nil {
		return err
	}
	return j.use(j.console, path, func(m *model, p *train.Predictor, kind string, set *data.Set) (err error) {
		if j.codes && kind == "float" {
			return fmt.Errorf("--codes needs an integer model, and %s runs in float", path)
		}
		source, show := cmp.Or(set.Test, set.Train), j.progress()
		var samples convert.Samples
		if j.codes {
			samples, err = runCodes(ctx, m, source)
		} else {
			p.Progress = func(done, total int) { show("predicting", done, total) }
			samples.Outputs, err = p.Predict(ctx, source)
		}
		var file bytes.Buffer
		if err == nil {
			err = cmp.Or(samples.Write(&file), ctx.Err())
		}
		if err == nil {
			err = convert.WriteFiles(convert.File{Path: j.output, Data: file.Bytes()})
		}
		if err != nil {
			return err
		}
		j.resultf("wrote %s: the %s model's outputs for %s", j.output, kind, english.Plural(source.Len(), "sample", ""))
		return j.finish(map[string]any{"path": j.output, "samples": source.Len()})
	})
}

func runCodes(ctx context.Context, m *model, source data.Source) (convert.Samples, error) {
	if err := m.freeze(); err != nil {
		return convert.Samples{}, err
	}
	codes, err := train.InputCodes(ctx, m.frozen, source)
	if err != nil {
		return convert.Samples{}, err
	}
	return convert.RunCodes(m.frozen, codes)
}
