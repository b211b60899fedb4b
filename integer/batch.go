//go:build !notensor

package integer

// This file has all that takes or returns a tensor of gorgonia's, so that the
// build tag notensor can leave that package out, and what it links.

import (
	"fmt"
	"runtime"
	"slices"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/quantizers"
)

// Predict quantizes batches of float32 inputs, runs them, and returns the
// outputs as float32.
func (e *Engine) Predict(inputs ...tensor.Tensor) ([]tensor.Tensor, error) {
	codes, err := e.model.Quantize(inputs...)
	if err != nil {
		return nil, err
	}
	outputs, err := e.Run(codes...)
	for i, out := range outputs {
		outputs[i] = e.model.Outputs[i].Real(out)
	}
	return outputs, err
}

// Run computes the output codes for batches of input codes, which have the
// types of the model's inputs. If the model keeps state, the batch is one
// sequence: its samples run in order, from the initial state.
func (e *Engine) Run(codes ...tensor.Tensor) ([]tensor.Tensor, error) {
	if len(e.model.States) > 0 {
		s := e.sessions.Get().(*Session)
		defer e.sessions.Put(s)
		s.Reset()
		return s.RunBatch(codes...)
	}
	return e.model.runBatch(codes, func(y, x [][]byte, batch int) {
		if batch >= stackHeight/2 && e.stacked() != nil {
			e.stacked().runAll(y, x, (batch+stackHeight-1)/stackHeight)
		} else {
			e.runAll(y, x, batch)
		}
	})
}

// RunBatch is [Engine.Run] for the next samples of a sequence: it runs them in
// order, and goes on from the state that the session has.
func (s *Session) RunBatch(codes ...tensor.Tensor) ([]tensor.Tensor, error) {
	return s.engine.model.runBatch(codes, func(y, x [][]byte, batch int) { s.runSamples(y, x, 0, batch) })
}

// runBatch checks batches of input codes, and returns the outputs that run fills.
func (m *Model) runBatch(codes []tensor.Tensor, run func(y, x [][]byte, batch int)) ([]tensor.Tensor, error) {
	batch, err := m.batchOf(codes, func(t *Tensor) tensor.Dtype { return t.Type.dtype() })
	if err != nil {
		return nil, err
	}
	var x, y [][]byte
	for _, t := range codes {
		x = append(x, bytesOf(t))
	}
	var outputs []tensor.Tensor
	for i, t := range m.Outputs {
		outputs = append(outputs, t.newBatch(batch))
		y = append(y, bytesOf(outputs[i]))
	}
	run(y, x, batch)
	return outputs, nil
}

// runAll deals the samples to sessions on all cores. The last sample may be cut
// short in x and y, as it is when a batch does not fill its last stack.
func (e *Engine) runAll(y, x [][]byte, samples int) {
	tasks := min(samples, 8*runtime.GOMAXPROCS(0))
	parallel.For(tasks, func(task int, _ *parallel.Scratch) {
		s := e.sessions.Get().(*Session)
		defer e.sessions.Put(s)
		first, end := parallel.Split(samples, tasks, task)
		s.runSamples(y, x, first, end)
	})
}

func (s *Session) runSamples(y, x [][]byte, first, end int) {
	for sample := first; sample < end; sample++ {
		for i, in := range s.Inputs {
			copy(in, x[i][sample*len(in):])
		}
		s.Run()
		for i, out := range s.Outputs {
			copy(y[i][sample*len(out):], out)
		}
	}
}

// Quantize returns the codes of batches of float32 inputs.
func (m *Model) Quantize(inputs ...tensor.Tensor) ([]tensor.Tensor, error) {
	batch, err := m.batchOf(inputs, func(*Tensor) tensor.Dtype { return tensor.Float32 })
	if err != nil {
		return nil, err
	}
	var codes []tensor.Tensor
	rules := quantizers.RulesOf(m.Target)
	for i, t := range m.Inputs {
		codes = append(codes, t.newBatch(batch))
		reals, raw := parallel.View[float32](bytesOf(inputs[i])), bytesOf(codes[i])
		const chunk = 1 << 15 // elements
		parts := min(batch, (len(reals)+chunk-1)/chunk)
		parallel.For(parts, func(part int, s *parallel.Scratch) {
			first, end := parallel.Split(batch, parts, part)
			t.quantize(raw[first*t.Bytes():], reals[first*t.Size():end*t.Size()], rules, s)
		})
	}
	return codes, nil
}

// Real returns the float32 values of a batch of the tensor's codes.
func (t *Tensor) Real(codes tensor.Tensor) tensor.Tensor {
	reals := make([]float32, codes.Shape().TotalSize())
	t.dequantize(reals, bytesOf(codes), new(parallel.Scratch))
	return tensor.New(tensor.WithShape(codes.Shape()...), tensor.WithBacking(reals))
}

// batchOf checks the batches against the model's inputs and returns their length.
func (m *Model) batchOf(batches []tensor.Tensor, dtype func(*Tensor) tensor.Dtype) (int, error) {
	if len(batches) != len(m.Inputs) {
		return 0, fmt.Errorf("want %d inputs, got %d", len(m.Inputs), len(batches))
	}
	for i, in := range m.Inputs {
		got, shape := batches[i].Dtype(), batches[i].Shape()
		fits := shape.Dims() > 0 && slices.Equal(shape[1:], in.Shape) && shape[0] == batches[0].Shape()[0]
		if got != dtype(in) || !fits {
			return 0, fmt.Errorf("input %q: want a batch of %v with shape %v, got %v with shape %v",
				in.Name, dtype(in), in.Shape, got, shape)
		}
	}
	return batches[0].Shape()[0], nil
}

func (t *Tensor) newBatch(n int) tensor.Tensor {
	return tensor.New(tensor.Of(t.Type.dtype()), tensor.WithShape(append([]int{n}, t.Shape...)...))
}

func (t Type) dtype() tensor.Dtype {
	return [...]tensor.Dtype{tensor.Int8, tensor.Int16, tensor.Int32}[t]
}

// bytesOf returns a tensor's memory in row-major order; a view's is a copy.
func bytesOf(t tensor.Tensor) []byte {
	dense := tensor.Materialize(t).(*tensor.Dense)
	return dense.Raw
}

// Unsign returns a batch of int8 codes as the device passes them to an Unsigned input.
func Unsign(codes tensor.Tensor) tensor.Tensor {
	signed := tensor.Materialize(codes).(*tensor.Dense).Int8s()
	bytes := make([]uint8, len(signed))
	for i, code := range signed {
		bytes[i] = uint8(code) + 128
	}
	return tensor.New(tensor.WithShape(codes.Shape()...), tensor.WithBacking(bytes))
}
