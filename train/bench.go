package train

import (
	"context"
	"math/rand/v2"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
)

// Stepper returns a function that takes one whole training step, with Adam, on
// a batch of random inputs. It is for timing, and spoils the model's weights.
func Stepper(ctx context.Context, m *layers.Model, batchSize int) (func() error, error) {
	inputs, outputs := inputsOf(m), fields(m.OutputNames(), m.OutputShapes())
	x, y, rng := data.Buffers(inputs, batchSize), data.Buffers(outputs, batchSize), rand.New(rand.NewPCG(1, 1))
	for _, values := range x {
		for i := range values {
			values[i] = float32(rng.NormFloat64())
		}
	}
	loss := "mse"
	for i, f := range outputs {
		if len(f.Shape) == 1 {
			loss = ""
			for row := range batchSize {
				y[i][row*f.Size()+rng.IntN(f.Size())] = 1
			}
		}
	}
	source, err := data.FromTensors(tensors(x, inputs, batchSize), tensors(y, outputs, batchSize))
	if err != nil {
		return nil, err
	}
	r, err := newRun(ctx, m, source, Options{BatchSize: batchSize, Optimizer: Adam{}, LearningRate: 1e-4, Loss: loss, NoDistillation: true}, new(keeper))
	if err != nil {
		return nil, err
	}
	return func() error {
		_, err := r.step(r.LearningRate)
		return err
	}, r.read(r.samples, data.Augmentation{}, 0)
}
