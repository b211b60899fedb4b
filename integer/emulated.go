package integer

import (
	"errors"

	"github.com/go-qat/qat/internal/parallel"
)

// Emulated is a part of a device's own program, which an emulator runs. It lets
// the engine evaluate files whose arithmetic no other op has, and no other
// format can hold it.
type Emulated struct {
	// Run computes the output's codes from the input's. It must be safe for
	// concurrent use.
	Run func(y, x []int32)
	// Function is "softmax" if that is all that the part does.
	Function string
	// Steps describes the part.
	Steps []Step
	// File is the whole program, and RAM the bytes that it needs beside that.
	File []byte
	RAM  int
}

// A Step is one instruction of an [Emulated] program.
type Step struct {
	Name, Op                  string
	Shape                     []int
	Bits                      int // of each element of its output
	Weights, WeightBits, MACs int
}

func (e *Emulated) shape(l *Layer) ([]int, error) {
	if len(l.Inputs) != 1 {
		return nil, l.expect(1)
	}
	if e.Run == nil {
		return nil, errors.New("want an emulator, got none")
	}
	return l.Output.Shape, nil
}

func (e *Emulated) compile(l *Layer) routine {
	return widened(l, func(y []int32, x [][]int32, _ *parallel.Scratch) { e.Run(y, x[0]) })
}
