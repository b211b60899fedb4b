package integer

import (
	"slices"

	"github.com/go-qat/qat/internal/engine"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/quantizers"
)

// A routine computes one sample of a layer on the raw memory of its tensors.
type routine func(y []byte, x [][]byte, s *parallel.Scratch)

// An accelerated op can run in an [engine.Pipeline], which is faster than a routine.
type accelerated interface {
	// engineOp returns nil if the layer needs its routine.
	engineOp(l *Layer) engine.Op
}

// A schedule says how each layer runs, and where each tensor is.
type schedule struct {
	lowered  *Model
	starts   []int // layer i of the given model is the lowered ones from starts[i] up to starts[i+1]
	pipeline *engine.Pipeline
	tasks    []task // by lowered layer
	// offsets places the tensors in the pipeline's memory. One that passes only
	// within the pipeline is not there, but in the frame that its readers want.
	offsets map[*Tensor]int
}

// A task is a layer's routine, or else its dispatches in the pipeline.
type task struct {
	routine    routine
	first, end int // of the dispatches
	until      int // the layer after those that run in one go with this one
}

func newSchedule(given *Model) *schedule {
	m := given.lowered()
	s := &schedule{lowered: m, starts: given.startsIn(m), tasks: make([]task, len(m.Layers))}
	ops := make([]engine.Op, len(m.Layers))
	parallel.For(len(m.Layers), func(i int, _ *parallel.Scratch) {
		l := m.Layers[i]
		if op, ok := l.Op.(accelerated); ok {
			ops[i] = op.engineOp(l)
		}
		if ops[i] == nil {
			s.tasks[i].routine = l.Op.compile(l)
		}
	})
	weights := 0
	for i, l := range m.Layers {
		if ops[i] != nil && l.Weights() != nil {
			weights += len(l.Weights().Codes)
		}
	}
	s.pipeline = engine.NewPipeline(s.place(m), weights)
	s.appendOps(m, ops)

	for i := len(s.tasks) - 1; i >= 0; i-- {
		t := &s.tasks[i]
		t.until = i + 1
		if t.routine == nil && i+1 < len(s.tasks) && s.tasks[i+1].routine == nil {
			t.until = s.tasks[i+1].until
		}
	}
	return s
}

// A usage is what the readers of a tensor need.
type usage struct {
	frames    []engine.Frame // one for each reader in the pipeline
	exposed   bool           // a routine or the caller reads it, at its offset
	lastLayer int
}

// usages takes each layer's op in the pipeline, or nil.
func usages(m *Model, ops []engine.Op) map[*Tensor]usage {
	all := map[*Tensor]usage{}
	for _, t := range m.Outputs {
		all[t] = usage{exposed: true}
	}
	for i, l := range m.Layers {
		for _, t := range l.Inputs {
			u := all[t]
			u.lastLayer = i
			if ops[i] == nil {
				u.exposed = true
			} else {
				u.frames = append(u.frames, ops[i].Frame())
			}
			all[t] = u
		}
	}
	return all
}

// appendOps builds the pipeline from each layer's op, or nil.
func (s *schedule) appendOps(m *Model, ops []engine.Op) {
	uses, images := usages(m, ops), map[*Tensor]engine.Image{}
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
		y, use := l.Output.image(), uses[l.Output]
		y.Frame, y.Min, y.Max = engine.JoinFrames(use.frames...), l.Output.Min, l.Output.Max
		if use.exposed {
			y = y.At(s.offsets[l.Output])
		}
		images[l.Output] = s.pipeline.Append(ops[i], y, x...)
		s.tasks[i].end = s.pipeline.Len()
		for _, t := range l.Inputs {
			if uses[t].lastLayer == i {
				s.pipeline.Release(images[t])
				delete(images, t)
			}
		}
	}
}

// place sets the offsets, and returns the bytes that they span.
func (s *schedule) place(m *Model) int {
	const cacheLine = parallel.CacheLine
	plan, tensors := m.PlanMemory(cacheLine), slices.Concat(m.Inputs, m.Outputs)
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

// fitsEngine reports whether the tensor can be an [engine.Image].
func (t *Tensor) fitsEngine() bool { return t.Type == Int8 || t.Type == Int16 && t.Zero == 0 }

// anyCode returns the tensor's format with the limits of its type: a caller's
// inputs, and what is copied from them, need not keep to the format's own.
func (t *Tensor) anyCode() quantizers.Format {
	f := t.Format
	f.Min, f.Max = t.Type.Limits()
	return f
}

// image returns the shape of a tensor that may hold any code.
func (t *Tensor) image() engine.Image {
	width, f := 1, t.anyCode()
	if len(t.Shape) > 1 {
		width = t.Shape[len(t.Shape)-2]
	}
	return engine.Image{
		Height: t.Size() / width / t.Channels(), Width: width, Channels: t.Channels(),
		Zero: f.Zero, Min: f.Min, Max: f.Max, Wide: t.Type == Int16,
	}
}
