package integer

import (
	"fmt"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// Reshape gives the codes the output's shape.
type Reshape struct{}

// Pad surrounds a tensor with its zero point: Amounts holds how many go before
// and after on each axis.
type Pad struct{ Amounts [][2]int }

// Transpose makes axis Order[i] of the input axis i of the output.
type Transpose struct{ Order []int }

// Take picks the positions Indices on one Axis.
type Take struct {
	Axis    int
	Indices []int
}

// Concat joins aligned tensors along an axis.
type Concat struct{ Axis int }

func (*Reshape) shape(l *Layer) ([]int, error) {
	if err := l.expectAligned(1); err != nil {
		return nil, err
	}
	in := l.Inputs[0]
	if in.Size() != l.Output.Size() {
		return nil, fmt.Errorf("cannot reshape %v to %v", in.Shape, l.Output.Shape)
	}
	return l.Output.Shape, nil
}

// compile returns nothing to run: the plan gives both tensors the same memory.
func (*Reshape) compile(*Layer) routine { return nil }

func (p *Pad) shape(l *Layer) ([]int, error)       { return layoutShape(l, shapes.Pad(*p)) }
func (t *Transpose) shape(l *Layer) ([]int, error) { return layoutShape(l, shapes.Transpose(*t)) }
func (t *Take) shape(l *Layer) ([]int, error)      { return layoutShape(l, shapes.Take(*t)) }
func (p *Pad) compile(l *Layer) routine            { return move(l, shapes.Pad(*p)) }
func (t *Transpose) compile(l *Layer) routine      { return move(l, shapes.Transpose(*t)) }
func (t *Take) compile(l *Layer) routine           { return move(l, shapes.Take(*t)) }

func layoutShape(l *Layer, layout shapes.Layout) ([]int, error) {
	if err := l.expectAligned(1); err != nil {
		return nil, err
	}
	return layout.Shape(l.Inputs[0].Shape)
}

func move(l *Layer, layout shapes.Layout) routine {
	switch l.Output.Type {
	case Int8:
		return moveAs(l, layout, int8(l.Output.Zero))
	case Int16:
		return moveAs(l, layout, int16(l.Output.Zero))
	}
	return moveAs(l, layout, l.Output.Zero)
}

func moveAs[T parallel.Number](l *Layer, layout shapes.Layout, fill T) routine {
	moves := layout.Moves(l.Inputs[0].Shape)
	return func(y []byte, x [][]byte, _ *parallel.Scratch) {
		shapes.Move(parallel.View[T](y), parallel.View[T](x[0]), moves, fill)
	}
}

func (c *Concat) shape(l *Layer) ([]int, error) {
	if err := l.expectAligned(len(l.Inputs)); err != nil {
		return nil, err
	}
	var operands [][]int
	for _, t := range l.Inputs {
		operands = append(operands, t.Shape)
	}
	return shapes.Concat(c.Axis, operands)
}

func (c *Concat) compile(l *Layer) routine {
	rows := shapes.Size(l.Output.Shape[:c.Axis])
	return func(y []byte, x [][]byte, s *parallel.Scratch) {
		joining[byte]{parts: x, rows: rows, width: len(y) / rows}.fill(y, region{0, rows, 0, len(y) / rows}, s)
	}
}
