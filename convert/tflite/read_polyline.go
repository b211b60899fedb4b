package tflite

import (
	"math"
	"math/bits"
	"reflect"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/polyline"
)

// undoPolylines replaces the forms of [builder.follow].
func (f *forms) undoPolylines() {
	var last *polyline.Polyline // the passes of one layer share their table
	var table *integer.Table
	for _, n := range f.graph.Nodes {
		line, x := f.interpolation(n)
		if line == nil {
			continue
		}
		probe, y := new(reader), n.Outputs[0]
		in, out := probe.describe(x), probe.describe(y)
		if probe.err != nil || !f.spend(4*len(line.Knots)) {
			continue
		}
		if !reflect.DeepEqual(line, last) && f.spend(4<<16) {
			last, table = line, &integer.Table{Codes: line.Table()}
		}
		if f.err == nil && f.match(f.spelled(table, out, in), y, x) != nil {
			f.restore(n, table, x)
		}
	}
}

// interpolation returns the polyline that n may end, and its input, or else nil.
func (f *forms) interpolation(n *dataflow.Node) (*polyline.Polyline, *dataflow.Value) {
	quotient := f.maker(f.before(n.Outputs[0], schema.Cast, schema.Add), schema.Div)
	if quotient == nil {
		return nil, nil
	}
	lengths := f.maker(f.before(quotient.Inputs[1], schema.Cast), schema.Gather)
	knots := f.maker(f.before(quotient.Inputs[0], schema.Add, schema.Add, schema.Mul, schema.Cast), schema.Gather)
	if lengths == nil || knots == nil ||
		len(lengths.Inputs[0].Data) != 4*polyline.Blocks || len(knots.Inputs[0].Data) > 4*polyline.MaxKnots {
		return nil, nil
	}
	line := new(polyline.Polyline)
	for i, length := range schema.Numbers[float32](lengths.Inputs[0].Data) {
		line.Shifts[i] = min(bits.TrailingZeros32(uint32(length)), polyline.BlockBits)
	}
	for _, knot := range schema.Numbers[float32](knots.Inputs[0].Data) {
		line.Knots = append(line.Knots, int32(min(max(knot-lift, math.MinInt16), math.MaxInt16)))
	}
	x := f.before(lengths.Inputs[1], schema.Div, schema.Add, schema.Cast)
	if x == nil || len(line.Knots) != line.Starts()[polyline.Blocks]+1 {
		return nil, nil
	}
	return line, x
}

// before follows first operands back from v through these operators. It returns nil if there are others.
func (f *forms) before(v *dataflow.Value, ops ...schema.Builtin) *dataflow.Value {
	for _, op := range ops {
		n := f.maker(v, op)
		if n == nil {
			return nil
		}
		v = n.Inputs[0]
	}
	return v
}
