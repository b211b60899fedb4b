package integer

// Uncoded returns a model that runs each layer by its routine, which for a
// convolution is the sum in 64 bits that defines it.
func Uncoded(m *Model) *Model {
	twin := *m
	twin.Layers = nil
	for _, l := range m.Layers {
		if _, ok := l.Op.(*Reshape); !ok {
			l = &Layer{Name: l.Name, Op: struct{ Op }{l.Op}, Inputs: l.Inputs, Output: l.Output}
		}
		twin.Layers = append(twin.Layers, l)
	}
	return &twin
}

// Stacks reports whether the engine runs several samples of a batch as one.
func Stacks(e *Engine) bool { return e.stacked() != nil }

// Routines counts the layers that run outside the engine's pipeline.
func Routines(e *Engine) (n int) {
	for _, t := range e.tasks {
		if t.routine != nil {
			n++
		}
	}
	return n
}
