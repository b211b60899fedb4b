package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// figures describe one training step.
type figures struct {
	Seconds                float64
	Buckets, GradientBytes float64
	Sums, SumBytes         float64 // that a rank waits for
}

// A meter counts what a rank gives its team.
type meter struct {
	train.Team
	figures
}

func (m *meter) count(values []float64) []float64 {
	m.Sums, m.SumBytes = m.Sums+1, m.SumBytes+8*float64(len(values))
	return values
}

func (m *meter) Sum(values []float64) { m.Team.Sum(m.count(values)) }
func (m *meter) Max(values []float64) { m.Team.Max(m.count(values)) }

func (m *meter) StartSum(sums, values []float32) {
	m.Buckets, m.GradientBytes = m.Buckets+1, m.GradientBytes+4*float64(len(values))
	m.Team.StartSum(sums, values)
}

// measure trains a classifier at 8 bits on random data. Rank 0 prints the
// figures of the median step.
func measure(team train.Team, path string, batch int) error {
	const warmUp = 3
	m, err := keras.Load(path)
	if err == nil {
		m, err = layers.Quantize(m, quantizers.Config{})
	}
	if err != nil {
		return err
	}
	source, err := randomData(m, 4*batch)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var all []figures
	counter, last := &meter{Team: team}, time.Now()
	record := func(p *train.Progress) error {
		counter.Seconds = time.Since(last).Seconds()
		if p.Step > warmUp {
			all = append(all, counter.figures)
		}
		counter.figures, last = (figures{}), time.Now()
		if len(all) == *steps {
			stop()
		}
		return nil
	}
	o := train.Options{
		Epochs: warmUp + *steps, BatchSize: batch, NoDistillation: true, Callbacks: []train.Callback{record},
	}
	if team != nil {
		o.Team = counter
	}
	if _, err := train.Fit(ctx, m, &data.Set{Train: source}, o); !errors.Is(err, context.Canceled) {
		return err
	}
	if all == nil {
		return nil
	}
	slices.SortFunc(all, func(a, b figures) int { return cmp.Compare(a.Seconds, b.Seconds) })
	return json.NewEncoder(os.Stdout).Encode(all[len(all)/2])
}

func randomData(m *layers.Model, samples int) (data.Source, error) {
	x := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(append([]int{samples}, m.InputShapes()[0]...)...))
	y := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(samples))
	rng, values := rand.New(rand.NewPCG(1, 1)), x.Float32s()
	for i := range values {
		values[i] = float32(rng.NormFloat64())
	}
	for i := range samples {
		y.Float32s()[i] = float32(i % m.OutputShapes()[0][0])
	}
	return data.FromTensors([]tensor.Tensor{x}, []tensor.Tensor{y})
}
