package integer

import (
	"cmp"
	"fmt"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// Add sums two tensors, less their zero points. Like Mul and Extremum it takes
// operands of one rank, and broadcasts their axes of length 1.
type Add struct {
	quantizers.Sum
	// Subtract negates the second operand once it is aligned.
	Subtract bool
	// Average notes that Sum also halves: it adds to twice the output's scale.
	Average bool
}

// Mul multiplies two tensors, less their zero points, and rescales.
type Mul struct {
	Rescale quantizers.Rescale
}

// Extremum takes the larger of two aligned tensors, or the smaller.
type Extremum struct {
	Minimum bool
}

// Table replaces each code x by Codes[x − m], where m is the least code of the
// input's type.
type Table struct {
	// Function is the Keras name of the function tabulated, if it has one.
	Function string
	Codes    []int32
}

func broadcastShape(l *Layer, err error) ([]int, error) {
	if err != nil {
		return nil, err
	}
	return shapes.Broadcast(l.Inputs[0].Shape, l.Inputs[1].Shape)
}

func checkRescales(rescales ...quantizers.Rescale) error {
	for _, r := range rescales {
		if r.Shift < 0 || r.Shift > 62 || r.Rounding > quantizers.Double {
			return fmt.Errorf("want a shift of 0 to 62 and a known rounding, got %+v", r)
		}
	}
	return nil
}

func (op *Add) shape(l *Layer) ([]int, error) {
	if op.LeftShift < 0 || op.LeftShift > 31 {
		return nil, fmt.Errorf("want a left shift of 0 to 31, got %d", op.LeftShift)
	}
	return broadcastShape(l, cmp.Or(l.expect(2), checkRescales(op.A, op.B, op.Out)))
}

func (op *Mul) shape(l *Layer) ([]int, error) {
	return broadcastShape(l, cmp.Or(l.expect(2), checkRescales(op.Rescale)))
}

func (*Extremum) shape(l *Layer) ([]int, error) { return broadcastShape(l, l.expectAligned(2)) }

// Apply returns the result for two operands, all less their zero points.
func (op *Add) Apply(a, b int64) int64 {
	if op.Subtract {
		return op.Out.Apply(op.A.Apply(a<<op.LeftShift) - op.B.Apply(b<<op.LeftShift))
	}
	return op.Sum.Apply(a, b)
}

// broadcasting applies f to the operands, stretched to the output's shape.
func broadcasting[T int8 | int16](l *Layer, f func(y, a, b []T)) routine {
	var stretch [2]shapes.Moves
	for i, t := range l.Inputs {
		stretch[i] = shapes.Stretch(t.Shape, l.Output.Shape)
	}
	return func(y []byte, x [][]byte, s *parallel.Scratch) {
		var operands [2][]T
		for i := range operands {
			operands[i] = parallel.View[T](x[i])
			if len(x[i]) < len(y) {
				operands[i] = parallel.Borrow[T](s, l.Output.Size())
				shapes.Move(operands[i], parallel.View[T](x[i]), stretch[i], 0)
			}
		}
		f(parallel.View[T](y), operands[0], operands[1])
	}
}

func (op *Mul) compile(l *Layer) routine {
	if l.expectWide() == nil {
		rescale, lo, hi := newScaler(op.Rescale), int64(l.Output.Min), int64(l.Output.Max)
		return broadcasting(l, func(y, a, b []int16) {
			rescale, a, b := rescale, a[:len(y)], b[:len(y)]
			for i := range y {
				y[i] = int16(min(max(rescale.apply(int64(a[i])*int64(b[i])), lo), hi))
			}
		})
	}
	return binary(l, func(a, b int64) int64 { return op.Rescale.Apply(a * b) })
}

func (op *Extremum) compile(l *Layer) routine {
	if op.Minimum {
		return binary(l, func(a, b int64) int64 { return min(a, b) })
	}
	return binary(l, func(a, b int64) int64 { return max(a, b) })
}

// minTabulated is the least number of elements that repays a table of all pairs.
const minTabulated = 512

// binary applies f, which works on codes less their zero points.
func binary(l *Layer, f func(a, b int64) int64) routine {
	a, b, out := l.Inputs[0], l.Inputs[1], l.Output
	if out.Type == Int8 && out.Size() >= minTabulated {
		table := tabulate(l, f)
		return broadcasting(l, func(y, a, b []int8) {
			a, b = a[:len(y)], b[:len(y)]
			for i := range y {
				y[i] = table[uint16(uint8(a[i]))<<8|uint16(uint8(b[i]))]
			}
		})
	}
	stretchA, stretchB := shapes.Stretch(a.Shape, out.Shape), shapes.Stretch(b.Shape, out.Shape)
	return widened(l, func(y []int32, x [][]int32, s *parallel.Scratch) {
		second := parallel.Borrow[int32](s, len(y))
		shapes.Move(y, x[0], stretchA, 0)
		shapes.Move(second, x[1], stretchB, 0)
		for i := range y {
			y[i] = out.Saturate(f(int64(y[i]-a.Zero), int64(second[i]-b.Zero)))
		}
	})
}

func (t *Table) shape(l *Layer) ([]int, error) {
	if len(l.Inputs) != 1 {
		return nil, l.expect(1)
	}
	want := 1 << (8 * l.Inputs[0].Type.Bytes())
	if len(t.Codes) != want {
		return nil, fmt.Errorf("want a table of %d codes, got %d", want, len(t.Codes))
	}
	for _, code := range t.Codes {
		if code < l.Output.Min || code > l.Output.Max {
			return nil, fmt.Errorf("want table entries of %d to %d, got %d", l.Output.Min, l.Output.Max, code)
		}
	}
	return l.Inputs[0].Shape, nil
}

// Span returns the codes of an input beyond which the table stays as it is.
func (t *Table) Span(in *Tensor) (lo, hi int32) {
	least, _ := in.Type.Limits()
	lo, hi = in.Min, in.Max
	for lo < hi && t.Codes[lo-least] == t.Codes[lo-least+1] {
		lo++
	}
	for lo < hi && t.Codes[hi-least] == t.Codes[hi-least-1] {
		hi--
	}
	return lo, hi
}

func (t *Table) compile(l *Layer) routine {
	switch l.Output.Type {
	case Int8:
		return lookUp[int8](t, l.Inputs[0].Type)
	case Int16:
		return lookUp[int16](t, l.Inputs[0].Type)
	}
	return lookUp[int32](t, l.Inputs[0].Type)
}

// lookUp orders the table by the unsigned bits of its input, so that no index can be out of range.
func lookUp[T int8 | int16 | int32](t *Table, in Type) routine {
	entries := make([]T, len(t.Codes))
	for i, code := range t.Codes {
		entries[i^(len(entries)/2)] = T(code)
	}
	if in == Int8 {
		return func(y []byte, x [][]byte, _ *parallel.Scratch) {
			table, results := (*[1 << 8]T)(entries), parallel.View[T](y)
			for i, code := range x[0][:len(results)] {
				results[i] = table[code]
			}
		}
	}
	return func(y []byte, x [][]byte, _ *parallel.Scratch) {
		table, results := (*[1 << 16]T)(entries), parallel.View[T](y)
		for i, code := range parallel.View[uint16](x[0])[:len(results)] {
			results[i] = table[code]
		}
	}
}
