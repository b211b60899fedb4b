package integer

import (
	"fmt"
	"runtime"
	"slices"
	"sync"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/engine"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// An Engine runs a model. It is safe for concurrent use.
type Engine struct {
	model *Model
	rules quantizers.Rules
	*schedule
	sessions sync.Pool
	stacked  func() *Engine // for batches, or nil
}

// NewEngine checks the model and prepares it to run. The model must not change
// afterwards.
func NewEngine(m *Model) (*Engine, error) {
	if err := m.Validate(); err != nil {
		return nil, err
	}
	if err := shapes.CheckGrowth(m.elements()); err != nil {
		return nil, err
	}
	e := &Engine{model: m, rules: quantizers.RulesOf(m.Target), schedule: newSchedule(m)}
	e.sessions.New = func() any { return e.NewSession() }
	e.stacked = sync.OnceValue(func() (stacked *Engine) {
		if s := m.stacked(); s != nil {
			stacked, _ = NewEngine(s) // which may be too large, and is not needed
		}
		return stacked
	})
	return e, nil
}

// Model returns the model that the engine runs.
func (e *Engine) Model() *Model { return e.model }

// Run computes the output codes for batches of input codes, which have the
// types of the model's inputs.
func (e *Engine) Run(codes ...tensor.Tensor) ([]tensor.Tensor, error) {
	m := e.model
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
	if batch >= stackHeight/2 && e.stacked() != nil {
		e.stacked().runAll(y, x, (batch+stackHeight-1)/stackHeight)
	} else {
		e.runAll(y, x, batch)
	}
	return outputs, nil
}

// runAll runs so many samples, of which the memory may hold only a part of the last.
func (e *Engine) runAll(y, x [][]byte, samples int) {
	tasks := min(samples, 8*runtime.GOMAXPROCS(0))
	parallel.For(tasks, func(task int, _ *parallel.Scratch) {
		s := e.sessions.Get().(*Session)
		defer e.sessions.Put(s)
		for sample, end := parallel.Split(samples, tasks, task); sample < end; sample++ {
			for i, in := range s.Inputs {
				copy(in, x[i][sample*len(in):])
			}
			s.Run()
			for i, out := range s.Outputs {
				copy(y[i][sample*len(out):], out)
			}
		}
	})
}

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

// batchOf checks the batches against the model's inputs and returns their length.
func (m *Model) batchOf(batches []tensor.Tensor, dtype func(*Tensor) tensor.Dtype) (int, error) {
	if len(batches) != len(m.Inputs) {
		return 0, fmt.Errorf("want %d inputs, got %d", len(m.Inputs), len(batches))
	}
	for i, in := range m.Inputs {
		got := batches[i]
		if got.Dtype() != dtype(in) || got.Dims() == 0 || !slices.Equal(got.Shape()[1:], in.Shape) || got.Shape()[0] != batches[0].Shape()[0] {
			return 0, fmt.Errorf("input %q: want a batch of %v with shape %v, got %v with shape %v", in.Name, dtype(in), in.Shape, got.Dtype(), got.Shape())
		}
	}
	return batches[0].Shape()[0], nil
}

// A Session runs one sample at a time without allocating. It is not safe for
// concurrent use.
type Session struct {
	// Inputs and Outputs are the memory of the codes, in the machine's byte order.
	Inputs, Outputs [][]byte

	engine  *Engine
	runner  *engine.Runner
	x       [][][]byte
	y       [][]byte
	scratch parallel.Scratch
}

// NewSession returns a session with its own memory.
func (e *Engine) NewSession() *Session {
	s := &Session{engine: e, runner: e.pipeline.NewRunner()}
	for t, offset := range e.offsets {
		t.Type.store(s.runner.Memory[offset:], t.Constant)
	}
	memory := func(tensors ...*Tensor) (found [][]byte) {
		for _, t := range tensors {
			found = append(found, s.runner.Memory[e.offsets[t]:][:t.Bytes()])
		}
		return found
	}
	s.Inputs, s.Outputs = memory(e.model.Inputs...), memory(e.model.Outputs...)
	for _, l := range e.model.Layers {
		s.x, s.y = append(s.x, memory(l.Inputs...)), append(s.y, memory(l.Output)...)
	}
	return s
}

// Run computes Outputs from Inputs. Now and then it times itself on more threads
// and on fewer, and keeps to what is fastest. The results are the same.
func (s *Session) Run() {
	s.runner.Begin()
	for i := 0; i < len(s.engine.tasks); {
		t := &s.engine.tasks[i]
		s.run(i, t.until)
		i = t.until
	}
	s.runner.End()
}

// SetInput sets Inputs[i] to the codes of one sample's real values. Any other
// number of values is an error.
func (s *Session) SetInput(i int, reals []float32) error {
	t, err := sampleOf("input", s.engine.model.Inputs, i, len(reals))
	if err != nil {
		return err
	}
	s.scratch.Reset()
	t.quantize(s.Inputs[i], reals, s.engine.rules, &s.scratch)
	return nil
}

// ReadOutput sets reals, which must have the size of one sample, to the values
// that Outputs[i] stands for.
func (s *Session) ReadOutput(i int, reals []float32) error {
	t, err := sampleOf("output", s.engine.model.Outputs, i, len(reals))
	if err != nil {
		return err
	}
	s.scratch.Reset()
	t.dequantize(reals, s.Outputs[i], &s.scratch)
	return nil
}

// sampleOf returns tensors[i], if a sample of it has the given size.
func sampleOf(kind string, tensors []*Tensor, i, size int) (*Tensor, error) {
	if i < 0 || i >= len(tensors) {
		return nil, fmt.Errorf("want an %s from 0 to %d, got %d", kind, len(tensors)-1, i)
	}
	t := tensors[i]
	if size != t.Size() {
		return nil, fmt.Errorf("%s %q: want the %d values of one sample of shape %v, got %d", kind, t.Name, t.Size(), t.Shape, size)
	}
	return t, nil
}

// RunLayer computes layer i of the model, once those before it have been.
func (s *Session) RunLayer(i int) { s.run(i, i+1) }

// run computes one layer that has a routine, or several that have none.
func (s *Session) run(first, end int) {
	if t := &s.engine.tasks[first]; t.routine == nil {
		s.runner.Run(t.first, s.engine.tasks[end-1].end)
	} else {
		s.scratch.Reset()
		t.routine(s.y[first], s.x[first], &s.scratch)
	}
}
