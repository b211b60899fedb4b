package tflite

import (
	"fmt"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
)

// A variable is a state on its way into the file. It is read as late and assigned
// as early as can be, so that the arena holds few of them at once.
type variable struct {
	integer.State
	name     string
	handle   int32 // or −1 until it is read
	assigned bool
}

func newVariables(states []integer.State) (all []*variable) {
	for i, s := range states {
		// Runtimes tell variables apart by their names alone.
		all = append(all, &variable{State: s, name: fmt.Sprint(s.Input.Name, ":", i), handle: -1})
	}
	return all
}

func (b *builder) handle(v *variable) int32 {
	handle := b.add(schema.Tensor{Type: schema.Resource})
	b.emit(schema.VarHandle, 1, schema.Options{Kind: schema.VarHandleOptions, SharedName: v.name}, handle)
	return handle
}

func (b *builder) read(v *variable) {
	if v.handle < 0 {
		v.handle = b.handle(v)
		b.emit(schema.ReadVariable, 1, schema.Options{}, b.tensor(v.Input), v.handle)
	}
}

// readOperands reads the variables that a layer takes.
func (b *builder) readOperands(l *integer.Layer) {
	for _, v := range b.variables {
		if slices.Contains(l.Inputs, v.Input) {
			b.read(v)
		}
	}
}

// assign stores the variables whose next value is ready.
func (b *builder) assign(ready func(next *integer.Tensor) bool) {
	due := slices.DeleteFunc(slices.Clone(b.variables), func(v *variable) bool { return v.assigned || !ready(v.Output) })
	for _, v := range due {
		b.read(v)
	}
	for _, v := range due {
		b.perform(schema.AssignVariable, schema.Options{}, v.handle, b.tensor(v.Output))
		v.assigned = true
	}
}

// perform adds an operator that has no output.
func (b *builder) perform(op schema.Builtin, o schema.Options, inputs ...int32) {
	b.emit(op, 1, o, 0, inputs...)
	b.graph.Operators[len(b.graph.Operators)-1].Outputs = nil
}

// initializer returns the graph that gives the variables their first values. It must be the file's second.
func (b *builder) initializer() schema.Graph {
	first := &builder{model: b.model, index: map[*integer.Tensor]int32{}}
	first.graph.Name = "initialize"
	for _, v := range b.variables {
		initial := v.Input.Like(v.Input.Shape)
		initial.Constant = v.InitialCodes()
		first.perform(schema.AssignVariable, schema.Options{}, first.handle(v), first.tensor(initial))
	}
	b.model = first.model
	return first.graph
}
