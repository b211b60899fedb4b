package integer

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/engine"
	"github.com/go-qat/qat/internal/parallel"
)

// A routine computes one sample of a layer on the raw memory of its tensors.
type routine func(y []byte, x [][]byte, s *parallel.Scratch)

// A coded op can be steps of a [engine.Pipeline], which is faster than a routine.
type coded interface {
	// engineOp returns nil if the layer needs its routine.
	engineOp(l *Layer) engine.Op
}

// A schedule says how each layer runs, and where each tensor is.
type schedule struct {
	pipeline *engine.Pipeline
	tasks    []task
	// offsets places the tensors in the pipeline's memory. One that passes only
	// between the pipeline's steps is not there, but framed as its readers like.
	offsets map[*Tensor]int
}

// A task is a layer's routine, or else its steps in the pipeline.
type task struct {
	routine    routine
	first, end int
	until      int // the end of the layers that can run as one with it
}

func newSchedule(m *Model) *schedule {
	s := &schedule{tasks: make([]task, len(m.Layers))}
	ops := make([]engine.Op, len(m.Layers))
	parallel.For(len(m.Layers), func(i int, _ *parallel.Scratch) {
		l := m.Layers[i]
		if op, ok := l.Op.(coded); ok {
			ops[i] = op.engineOp(l)
		}
		if ops[i] == nil {
			s.tasks[i].routine = l.Op.compile(l)
		}
	})

	frames, exposed, lastUse, weights := map[*Tensor]engine.Frame{}, map[*Tensor]bool{}, map[*Tensor]int{}, 0
	for _, t := range m.Outputs {
		exposed[t] = true
	}
	for i, l := range m.Layers {
		for _, t := range l.Inputs {
			lastUse[t] = i
			if ops[i] == nil {
				exposed[t] = true
			} else if f, ok := frames[t]; ok {
				frames[t] = f.Join(ops[i].Frame())
			} else {
				frames[t] = ops[i].Frame()
			}
		}
		if w := l.Weights(); w != nil && ops[i] != nil {
			weights += len(w.Codes)
		}
	}

	s.pipeline = engine.NewPipeline(s.place(m), weights)
	images := map[*Tensor]engine.Image{}
	for i, l := range m.Layers {
		s.tasks[i].first, s.tasks[i].end = s.pipeline.Len(), s.pipeline.Len()
		if ops[i] == nil {
			continue
		}
		var x []engine.Image
		for _, t := range l.Inputs {
			image, ok := images[t]
			if !ok {
				image = t.image().At(s.offsets[t])
			}
			x = append(x, image)
		}
		y := l.Output.image()
		if y.Frame, y.Min, y.Max = frames[l.Output], l.Output.Min, l.Output.Max; exposed[l.Output] {
			y = y.At(s.offsets[l.Output])
		}
		images[l.Output] = s.pipeline.Append(ops[i], y, x...)
		s.tasks[i].end = s.pipeline.Len()
		for _, t := range l.Inputs {
			if lastUse[t] == i {
				s.pipeline.Release(images[t])
				delete(images, t)
			}
		}
	}
	for i := len(s.tasks) - 1; i >= 0; i-- {
		if s.tasks[i].until = i + 1; i+1 < len(s.tasks) && s.tasks[i].routine == nil && s.tasks[i+1].routine == nil {
			s.tasks[i].until = s.tasks[i+1].until
		}
	}
	return s
}

// place sets the offsets, and returns the bytes that they span.
func (s *schedule) place(m *Model) int {
	const cacheLine = 64
	plan, tensors := m.Plan(cacheLine), slices.Concat(m.Inputs, m.Outputs)
	for _, l := range m.Layers {
		tensors = append(append(tensors, l.Inputs...), l.Output)
	}
	s.offsets = plan.Offset
	for _, t := range tensors {
		home := plan.Home(t)
		if _, ok := s.offsets[home]; !ok {
			s.offsets[home] = plan.Bytes
			plan.Bytes += (home.Bytes() + cacheLine - 1) &^ (cacheLine - 1)
		}
		s.offsets[t] = s.offsets[home]
	}
	return plan.Bytes
}

// image returns the shape of an int8 tensor that may hold any code: a caller's
// inputs, and what is copied from them, need not keep to the format's range.
func (t *Tensor) image() engine.Image {
	width := 1
	if len(t.Shape) > 1 {
		width = t.Shape[len(t.Shape)-2]
	}
	return engine.Image{Height: t.Size() / width / t.Channels(), Width: width, Channels: t.Channels(), Zero: t.Zero, Min: math.MinInt8, Max: math.MaxInt8}
}
