package train

import (
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/train/data"
)

// NewStreamPredictor prepares a frozen model of whole windows to run as [integer.Model.Streaming] makes it.
// Each window then follows the one before, with no reset between them. That shows what it costs
// if the model remembers more than a window, as [integer.Timing] tells.
func NewStreamPredictor(m *integer.Model, o integer.StreamOptions) (*Predictor, error) {
	p, err := NewFrozenPredictor(m)
	if err != nil {
		return nil, err
	}
	_, logits := frozenOutputs(m)
	window := *m
	window.Outputs = slices.Concat(m.Outputs, logits)
	streaming, timing, err := window.Streaming(o)
	if err != nil {
		return nil, err
	}
	engine, err := integer.NewEngine(streaming)
	if err != nil {
		return nil, err
	}
	s := &windowStream{session: engine.NewSession(), delays: timing.Delays}
	for i, t := range streaming.Inputs {
		s.inputs = append(s.inputs, newChunks(window.Inputs[i].Shape, t.Shape))
		s.calls = max(s.calls, s.inputs[i].count())
	}
	for i, t := range streaming.Outputs {
		s.outputs = append(s.outputs, newChunks(window.Outputs[i].Shape, t.Shape))
		s.calls = max(s.calls, s.delays[i]+s.outputs[i].count())
	}
	fields := slices.Repeat(fieldsOf(p.outputs), 2)
	y := data.Buffers(fields, p.size)
	p.run = func(rows int) ([][]float32, error) {
		for row := range rows {
			if err := s.play(rowsOf(y, fields, row, row+1), rowsOf(p.x, p.inputs, row, row+1)); err != nil {
				return nil, err
			}
		}
		return rowsOf(y, fields, 0, rows), nil
	}
	return p, nil
}

// A windowStream runs whole windows through a streaming model.
type windowStream struct {
	session         *integer.Session
	inputs, outputs []chunks
	delays          []int
	calls           int // for each window
}

// play computes one window's outputs y from its inputs x.
func (s *windowStream) play(y, x [][]float32) error {
	for call := range s.calls {
		for i, c := range s.inputs {
			clear(c.values)
			c.pair(x[i], call, func(whole, chunk []float32) { copy(chunk, whole) })
			if err := s.session.SetInput(i, c.values); err != nil {
				return err
			}
		}
		s.session.Run()
		for i, c := range s.outputs {
			if err := s.session.ReadOutput(i, c.values); err != nil {
				return err
			}
			c.pair(y[i], call-s.delays[i], func(whole, chunk []float32) { copy(whole, chunk) })
		}
	}
	return nil
}

// chunks cuts a tensor along time into what each call has of it.
type chunks struct {
	values []float32 // of one chunk
	// From the axis of time on, the whole tensor and a chunk have runs of so many elements.
	wholeRun, chunkRun int
}

func newChunks(whole, chunk []int) chunks {
	axis := 0
	for axis < len(whole) && whole[axis] == chunk[axis] {
		axis++
	}
	return chunks{make([]float32, shapes.Size(chunk)), shapes.Size(whole[axis:]), shapes.Size(chunk[axis:])}
}

func (c chunks) count() int { return (c.wholeRun + c.chunkRun - 1) / c.chunkRun }

// pair calls f with each run of chunk n, and the run of the whole tensor from there on, if it reaches so far.
func (c chunks) pair(whole []float32, n int, f func(whole, chunk []float32)) {
	if n < 0 || n >= c.count() {
		return
	}
	for i := range len(c.values) / c.chunkRun {
		f(whole[i*c.wholeRun:][n*c.chunkRun:c.wholeRun], c.values[i*c.chunkRun:][:c.chunkRun])
	}
}
