package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// A subject is a float model, with samples to calibrate on and others to score on.
type subject struct {
	path              string
	model             *layers.Model
	calibration, test data.Source
}

// subjects yields each model that -models picks, and then prints why any was skipped.
func subjects() iter.Seq[*subject] {
	paths := must(filepath.Glob(filepath.Join(*shared, "cases/published/*")))
	paths = append(paths,
		filepath.Join(*shared, "corpus/keras/mobilenet128.h5"), filepath.Join(*shared, "corpus/mlperf-tiny/vww.h5"))
	picked := must(regexp.Compile(*pattern))
	return func(yield func(*subject) bool) {
		var skipped []string
		for _, path := range paths {
			if !picked.MatchString(filepath.Base(path)) {
				continue
			}
			s, err := open(path)
			if err != nil {
				skipped = append(skipped, fmt.Sprintf("Skipped %s: %v\n", filepath.Base(path), err))
			} else if !yield(s) {
				return
			}
		}
		fmt.Print("\n", strings.Join(skipped, ""))
	}
}

func open(path string) (*subject, error) {
	model, err := load(path)
	if err != nil {
		return nil, err
	}
	s := &subject{path: path, model: model}
	read, ok := inputsByModel[s.stem()]
	if !ok {
		return nil, errors.New("this benchmark has no samples for it")
	}
	s.calibration, s.test = read(train.PortsOf(model).Inputs)
	s.calibration, s.test = train.Sample(s.calibration, *samples), train.Sample(s.test, *samples)
	return s, nil
}

func load(path string) (*layers.Model, error) {
	if !convert.CanOpen(path) {
		return keras.Load(path)
	}
	opened, err := convert.Open(path)
	if err == nil && opened.Model == nil {
		return nil, errors.New("it is quantized already")
	}
	return opened.Model, err
}

func (s *subject) name() string { return filepath.Base(s.path) }
func (s *subject) stem() string { return strings.TrimSuffix(s.name(), filepath.Ext(s.path)) }

// byLogits reports whether the model is a classifier whose softmax all three toolkits can leave out.
func (s *subject) byLogits() bool { return s.stem() == "mobilenet128" || s.stem() == "vww" }

func (s *subject) calibrated(c quantizers.Config) *layers.Model {
	q := must(layers.Quantize(s.model, c))
	check(train.Calibrate(context.Background(), q, s.calibration))
	return q
}

// outputs returns each of m's outputs for the test samples. A quantized model runs on integers.
func (s *subject) outputs(m *layers.Model) (outputs [][]float32) {
	p := must(train.NewPredictor(m))
	if s.byLogits() {
		p = p.WithoutSoftmax()
	}
	for _, y := range must(p.Predict(context.Background(), s.test)) {
		outputs = append(outputs, y.Data().([]float32))
	}
	return outputs
}
