package tflite

import (
	"cmp"
	"fmt"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/cell"
)

func (b *builder) matMul(y, p, q *integer.Tensor, op *integer.MatMul) error {
	derived := productRescale(p.Scale, q.Scale, y.Scale).Narrow()
	if !sameCodes(derived, op.Rescale, y.Format) {
		return fmt.Errorf("want the rescale %v that TFLite derives from the scales, got %v", derived, op.Rescale)
	}
	if float64(p.Channels())*float64(p.Reach())*float64(q.Reach())*op.Rescale.Real() >= 1<<46 {
		return fmt.Errorf("a multiplier of %.3g can overflow the product", op.Rescale.Real())
	}
	lo, hi := y.Type.Limits()
	b.clamped(y, lo, hi, func(y *integer.Tensor) {
		options := schema.Options{Kind: schema.BatchMatMulOptions, TransposeSecond: true}
		b.emit(schema.BatchMatMul, 3, options, b.tensor(y), b.tensor(p), b.tensor(q))
	})
	return nil
}

// An unrolling writes the steps of a recurrent layer, which share their constants.
type unrolling struct {
	*builder
	*integer.Recurrent
	layer   *integer.Layer
	weights [][]int32 // the parameters of each gate
	ones    map[cell.Scale]*integer.Tensor
	tables  map[*integer.Squash]*integer.Table
}

// recurrent unrolls the layer. TFLite's own LSTM keeps its state between runs,
// has one weight scale for each gate, and differs between runtimes.
func (b *builder) recurrent(l *integer.Layer, op *integer.Recurrent) (err error) {
	u := &unrolling{b, op, l, nil, map[cell.Scale]*integer.Tensor{}, map[*integer.Squash]*integer.Table{}}
	p, units := op.Equations(), l.Output.Channels()
	hidden := op.Vector(l, cell.Hidden)
	for gate := range op.Cell.Gates() {
		f := b.newFilter(hidden, new(op.Part(gate)))
		err = cmp.Or(err, f.check(op.Vector(l, cell.Sum), hidden))
		u.weights = append(u.weights, b.parameters(hidden, f.byChannel(), 0, units, 1, 1, units))
	}
	values := make([]*integer.Tensor, len(p.Code))
	for state := range p.Next {
		values[state] = u.pixel(p.Code[state].Scale)
		values[state].Constant = make([]int32, units)
	}
	for state, t := range op.Initial(l) {
		values[state] = b.view(t, 1, 1, units)
	}
	vectors := func(x *integer.Tensor, n int) []*integer.Tensor {
		return b.split(b.view(x, 1, 1, x.Size()), x.Size()/n)
	}
	var flags, outputs []*integer.Tensor
	inputs := vectors(l.Inputs[0], units)
	if op.Masked {
		flags = vectors(l.Inputs[1], 1)
	}
	for step := 0; step < l.Inputs[0].Shape[0] && err == nil; step++ {
		for at, i := range p.Code {
			switch i.Op {
			case cell.State:
			case cell.Input:
				values[at] = inputs[step*op.Cell.Gates()+i.Part]
			case cell.Mask:
				values[at] = flags[step]
			default:
				values[at] = u.pixel(i.Scale)
				err = cmp.Or(err, u.instruction(values[at], values[i.A], values[i.B], p, i))
			}
		}
		for state, next := range p.Next {
			values[state] = values[next]
		}
		outputs = append(outputs, values[op.Yield.State()])
	}
	if op.Yield == cell.All && err == nil {
		memory, row := values[cell.Memory.State()], u.pixel(cell.Hidden)
		product, factor := integer.Reinterpret(memory, row)
		outputs, err = append(outputs, row), b.product(row, memory, factor, product)
	}
	if err != nil {
		return err
	}
	flat := outputs[len(outputs)-1]
	if len(l.Output.Shape) > 1 {
		flat = l.Output.Like([]int{1, 1, l.Output.Size()})
		b.concat(flat, outputs, 2)
	}
	b.reshape(l.Output, flat)
	return nil
}

// pixel returns a new value of the cell, as an image of one pixel, which a convolution can read.
func (u *unrolling) pixel(s cell.Scale) *integer.Tensor {
	v := u.Vector(u.layer, s)
	return v.Like([]int{1, 1, v.Size()})
}

func (u *unrolling) instruction(y, p, q *integer.Tensor, program *cell.Equations, i cell.Instruction) error {
	switch i.Op {
	case cell.Project:
		o, _ := named(point, p)
		u.convolve(y, p, o, filter{}, u.weights[i.Part])
	case cell.Gate, cell.Activate:
		u.squash(y, p, u.Squash(i))
	case cell.Complement:
		one := cmp.Or(u.ones[i.Scale], y.Like([]int{1, 1, 1}))
		one.Constant, u.ones[i.Scale], y.Shape = []int32{u.One(i.Scale)}, one, p.Shape
		err := u.sum(y, one, p, sumOf(y, one, p, true))
		if i.Scale == cell.Flag {
			y.Format = p.Format // which its products need to know
		}
		return err
	case cell.Add:
		return u.sum(y, p, q, sumOf(y, p, q, false))
	case cell.Mul:
		return u.product(y, p, q, &integer.Mul{Rescale: u.Product(program, i)})
	}
	return nil
}

func (u *unrolling) squash(y, x *integer.Tensor, s *integer.Squash) {
	if op, ok := map[string]schema.Builtin{"sigmoid": schema.Logistic, "tanh": schema.Tanh}[s.Function]; ok {
		u.emit(op, 3, schema.Options{}, u.tensor(y), u.tensor(x))
		return
	}
	if u.tables[s] == nil {
		u.tables[s] = &integer.Table{Codes: s.Table(u.SumBits)}
	}
	varying := x.Like(x.Shape)
	varying.Min, varying.Max = u.tables[s].Span(x)
	u.clamp(varying, x)
	if !u.operator(y, varying, u.tables[s].Codes) {
		u.lookUp(y, varying, u.tables[s].Codes)
	}
}
