package cpu

import (
	"reflect"
	"runtime"

	"gorgonia.org/gorgonia"
)

// A machine runs a compiled graph from its first instruction to its last.
type machine func() error

// newMachine compiles a graph of our ops for gorgonia's tape machine.
//
// It runs the tape with Run, on the caller's goroutine. RunAll would lock the caller's
// thread and hand the tape to another one, which only CUDA needs, and which costs a
// small model a tenth of its training step.
func newMachine(g *gorgonia.ExprGraph) machine {
	m := gorgonia.NewTapeMachine(g)
	dropFinalizer(m)
	run := bindTape(m.Run, m.Prog())
	if run == nil {
		return newGeneralMachine(g)
	}
	return run
}

// newGeneralMachine compiles a graph that may hold any of gorgonia's ops and statements.
func newGeneralMachine(g *gorgonia.ExprGraph) machine {
	m := gorgonia.NewTapeMachine(g)
	dropFinalizer(m)
	return func() error {
		defer m.Reset()
		return m.RunAll()
	}
}

// dropFinalizer removes a machine's finalizer, which serves only CUDA. Our ops refer to
// what holds their machine, and such a cycle is never collected if it has a finalizer.
func dropFinalizer(m gorgonia.VM) { runtime.SetFinalizer(m, nil) }

// bindTape returns a function that calls run with the instructions of a compiled
// program. Gorgonia exports Run, but neither its argument's type nor a way to get one.
// So this reads a private field, and returns nil for a version of gorgonia that lacks it.
func bindTape[Tape any](run func(Tape) error, program any) machine {
	field := reflect.ValueOf(program).Elem().FieldByName("instructions")
	if !field.IsValid() || field.Type() != reflect.TypeFor[Tape]() {
		return nil
	}
	tape := *(*Tape)(field.Addr().UnsafePointer())
	return func() error { return run(tape) }
}
