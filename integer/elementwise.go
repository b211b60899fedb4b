package integer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-qat/qat/internal/engine"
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

func (op *Mul) compile(l *Layer) routine {
	return binary(l, func(a, b int64) int64 { return op.Rescale.Apply(a * b) })
}

func (op *Mul) engineOp(l *Layer) engine.Op {
	out := l.Output
	if out.Saturate(op.Rescale.Apply(engine.MaxProduct)) != out.Saturate(op.Rescale.Apply(engine.MaxProduct+1)) {
		return nil
	}
	product := func(a, b int64) int64 { return min(a*b, engine.MaxProduct) }
	return elementwise(l, engine.Elementwise{Combination: engine.Product}, op.Rescale, product)
}

func (op *Extremum) apply(a, b int64) int64 {
	if op.Minimum {
		return min(a, b)
	}
	return max(a, b)
}

func (op *Extremum) compile(l *Layer) routine { return binary(l, op.apply) }

func (op *Extremum) engineOp(l *Layer) engine.Op {
	extremum := engine.Elementwise{Combination: engine.Larger}
	if op.Minimum {
		extremum.Combination = engine.Smaller
	}
	return elementwise(l, extremum, quantizers.NewRescale(1, 31, quantizers.HalfUp), op.apply)
}

// elementwise completes the engine's op for a layer of one or two operands, or returns nil. For codes
// less their zero points, sum gives what is rescaled, or a bound on it. It has its extremes at theirs.
func elementwise(l *Layer, op engine.Elementwise, rescale quantizers.Rescale, sum func(a, b int64) int64) engine.Op {
	a, b := l.Inputs[0], l.Inputs[len(l.Inputs)-1]
	if !a.fitsEngine() || !b.fitsEngine() {
		return nil
	}
	var corners []int64
	for _, x := range [...]int32{a.anyCode().Min, a.anyCode().Max} {
		for _, y := range [...]int32{b.anyCode().Min, b.anyCode().Max} {
			corners = append(corners, sum(int64(x-a.Zero), int64(y-b.Zero)))
		}
	}
	channel := quantizers.Channel{Factor: 1, Rescale: rescale}
	reach := [2]float64{float64(slices.Min(corners)), float64(slices.Max(corners))}
	k, _, ok := requantizer([]quantizers.Channel{channel}, []int64{0}, [][2]float64{reach}, l.Output)
	if !ok {
		return nil
	}
	op.Requantizer = k
	return broadcast(l, op)
}

// broadcast returns an op that first stretches the layer's operands to its output's shape.
func broadcast(l *Layer, op engine.Op) engine.Op {
	b := engine.Broadcast{Op: op}
	for i, t := range l.Inputs {
		if slices.Equal(t.Shape, l.Output.Shape) {
			continue
		}
		rowAxes := 0
		if t.image().Height == 1 { // so one row stands for all
			rowAxes = max(len(t.Shape)-2, 0)
		}
		b.Stretches[i] = moveOf(shapes.Stretch(t.Shape[rowAxes:], l.Output.Shape[rowAxes:]))
	}
	return b
}

// binary applies f, which works on codes less their zero points.
func binary(l *Layer, f func(a, b int64) int64) routine {
	a, b, out := l.Inputs[0], l.Inputs[1], l.Output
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
