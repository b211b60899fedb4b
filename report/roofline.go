package report

import (
	"context"
	"reflect"
	"runtime"
	"slices"
	"time"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/engine"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train"
)

// A Roofline sets the time of each layer on this machine beside the machine's
// limits. Those are measured on one core, and counted once for each thread.
type Roofline struct {
	// Peak is in multiply-adds of 8-bit codes a second. Bandwidth is in bytes a
	// second, from the cache or memory that the model's weights fit in.
	Peak      float64     `json:"peak_macs_per_second"`
	Bandwidth float64     `json:"bytes_per_second"`
	Layers    []LayerTime `json:"layers"`
	Total     LayerTime   `json:"total"`
}

// A LayerTime is a layer's least time within a whole inference or training step.
type LayerTime struct {
	Name         string  `json:"name"`
	Op           string  `json:"op"`
	Shape        []int   `json:"shape"`
	Microseconds float64 `json:"time_us"`
	MACs         int     `json:"macs"`
	// Bytes counts its inputs, its output, and one byte for each weight.
	Bytes int `json:"bytes"`
	// These are shares of the machine's limits. A layer can pass 1 by Winograd's
	// method, which needs fewer products, or where its bytes are in a nearer cache.
	OfPeak      float64 `json:"share_of_peak"`
	OfBandwidth float64 `json:"share_of_bandwidth"`
}

// MeasureRoofline times the layers of a session of m, on the inputs that it
// holds, for about so long.
func MeasureRoofline(ctx context.Context, m *integer.Model, s *integer.Session, d time.Duration) (*Roofline, error) {
	times, err := layerTimes(ctx, len(m.Layers), s, d)
	if err != nil {
		return nil, err
	}
	r, weights := &Roofline{Total: LayerTime{Name: "total"}}, 0
	for i, l := range m.Layers {
		cost := costOf(l)
		row := LayerTime{
			Name: l.Name, Op: cost.Op, Shape: cost.Shape,
			Microseconds: times[i].Seconds() * 1e6, MACs: cost.MACs, Bytes: cost.Weights + cost.OutputBytes,
		}
		for _, t := range l.Inputs {
			row.Bytes += t.Bytes()
		}
		if !isReshape(l) {
			r.Layers, weights = append(r.Layers, row), weights+cost.Weights
		}
	}
	threads := float64(runtime.GOMAXPROCS(0))
	r.Peak, r.Bandwidth = threads*engine.PeakMACs(d/8), threads*engine.Bandwidth(weights, d/8)
	r.sum()
	return r, nil
}

// MeasureTraining times the layers in the training steps of m, forward and back,
// for about so long. It spoils the model's weights. The peak is that of a step's
// mix of products, and the last row is the work on the weights.
func MeasureTraining(ctx context.Context, m *layers.Model, batchSize int, d time.Duration) (*Roofline, error) {
	times, rest, err := train.TimeLayers(ctx, m, batchSize, d)
	if err != nil {
		return nil, err
	}
	// Each tensor of floats is passed over three times, and each product is made three times.
	const passes, floatBytes = 3, 4
	r, bytes := &Roofline{Total: LayerTime{Name: "total"}}, 0
	for _, b := range plans.Of(m).Blocks {
		took, timed := times[b.Out.Name]
		row := LayerTime{
			Name: b.Name(), Op: reflect.TypeOf(b.Op).Name(), Shape: b.Out.Shape,
			Microseconds: took.Seconds() * 1e6, MACs: passes * batchSize * b.MACs(),
		}
		for _, v := range append(slices.Clip(b.In), b.Out) {
			row.Bytes += passes * floatBytes * batchSize * v.Size()
		}
		if timed && !b.IsInput() {
			r.Layers, bytes = append(r.Layers, row), bytes+floatBytes*batchSize*b.Out.Size()
		}
	}
	r.Layers = append(r.Layers, LayerTime{Name: "weights", Op: "Adam", Microseconds: rest.Seconds() * 1e6})
	if plans.Of(m).Target == nil {
		r.Peak = kernel.PeakFloatMACs(kernel.Float32, d/8)
	} else {
		r.Peak = passes / (1/engine.PeakMACs(d/8) + 2/kernel.PeakFloatMACs(kernel.CodeGradientWord(), d/8))
	}
	threads := float64(runtime.GOMAXPROCS(0))
	r.Peak, r.Bandwidth = threads*r.Peak, threads*engine.Bandwidth(bytes, d/8)
	r.sum()
	return r, nil
}

// sum sets the total and all shares.
func (r *Roofline) sum() {
	for i := range r.Layers {
		row := &r.Layers[i]
		r.rate(row)
		r.Total.Microseconds += row.Microseconds
		r.Total.MACs += row.MACs
		r.Total.Bytes += row.Bytes
	}
	r.rate(&r.Total)
}

func (r *Roofline) rate(l *LayerTime) {
	seconds := l.Microseconds / 1e6
	if seconds > 0 { // the clock may be too coarse for it
		l.OfPeak, l.OfBandwidth = float64(l.MACs)/seconds/r.Peak, float64(l.Bytes)/seconds/r.Bandwidth
	}
}

// layerTimes returns the least time of each layer, less that of reading the clock.
func layerTimes(ctx context.Context, layers int, s *integer.Session, d time.Duration) ([]time.Duration, error) {
	least, start := make([]time.Duration, layers+1), time.Now()
	shapes.Fill(least, time.Hour)
	for runs := 0; (runs < 3 || time.Since(start) < d) && ctx.Err() == nil; runs++ {
		before := time.Since(start)
		for i := range least {
			if i < layers {
				s.RunLayer(i)
			}
			now := time.Since(start)
			least[i], before = min(least[i], now-before), now
		}
	}
	for i := range layers {
		least[i] = max(least[i]-least[layers], 0)
	}
	return least[:layers], ctx.Err()
}
