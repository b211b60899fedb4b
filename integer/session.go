package integer

import (
	"fmt"

	"github.com/go-qat/qat/internal/engine"
	"github.com/go-qat/qat/internal/parallel"
)

// A Session runs one sample at a time without allocating. It is not safe for
// concurrent use. If the model keeps state, each sample takes it from the one before.
type Session struct {
	// Inputs and Outputs are the memory of the codes, in the machine's byte order.
	Inputs, Outputs [][]byte
	// States is the memory of each state, as the next sample will find it.
	States [][]byte

	next    [][]byte // where a sample computes each state
	engine  *Engine
	runner  *engine.Runner
	x       [][][]byte // the memory of each layer's inputs
	y       [][]byte   // and of its output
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
	m, inputs, outputs := e.lowered, len(e.model.Inputs), len(e.model.Outputs)
	s.Inputs, s.States = memory(m.Inputs[:inputs]...), memory(m.Inputs[inputs:]...)
	s.Outputs, s.next = memory(m.Outputs[:outputs]...), memory(m.Outputs[outputs:]...)
	for _, l := range m.Layers {
		s.x, s.y = append(s.x, memory(l.Inputs...)), append(s.y, memory(l.Output)...)
	}
	s.Reset()
	return s
}

// Reset gives the states their initial codes, so that the next sample starts a sequence.
func (s *Session) Reset() {
	for i, state := range s.engine.model.States {
		state.Input.Type.store(s.States[i], state.InitialCodes())
	}
}

// Run computes Outputs from Inputs. Now and then it times itself on more threads
// and on fewer, and keeps to what is fastest. The results are the same.
func (s *Session) Run() {
	s.runner.Begin()
	for i := 0; i < len(s.engine.tasks); {
		end := s.engine.tasks[i].until
		s.run(i, end)
		i = end
	}
	s.runner.End()
	for i, codes := range s.next {
		copy(s.States[i], codes)
	}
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
		return nil, fmt.Errorf("%s %q: want the %d values of one sample of shape %v, got %d",
			kind, t.Name, t.Size(), t.Shape, size)
	}
	return t, nil
}

// RunLayer computes layer i of the model, once those before it have been. It leaves the states as they are.
// A layer whose work a later one takes over, such as a slice before a concatenation, does nothing.
func (s *Session) RunLayer(i int) {
	for at := s.engine.starts[i]; at < s.engine.starts[i+1]; at++ {
		s.run(at, at+1)
	}
}

// run computes one layer that has a routine, or several that have none.
func (s *Session) run(first, end int) {
	t := &s.engine.tasks[first]
	if t.routine == nil {
		s.runner.Run(t.first, s.engine.tasks[end-1].end)
	} else {
		s.scratch.Reset()
		t.routine(s.y[first], s.x[first], &s.scratch)
	}
}
