package tflite

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/cell"
)

func (b *builder) matMul(y, p, q *integer.Tensor, op *integer.MatMul) error {
	if derived := productRescale(p.Scale, q.Scale, y.Scale).Narrow(); !sameCodes(derived, op.Rescale, y.Format) {
		return fmt.Errorf("want the rescale %v that TFLite derives from the scales, got %v", derived, op.Rescale)
	}
	if float64(p.Channels())*float64(p.Reach())*float64(q.Reach())*op.Rescale.Real() >= 1<<46 {
		return fmt.Errorf("a multiplier of %.3g can overflow the product", op.Rescale.Real())
	}
	lo, hi := y.Type.Limits()
	b.clamped(y, lo, hi, func(y *integer.Tensor) {
		b.emit(schema.BatchMatMul, 3, schema.Options{Kind: schema.BatchMatMulOptions, TransposeSecond: true}, b.tensor(y), b.tensor(p), b.tensor(q))
	})
	return nil
}

// split cuts x into vectors of n codes.
func (b *builder) split(x *integer.Tensor, n int) (parts []*integer.Tensor) {
	flat := like(x, []int{x.Size()})
	if b.reshape(flat, x); x.Size() == n {
		return []*integer.Tensor{flat}
	}
	var outputs []int32
	for range x.Size() / n {
		parts = append(parts, like(x, []int{n}))
		outputs = append(outputs, b.tensor(parts[len(parts)-1]))
	}
	b.emit(schema.Split, 3, schema.Options{Kind: schema.SplitOptions, Count: int32(len(parts))}, 0, b.vector(1), b.tensor(flat))
	b.graph.Operators[len(b.graph.Operators)-1].Outputs = outputs
	return parts
}

// An unrolling writes the steps of a recurrent layer, which share their constants.
type unrolling struct {
	*builder
	*integer.Recurrent
	layer   *integer.Layer
	weights [][]int32 // the operands of each gate
	ones    map[cell.Scale]*integer.Tensor
	tables  map[*integer.Squash]*integer.Table
}

// recurrent unrolls the layer. TFLite's own LSTM keeps its state between runs,
// has one weight scale for each gate, and differs between runtimes.
func (b *builder) recurrent(l *integer.Layer, op *integer.Recurrent) (err error) {
	u := &unrolling{b, op, l, nil, map[cell.Scale]*integer.Tensor{}, map[*integer.Squash]*integer.Table{}}
	p, units := op.Program(), l.Output.Channels()
	hidden := op.Vector(l, cell.Hidden)
	for gate := range op.Cell.Gates() {
		f := b.newFilter(hidden, new(op.Part(gate)))
		err = cmp.Or(err, f.check(op.Vector(l, cell.Sum), hidden))
		u.weights = append(u.weights, b.parameters(hidden, f, 0, units, units))
	}
	values := make([]*integer.Tensor, len(p.Code))
	if copy(values, op.Initial(l)) == 0 {
		for state := range p.Next {
			values[state] = op.Vector(l, p.Code[state].Scale)
			values[state].Constant = make([]int32, units)
		}
	}
	var flags, outputs []*integer.Tensor
	inputs := b.split(l.Inputs[0], units)
	if op.Masked {
		flags = b.split(l.Inputs[1], 1)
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
				values[at] = op.Vector(l, i.Scale)
				err = cmp.Or(err, u.instruction(values[at], values[i.A], values[i.B], p, i))
			}
		}
		for state, next := range p.Next {
			values[state] = values[next]
		}
		outputs = append(outputs, values[op.Yield.State()])
	}
	if err != nil {
		return err
	}
	flat := outputs[len(outputs)-1]
	if op.Yield == cell.Sequence {
		flat = like(l.Output, []int{l.Output.Size()})
		b.concat(flat, outputs, 0)
	}
	b.reshape(l.Output, flat)
	return nil
}

func (u *unrolling) instruction(y, p, q *integer.Tensor, program *cell.Program, i cell.Instruction) error {
	switch i.Op {
	case cell.Project:
		u.emit(schema.FullyConnected, 7, schema.Options{Kind: schema.DenseOptions}, u.tensor(y), slices.Insert(slices.Clone(u.weights[i.Part]), 0, u.tensor(p))...)
	case cell.Gate, cell.Activate:
		u.squash(y, p, u.Squash(i))
	case cell.Complement:
		one := cmp.Or(u.ones[i.Scale], like(y, []int{1}))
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
	varying := like(x, x.Shape)
	varying.Min, varying.Max = u.tables[s].Span(x)
	u.clamp(varying, x)
	u.table(y, varying, u.tables[s].Codes)
}
